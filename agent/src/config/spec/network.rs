//! How the agent reaches what it fetches.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::field::{Field, merge_by_field};
use super::proxy::Proxy;
use super::secret_signs::is_secret_name;
use super::services::Variables;
use super::value::{Opaque, Timeout};

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FetchSettings {
    /// How long one source or AWS call may take, retries included. The default is 5m.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub timeout: Field<Timeout>,
    /// How long a server may stay silent before the request is tried again. The default is 10s.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub stall_timeout: Field<Timeout>,
    /// Whether to use AWS's FIPS endpoints.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub fips: Field<bool>,
    /// Whether to use AWS's endpoints that have IPv6. The default is true on an instance with no IPv4 address.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub dual_stack: Field<bool>,
    /// Ignition's: PEM bundles that are trusted beside the system's.
    #[serde(skip)]
    pub authorities: Vec<Opaque>,
    /// `AWS_*` settings for the agent's own calls, such as `AWS_ENDPOINT_URL_S3`. They come before the process's own.
    #[serde(skip_serializing_if = "Variables::is_empty", serialize_with = "without_credentials")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub variables: Variables,
}

impl FetchSettings {
    /// The rule of a native document. `pack` copies this section into user data, which is no place for a key.
    pub fn check(&self) -> Result<(), String> {
        match self.variables.keys().find(|name| !name.starts_with("AWS_") || is_credential(name)) {
            Some(name) => Err(format!(
                "fetch.variables takes `AWS_*` settings and no credentials; remove `{}`",
                name.escape_debug()
            )),
            None => Ok(()),
        }
    }
}

/// A native document is refused for credentials, but a NodeConfig may have them. They are never written out.
fn without_credentials<S: Serializer>(variables: &Variables, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(variables.iter().filter(|(name, _)| !is_credential(name)))
}

fn is_credential(name: &str) -> bool {
    name == "AWS_ACCESS_KEY_ID" || is_secret_name(name)
}

merge_by_field!(FetchSettings {
    timeout: replace,
    stall_timeout: replace,
    fips: replace,
    dual_stack: replace,
    authorities: extend,
    variables: extend
});

/// The two sections that govern the agent's own requests.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub proxy: Field<Proxy>,
    pub fetch: Field<FetchSettings>,
}

impl Network {
    /// The variables that pass the proxy on to a command.
    pub fn environment(&self) -> Vec<(String, String)> {
        self.proxy.get().map(Proxy::environment).unwrap_or_default()
    }
}

merge_by_field!(Network { proxy: merge, fetch: merge });
