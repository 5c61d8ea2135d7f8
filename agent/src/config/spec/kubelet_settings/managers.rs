//! What the CPU, topology and memory managers refuse as kubelet starts them.

use std::collections::HashSet;

use serde_json::Value;

use super::defaults::reserved_mib;
use super::given::{Form, Setting};
use super::judge::Judge;
use super::names::{self, Standing};
use super::rules::refuse_both;
use super::spelling::{UnknownName, unknown_name};
use super::values::{amount, boolean, quantity};
use crate::base::problem::Severity;

const MIB: f64 = 1024.0 * 1024.0;

pub fn check(judge: &mut Judge<'_>) {
    check_cpus(judge);
    check_topology(judge);
    check_memory_limits(judge);
    check_memory_sum(judge);
}

/// Whether EKS's own reservation, which follows the instance's type, is in force for a resource and is not known.
fn is_reserved_by_type(resource: &str, judge: &Judge<'_>) -> bool {
    let reserved = judge.get("kubeReserved");
    judge.setup.reserves_by_type && reserved.form != Form::Flag && reserved.value.get(resource).is_none()
}

fn reserved(setting: &Setting<'_>, resource: &str) -> f64 {
    setting.value.get(resource).and_then(amount).unwrap_or_default()
}

fn check_cpus(judge: &mut Judge<'_>) {
    let policy = judge.get("cpuManagerPolicy");
    let options = judge.get("cpuManagerPolicyOptions");
    if policy.text() != "static" {
        if options.is_filled() {
            let message = format!("kubelet refuses {} unless {} is static; set that", options.name, policy.name);
            judge.clash(&[&options, &policy], message);
        }
        return;
    }
    let has_amount = ["kubeReserved", "systemReserved"].iter().any(|field| reserved(&judge.get(field), "cpu") > 0.0);
    if !has_amount && !is_reserved_by_type("cpu", judge) && !judge.get("reservedSystemCPUs").is_filled() {
        let message = format!("kubelet refuses a static {} while no CPU is reserved", policy.name);
        judge.clash(&[&policy, &judge.absent()], format!("{message}; set reservedSystemCPUs, or kubeReserved.cpu"));
    }
    check_options(&options, "cpu-option", "CPUManagerPolicy", judge);
    let is_on = |option: &str| options.value.get(option).and_then(Value::as_str).and_then(boolean) == Some(true);
    for [one, other] in [
        ["distribute-cpus-across-cores", "full-pcpus-only"],
        ["distribute-cpus-across-cores", "distribute-cpus-across-numa"],
        ["prefer-align-cpus-by-uncorecache", "distribute-cpus-across-cores"],
        ["prefer-align-cpus-by-uncorecache", "distribute-cpus-across-numa"],
    ] {
        if is_on(one) && is_on(other) {
            judge.refuse_part(&options, one, &format!("it cannot go with {other}, so keep one"));
        }
    }
    let topology = judge.get("topologyManagerPolicy");
    if is_on("align-by-socket") && topology.text() == "single-numa-node" {
        refuse_both(&options, &topology, judge);
    }
}

fn check_topology(judge: &mut Judge<'_>) {
    let policy = judge.get("topologyManagerPolicy");
    let options = judge.get("topologyManagerPolicyOptions");
    if !["", "none"].contains(&policy.text()) {
        check_options(&options, "topology-option", "TopologyManagerPolicy", judge);
    }
}

/// `gates` is how the names of the gates for this manager's options start.
fn check_options<'a>(options: &Setting<'a>, kind: &str, gates: &str, judge: &mut Judge<'a>) {
    for (name, value) in options.pairs() {
        let what = options.name_of(name);
        if let Some(UnknownName { why, is_certain }) = unknown_name(kind, name, None, judge) {
            let severity = if is_certain { Severity::Error } else { Severity::Warning };
            judge.note(&what, severity, options.place, format!("kubelet does not know the {what}; {why}"));
        }
        let Standing::Present(mark) = names::standing(kind, name, judge.minor) else { continue };
        let option = Setting { name: what, value: value.into(), ..*options };
        match mark {
            'a' => judge.require_gate(&option, &format!("{gates}AlphaOptions")),
            'b' => judge.require_gate(&option, &format!("{gates}BetaOptions")),
            _ => {}
        }
        if name == "max-allowable-numa-nodes" {
            if !value.parse::<u32>().is_ok_and(|nodes| nodes >= 8) {
                judge.refuse_part(options, name, "write a number from 8 up");
            }
        } else if boolean(value).is_none() {
            judge.refuse_part(options, name, "write \"true\" or \"false\"");
        }
    }
}

