//! Whether kubelet's settings fit this machine.

use serde_json::Value;

use super::{NodeInputs, pods};
use crate::base::problem::Problems;
use crate::config::spec::kubelet_settings::Form;
use crate::config::spec::kubelet_settings::defaults::reserved_mib;
use crate::config::spec::kubelet_settings::values::{last_cpu, quantity};

const MIB: f64 = 1024.0 * 1024.0;

/// `generated` is the configuration that the user's settings are laid over.
pub fn check(node: &NodeInputs, generated: &Value, problems: &mut Problems) {
    let capacity = node.image.capacity;
    if let Some(mib) = capacity.memory_mib {
        let parts = [("kubeReserved", "memory"), ("systemReserved", "memory"), ("evictionHard", "memory.available")];
        check_reserved(node, generated, &parts, (mib as f64, MIB, "MiB of memory"), problems);
    }
    match (capacity.cpus, node.kubelet.filled_setting("reservedSystemCPUs")) {
        (Some(count), None) => {
            let parts = [("kubeReserved", "cpu"), ("systemReserved", "cpu")];
            check_reserved(node, generated, &parts, (count.into(), 1.0, "CPUs"), problems);
        }
        (Some(count), Some(list)) if last_cpu(list.text()) >= Some(count) => {
            let message = format!("{} names a CPU that this machine lacks; it has {count}, counted from 0", list.name);
            problems.error(list.place, message);
        }
        _ => {}
    }
    if let Some(address) = node.found.foreign_node_ip {
        let message = format!(
            "--node-ip is {address}, which this machine does not have; remove the flag, unless a pre hook adds the address"
        );
        problems.warn(&node.cluster.place, message);
    }
    for range in &node.found.service_ranges {
        if let Some(address) = node.found.node_ips.iter().find(|address| range.0.contains(*address)) {
            let message = format!(
                "the service range {} holds this node's own address, {address}; give the range of the cluster's \
                 Services, not the VPC's",
                range.0
            );
            problems.warn(&node.cluster.place, message);
        }
    }
    let has_own_dns = node.kubelet.setting("clusterDNS").is_some();
    if let Some(dns) = node.found.dns.first()
        && node.found.is_guessed
        && !has_own_dns
    {
        let message = format!(
            "the cluster's DNS address, {dns}, is a guess, and is wrong if the cluster has a service range of its own; \
             pass --service-ipv4-cidr or --dns-cluster-ip"
        );
        problems.warn(&node.cluster.place, message);
    }
}

/// `parts` are the maps and keys whose amounts add up. The machine has `total` of a `unit` with this `name`.
fn check_reserved(
    node: &NodeInputs,
    generated: &Value,
    parts: &[(&str, &str)],
    (total, unit, name): (f64, f64, &str),
    problems: &mut Problems,
) {
    let amount = |map: &Value, key: &str| Some(quantity(map.get(key)?.as_str()?)? / unit);
    let mut by_user = 0.0;
    let mut by_agent = 0.0;
    let mut place = &node.cluster.place;
    for (field, key) in parts {
        if let Some(setting) = node.kubelet.setting(field)
            && (setting.form == Form::Flag || setting.value.get(key).is_some())
        {
            by_user += amount(&setting.value, key).unwrap_or_default();
            place = setting.place;
        } else {
            by_agent += generated.get(field).and_then(|map| amount(map, key)).unwrap_or_default();
        }
    }
    let reserved = by_user + by_agent;
    let fields = Vec::from_iter(parts.iter().map(|(field, _)| *field)).join(", ");
    let message = format!(
        "kubelet refuses to reserve {reserved:.1} of this machine's {total} {name}; lower {fields}, or use a larger \
         instance type"
    );
    // A script may yet lower what the agent has computed.
    if by_user > total || (reserved > total && !node.has_open_settings()) {
        problems.error(place, message);
    } else if reserved > total {
        problems.warn(place, message);
    }
}

/// EKS's reservation follows the `computed` limit, whatever limit the user sets.
pub fn check_pods(node: &NodeInputs, computed: u32, problems: &mut Problems) {
    let given = node.kubelet.setting("maxPods");
    let default = node.kubelet.leaves_max_pods.then_some(pods::DEFAULT_LIMIT.into());
    let Some(allowed) = given.as_ref().and_then(|given| given.value.as_u64()).or(default) else { return };
    let reserves = |field| node.kubelet.setting(field).is_some_and(|setting| setting.value.get("memory").is_some());
    if allowed > computed.into() && !reserves("kubeReserved") && !reserves("systemReserved") {
        let message = format!(
            "kubelet may run {allowed} pods, but memory is reserved for only {computed}; set kubeReserved.memory to \
             {}Mi, or set the limit with maxPodsExpression",
            reserved_mib(allowed)
        );
        problems.warn(given.map_or(&node.cluster.place, |given| given.place), message);
    }
}
