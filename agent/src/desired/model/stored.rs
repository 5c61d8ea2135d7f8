//! How the state keeps the settings that the agent's clients take in the document's types.
//!
//! Each conversion names every field, so that a new one cannot be left out unnoticed.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::volatile::StoredVars;
use crate::base::problem::Place;
use crate::config::spec::{Field, Headers, Source};

fn field<T>(value: Option<T>) -> Field<T> {
    Field::of(value, &Place::default())
}

pub mod network {
    use super::*;
    use crate::config::spec::{FetchSettings, Network, Opaque, Proxy, ProxyReach, Timeout, Variables};

    #[derive(Default, Deserialize, Serialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Stored {
        http_proxy: Option<Source>,
        https_proxy: Option<Source>,
        no_proxy: Option<Vec<String>>,
        reach: Option<ProxyReach>,
        timeout: Option<Timeout>,
        stall_timeout: Option<Timeout>,
        fips: Option<bool>,
        dual_stack: Option<bool>,
        authorities: Vec<Opaque>,
        variables: Variables,
    }

    pub fn serialize<S: Serializer>(Network { proxy, fetch }: &Network, serializer: S) -> Result<S::Ok, S::Error> {
        let Proxy { http, https, no_proxy, reach } = proxy.clone().or_default();
        let FetchSettings { timeout, stall_timeout, fips, dual_stack, authorities, variables } =
            fetch.clone().or_default();
        let stored = Stored {
            http_proxy: http.into_value(),
            https_proxy: https.into_value(),
            no_proxy: no_proxy.into_value(),
            reach: proxy.get().map(|_| reach),
            timeout: timeout.into_value(),
            stall_timeout: stall_timeout.into_value(),
            fips: fips.into_value(),
            dual_stack: dual_stack.into_value(),
            authorities,
            variables,
        };
        stored.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Network, D::Error> {
        let stored = Stored::deserialize(deserializer)?;
        let fetch = FetchSettings {
            timeout: field(stored.timeout),
            stall_timeout: field(stored.stall_timeout),
            fips: field(stored.fips),
            dual_stack: field(stored.dual_stack),
            authorities: stored.authorities,
            variables: stored.variables,
        };
        let proxy = stored.reach.map(|reach| Proxy {
            http: field(stored.http_proxy),
            https: field(stored.https_proxy),
            no_proxy: field(stored.no_proxy),
            reach,
        });
        Ok(Network { proxy: field(proxy), fetch: field(Some(fetch)) })
    }
}

pub mod reporters {
    use super::*;
    use crate::config::spec::{Entries, Located, Reporter, ReporterType};

    #[derive(Deserialize, Serialize)]
    struct Stored {
        r#type: ReporterType,
        url: Option<Source>,
        #[serde(skip_serializing_if = "Option::is_none")]
        logs: Option<bool>,
        headers: Headers,
        key: Option<String>,
        stack: Option<String>,
        resource: Option<String>,
        hook: Option<String>,
        group: Option<String>,
        #[serde(default, skip_serializing_if = "StoredVars::is_empty")]
        secrets: StoredVars,
    }

    pub fn serialize<S: Serializer>(all: &Entries<Reporter>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(all.iter().map(|reporter| {
            let Reporter { r#type, url, logs, headers, key, stack, resource, hook, group, skip: _, secrets } =
                reporter.value.clone();
            Stored {
                r#type,
                url,
                logs,
                headers,
                key,
                stack,
                resource,
                hook,
                group,
                secrets: StoredVars::from(&secrets),
            }
        }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Entries<Reporter>, D::Error> {
        let reporter = |Stored { r#type, url, logs, headers, key, stack, resource, hook, group, secrets }| {
            let secrets = secrets.vars();
            let reporter =
                Reporter { r#type, url, logs, headers, key, stack, resource, hook, group, skip: false, secrets };
            Located::new(reporter, &Place::whole(crate::base::paths::STATE))
        };
        Ok(Vec::deserialize(deserializer)?.into_iter().map(reporter).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::field;
    use crate::config::spec::{FetchSettings, Network, Opaque, Proxy, ProxyReach};
    use crate::desired::model::Startup;

    #[test]
    fn a_reboot_finds_what_other_formats_have_set() {
        let authorities = vec![Opaque::new("pem")];
        let variables = [("AWS_REGION".into(), Opaque::new("us-east-2"))].into();
        let fetch = FetchSettings { authorities, variables, ..Default::default() };
        let proxy = Proxy { reach: ProxyReach::Fetches, ..Default::default() };
        let network = Network { proxy: field(Some(proxy)), fetch: field(Some(fetch.clone())) };
        let stored = serde_json::to_string(&Startup { network, ..Startup::default() }).unwrap();
        let read = serde_json::from_str::<Startup>(&stored).unwrap().network;
        assert_eq!(read.proxy.or_default().reach, ProxyReach::Fetches);
        let read = read.fetch.or_default();
        assert_eq!((read.authorities, read.variables), (fetch.authorities, fetch.variables));
    }
}
