//! How the agent reaches what it fetches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Field, Merge};
use super::proxy::{Proxy, Reach};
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
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Network {
    pub proxy: Field<Proxy>,
    pub fetch: Field<FetchSettings>,
}

/// As the agent's state keeps it: with the parts that a native document cannot name.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Stored {
    #[serde(skip_serializing_if = "Field::is_unset")]
    proxy: Field<Proxy>,
    #[serde(skip_serializing_if = "Field::is_unset")]
    fetch: Field<FetchSettings>,
    reach: Reach,
    authorities: Vec<Opaque>,
    variables: Variables,
}

impl From<Network> for Stored {
    fn from(Network { proxy, fetch }: Network) -> Self {
        let FetchSettings { authorities, mut variables, .. } = fetch.clone().or_default();
        variables.retain(|name, _| !name.contains("SECRET_ACCESS_KEY") && !name.contains("TOKEN"));
        Self { reach: proxy.get().map(|proxy| proxy.reach).unwrap_or_default(), proxy, fetch, authorities, variables }
    }
}

impl From<Stored> for Network {
    fn from(Stored { mut proxy, mut fetch, reach, authorities, variables }: Stored) -> Self {
        if let Some(proxy) = proxy.get_mut() {
            proxy.reach = reach;
        }
        if let Some(fetch) = fetch.get_mut() {
            (fetch.authorities, fetch.variables) = (authorities, variables);
        }
        Self { proxy, fetch }
    }
}

impl Merge for Network {
    fn merge(&mut self, Self { proxy, fetch }: Self) {
        self.proxy.merge(proxy);
        self.fetch.merge(fetch);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::problem::Place;

    #[test]
    fn a_reboot_finds_what_other_formats_have_set() {
        let variables = [("AWS_REGION", "us-east-2"), ("AWS_SESSION_TOKEN", "hush")];
        let variables = variables.map(|(name, value)| (name.into(), Opaque::new(value))).into();
        let fetch = FetchSettings { authorities: vec![Opaque::new("pem")], variables, ..Default::default() };
        let proxy = Proxy { reach: Reach::Fetches, ..Default::default() };
        let place = Place::default();
        let stored =
            serde_json::to_string(&Network { proxy: Field::new(proxy, &place), fetch: Field::new(fetch, &place) });
        let Network { proxy, fetch } = serde_json::from_str(&stored.unwrap()).unwrap();
        let fetch = fetch.or_default();
        assert_eq!((proxy.or_default().reach, fetch.authorities), (Reach::Fetches, vec![Opaque::new("pem")]));
        assert_eq!(fetch.variables, [("AWS_REGION".into(), Opaque::new("us-east-2"))].into());
    }
}
