//! How the agent reaches what it fetches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::eks::Variables;
use super::field::{Field, Merge};
use super::source::Source;
use super::value::{Opaque, Timeout};

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Proxy {
    /// The proxy's URL for http requests.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub http: Field<Source>,
    /// The proxy's URL for https requests.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub https: Field<Source>,
    /// Hosts, domains, addresses and ranges that are reached directly.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub no_proxy: Field<Vec<String>>,
    /// Ignition's proxy serves only the fetches, and is not passed on to the node.
    #[serde(skip)]
    pub only_for_fetches: bool,
}

impl Merge for Proxy {
    fn merge(&mut self, Self { http, https, no_proxy, only_for_fetches }: Self) {
        let is_first = self.http.is_unset() && self.https.is_unset();
        self.only_for_fetches = only_for_fetches && (is_first || self.only_for_fetches);
        self.http.replace(http);
        self.https.replace(https);
        self.no_proxy.replace(no_proxy);
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct FetchSettings {
    /// How long one source or AWS call may take, retries included. The default is 5m.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub timeout: Field<Timeout>,
    /// How long a server may stay silent before the request is tried again. The default is 10s.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub stall_timeout: Field<Timeout>,
    /// Ignition's: PEM bundles that are trusted beside the system's.
    #[serde(skip)]
    pub authorities: Vec<Opaque>,
    /// A NodeConfig's: `AWS_*` settings that come before the process's own.
    #[serde(skip)]
    pub variables: Variables,
}

impl Merge for FetchSettings {
    fn merge(&mut self, Self { timeout, stall_timeout, authorities, variables }: Self) {
        self.timeout.replace(timeout);
        self.stall_timeout.replace(stall_timeout);
        self.authorities.extend(authorities);
        self.variables.extend(variables);
    }
}

/// The two sections that govern the agent's own requests.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Network {
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub proxy: Field<Proxy>,
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub fetch: Field<FetchSettings>,
}

impl Merge for Network {
    fn merge(&mut self, Self { proxy, fetch }: Self) {
        self.proxy.merge(proxy);
        self.fetch.merge(fetch);
    }
}
