//! How the agent reaches what it fetches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Field, Merge};
use super::proxy::Proxy;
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
    /// A NodeConfig's: `AWS_*` settings that come before the process's own.
    #[serde(skip)]
    pub variables: Variables,
}

impl Merge for FetchSettings {
    fn merge(&mut self, Self { timeout, stall_timeout, fips, dual_stack, authorities, variables }: Self) {
        self.timeout.replace(timeout);
        self.stall_timeout.replace(stall_timeout);
        self.fips.replace(fips);
        self.dual_stack.replace(dual_stack);
        self.authorities.extend(authorities);
        self.variables.extend(variables);
    }
}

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

impl Merge for Network {
    fn merge(&mut self, Self { proxy, fetch }: Self) {
        self.proxy.merge(proxy);
        self.fetch.merge(fetch);
    }
}
