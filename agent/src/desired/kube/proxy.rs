//! Passes the document's proxy on to containerd and kubelet.

use std::collections::HashMap;

use super::systemd::environment_dropin;
use super::{ClusterDetails, KUBELET_UNIT, NodeInputs, RUNTIME_UNIT};
use crate::base::problem::Problems;
use crate::config::spec::{Environment, Exemption, File, Spec};

const PROXY_DROPIN: &str = "20-nodeboot-proxy";

pub fn proxy_dropins(spec: &Spec, found: Option<&ClusterDetails>) -> Vec<File> {
    let variables = variables(spec, found);
    if variables.is_empty() {
        return Vec::new();
    }
    let dropin = |unit| environment_dropin(spec, unit, PROXY_DROPIN, variables.clone());
    [RUNTIME_UNIT, KUBELET_UNIT].into_iter().flat_map(dropin).collect()
}

/// A CNI plugin inherits containerd's variables, and calls the API server at the first address of the service range.
fn variables(spec: &Spec, found: Option<&ClusterDetails>) -> Vec<(String, String)> {
    let ranges = Vec::from_iter(found.iter().flat_map(|found| &found.service_ranges).map(|range| range.0.to_string()));
    spec.network.proxy.get().map(|proxy| proxy.environment_sparing(&ranges)).unwrap_or_default()
}

/// Warns if the service range goes through the proxy. The agent cannot exempt a range that it does not know, and
/// does not change variables that the user has set.
pub(super) fn check(node: &NodeInputs, problems: &mut Problems) {
    let services = Vec::from_iter(node.spec.environment.services());
    let of = |service: &str| {
        let found = services.iter().find(|(name, _)| *name == service);
        found.map(|(_, variables)| variables.clone()).unwrap_or_default()
    };
    // In the order in which systemd reads them.
    let all = [of(Environment::EVERY_SERVICE), variables(node.spec, Some(node.found)), of("containerd")];
    let all: HashMap<_, _> = all.into_iter().flatten().filter(|(_, value)| !value.is_empty()).collect();
    let value = |name: &str| all.get(name).or_else(|| all.get(&name.to_lowercase()));
    let mut direct = value("NO_PROXY").into_iter().flat_map(|list| list.split(','));
    let range = node.found.service_ranges.first().map(|range| range.0);
    let api_server = range.and_then(|range| range.hosts().find(|host| *host != range.network()));
    let is_direct = match api_server {
        Some(server) => direct.flat_map(str::parse::<Exemption>).any(|item| item.covers(&server.to_string(), 443)),
        None => direct.any(|item| item.contains('/') || item == "*"),
    };
    if value("HTTPS_PROXY").is_some() && !is_direct {
        let range = range.map_or("the cluster's service range".into(), |range| range.to_string());
        let message = format!(
            "a CNI plugin would call the API server through containerd's proxy; add {range} to NO_PROXY or proxy.noProxy"
        );
        problems.warn(&node.cluster.place, message);
    }
}
