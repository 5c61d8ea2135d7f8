//! What kubelet reserves, in which cgroups, and when it evicts pods.

use std::collections::HashSet;

use super::given::{Form, Setting};
use super::judge::Judge;
use super::rules::refuse_both;
use super::values::{duration, last_cpu, percentage, quantity};
use crate::base::problem::Severity;

const RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];
const SIGNALS: [&str; 9] = [
    "memory.available",
    "allocatableMemory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
];
const QUANTITY: &str = "a quantity such as 500m, 200Mi or 1Gi";

pub fn check(judge: &mut Judge<'_>) {
    check_reservations(judge);
    check_cgroups(judge);
    check_thresholds(judge);
    check_eviction_details(judge);
    check_replaced_defaults(judge);
}

fn check_reservations(judge: &mut Judge<'_>) {
    let cpus = judge.get("reservedSystemCPUs");
    for setting in ["kubeReserved", "systemReserved"].map(|field| judge.get(field)) {
        // With reservedSystemCPUs, kubelet does not read the amount of `cpu`.
        for (resource, amount) in setting.pairs().filter(|(resource, _)| *resource != "cpu" || !cpus.is_filled()) {
            if !RESOURCES.contains(&resource) {
                judge.refuse_unknown(&setting, resource, &RESOURCES);
            } else if quantity(amount).is_none() {
                judge.refuse_part(&setting, resource, &format!("write {QUANTITY}"));
            }
        }
    }
    let by_class = judge.get("qosReserved");
    for (resource, share) in by_class.pairs() {
        if resource != "memory" {
            judge.refuse_unknown(&by_class, resource, &["memory"]);
        } else if share.strip_suffix('%').and_then(|share| share.parse::<u8>().ok()).is_none_or(|share| share > 100) {
            judge.refuse_part(&by_class, resource, "write 0% to 100%");
        }
    }
    if !cpus.is_filled() {
        return;
    }
    if last_cpu(cpus.text()).is_none() {
        judge.refuse(&cpus, "list CPUs by number, as in 0-1,4");
    }
    for cgroup in ["kubeReservedCgroup", "systemReservedCgroup"].map(|field| judge.get(field)) {
        if cgroup.is_filled() {
            refuse_both(&cgroup, &cpus, judge);
        }
    }
}

fn check_cgroups(judge: &mut Judge<'_>) {
    let system = judge.get("systemCgroups");
    let root = judge.get("cgroupRoot");
    if system.is_filled() && !root.is_filled() {
        judge.clash(&[&system, &root], format!("kubelet refuses {} without cgroupRoot; set that", system.name));
    }
    let enforced = judge.get("enforceNodeAllocatable");
    let per_class = judge.get("cgroupsPerQOS");
    let mut known = vec!["pods", "none", "kube-reserved", "system-reserved"];
    if judge.minor >= 32 {
        known.extend(["kube-reserved-compressible", "system-reserved-compressible"]);
    }
    let mut seen = HashSet::new();
    for item in enforced.texts() {
        let class = item.trim_end_matches("-compressible");
        let cgroup = class.strip_suffix("-reserved").map(|name| judge.get(&format!("{name}ReservedCgroup")));
        if !known.contains(&item) {
            judge.refuse_unknown(&enforced, item, &known);
        } else if item == "none" && enforced.items().len() > 1 {
            judge.refuse_part(&enforced, item, "it has to stand alone");
        } else if !seen.insert(class) && judge.minor >= 31 {
            judge.refuse_part(&enforced, item, "name each only once");
        } else if let Some(cgroup) = cgroup.filter(|cgroup| !cgroup.is_filled()) {
            let message = format!("kubelet refuses {} without {}; set that", enforced.name_of(item), cgroup.name);
            judge.clash(&[&enforced, &cgroup], message);
        } else if item != "none" && per_class.value == false {
            let message = format!("kubelet refuses to turn {} off beside {}", per_class.name, enforced.name_of(item));
            judge.clash(&[&per_class, &enforced], format!("{message}; set enforceNodeAllocatable to [none]"));
        }
    }
}

/// The pairs whose signal kubelet knows.
fn with_known_signals<'s>(setting: &'s Setting<'_>, judge: &mut Judge<'_>) -> Vec<(&'s str, &'s str)> {
    let (known, unknown): (Vec<_>, Vec<_>) = setting.pairs().partition(|(signal, _)| SIGNALS.contains(signal));
    for (signal, _) in unknown {
        judge.refuse_unknown(setting, signal, &SIGNALS);
    }
    known
}

fn check_thresholds(judge: &mut Judge<'_>) {
    let hard = judge.get("evictionHard");
    let soft = judge.get("evictionSoft");
    for setting in [&hard, &soft] {
        for (signal, threshold) in with_known_signals(setting, judge) {
            let is_share = percentage(threshold).is_some_and(|share| (0.0..=100.0).contains(&share));
            if !is_share && quantity(threshold).is_none_or(|amount| amount == 0.0) {
                judge.refuse_part(setting, signal, &format!("write a percentage, or {QUANTITY}; 0% turns it off"));
            }
        }
    }
    let periods = judge.get("evictionSoftGracePeriod");
    for (signal, threshold) in soft.pairs() {
        if periods.value.get(signal).is_none() && SIGNALS.contains(&signal) && !["0%", "100%"].contains(&threshold) {
            let message = format!("kubelet refuses the {} without a grace period", soft.name_of(signal));
            judge.clash(&[&soft, &judge.absent()], format!("{message}; give it one in evictionSoftGracePeriod"));
        }
    }
}

fn check_eviction_details(judge: &mut Judge<'_>) {
    let periods = judge.get("evictionSoftGracePeriod");
    let reclaims = judge.get("evictionMinimumReclaim");
    for (signal, period) in with_known_signals(&periods, judge) {
        if duration(period).is_none_or(|seconds| seconds < 0.0) {
            judge.refuse_part(&periods, signal, "write a time in h, m or s, such as 1m30s");
        }
    }
    for (signal, amount) in with_known_signals(&reclaims, judge) {
        if percentage(amount).is_none_or(|share| share <= 0.0) && quantity(amount).is_none() {
            judge.refuse_part(&reclaims, signal, &format!("write a percentage above 0, or {QUANTITY}"));
        }
    }
}

/// A flag takes the place of the whole map, where `config` changes only the keys that it names.
fn check_replaced_defaults(judge: &mut Judge<'_>) {
    for field in ["evictionHard", "kubeReserved"] {
        let flag = judge.get(field);
        let default_entries = judge.default(field).as_object().into_iter().flatten();
        let mut defaults = Vec::from_iter(default_entries.map(|(key, _)| key.as_str()));
        if field == "kubeReserved" && judge.setup.reserves_by_type {
            defaults = vec!["cpu", "ephemeral-storage", "memory"];
        }
        defaults.retain(|key| flag.value.get(key).is_none());
        if flag.form == Form::Flag && flag.is_filled() && !defaults.is_empty() {
            let message = format!(
                "{} drops the defaults for {}; name those too, or use kubelet.config.{field}, which keeps them",
                flag.name,
                defaults.join(", ")
            );
            judge.note(&flag.name, Severity::Warning, flag.place, message);
        }
    }
}