/// The NUMA node, the resource and the amount of each limit in `reservedMemory`.
fn limits<'s>(reservations: &'s Setting<'_>) -> impl Iterator<Item = (i64, &'s str, f64)> {
    reservations.items().iter().flat_map(|item| {
        let node = item.get("numaNode").and_then(Value::as_i64).unwrap_or_default();
        let limits = item.get("limits").and_then(Value::as_object).into_iter().flatten();
        limits.filter_map(move |(resource, size)| Some((node, resource.as_str(), amount(size)?)))
    })
}

fn check_memory_limits(judge: &mut Judge<'_>) {
    let reservations = judge.get("reservedMemory");
    let mut seen = HashSet::new();
    for (node, resource, size) in limits(&reservations) {
        if resource != "memory" && !resource.starts_with("hugepages-") {
            judge.refuse_part(&reservations, resource, "reserve only memory and hugepages-SIZE");
        } else if size == 0.0 {
            judge.refuse_part(&reservations, resource, "write more than 0, or leave it out");
        } else if !seen.insert((node, resource)) {
            judge.refuse_part(&reservations, resource, "name it once for each NUMA node");
        }
    }
}

/// The static policy has to be told on which NUMA nodes the memory lies that kubelet keeps from pods.
fn check_memory_sum(judge: &mut Judge<'_>) {
    let policy = judge.get("memoryManagerPolicy");
    let reservations = judge.get("reservedMemory");
    if policy.text() != "Static" {
        return;
    }
    if let Some((_, resource, _)) = limits(&reservations).find(|(_, resource, _)| resource.starts_with("hugepages-")) {
        judge.refuse_part(&reservations, resource, "its static memory manager can reserve only memory");
    }
    let memory = limits(&reservations).filter(|(_, resource, _)| *resource == "memory");
    let given: f64 = memory.map(|(_, _, size)| size).sum();
    let [kube, system, hard] = ["kubeReserved", "systemReserved", "evictionHard"].map(|field| judge.get(field));
    let threshold = hard.value.get("memory.available").and_then(Value::as_str).unwrap_or("0%");
    let threshold = match quantity(threshold) {
        Some(size) => size,
        None if ["0%", "100%"].contains(&threshold) => 0.0,
        // A share of the machine's memory.
        None if given > 0.0 => return,
        None => f64::NAN,
    };
    let sum = reserved(&kube, "memory") + reserved(&system, "memory") + threshold;
    let rule = "it must be the sum of kubeReserved.memory, systemReserved.memory and evictionHard's memory.available";
    let message = format!("kubelet's static memory manager refuses this {}, since {rule}", reservations.name);
    let parts = [&reservations, &policy, &judge.absent()];
    if is_reserved_by_type("memory", judge) {
        let message = format!("{message}, and on EKS the first follows the instance's type; set kubeReserved.memory");
        let per_pod = (reserved_mib(1) - reserved_mib(0)) as f64;
        let pods = ((given - sum) / MIB - reserved_mib(0) as f64) / per_pod;
        if pods > 0.0 && pods.fract() == 0.0 {
            let message = format!("this {} fits only an instance that takes {pods} pods", reservations.name);
            let message = format!("{message}; set kubeReserved.memory, so that it fits any");
            judge.note(&reservations.name, Severity::Warning, reservations.place, message);
        } else {
            judge.clash(&parts, message);
        }
    } else if given != sum || given == 0.0 {
        let advice = if sum > 0.0 { format!("reserve {}Mi", sum / MIB) } else { "reserve some".into() };
        judge.clash(&parts, format!("{message}; {advice}"));
    }
}
