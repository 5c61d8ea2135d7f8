//! The values that kubelet decodes, and then refuses. Only the one that wins counts.
//!
//! Where a default is part of the clash, a script or another drop-in may yet change it, so that is a warning.

use std::net::IpAddr;

use super::known::{FIELDS, Kind};
use super::values::{duration, last_cpu, quantity};
use crate::base::problem::{Problems, suggest};
use crate::config::spec::kubelet::Kubelet;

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

pub fn check(kubelet: &Kubelet, problems: &mut Problems) {
    for rule in [ranges, reservations, evictions, image_collection, pairs, addresses] {
        rule(kubelet, problems);
    }
}

fn ranges(kubelet: &Kubelet, problems: &mut Problems) {
    for (known, setting) in FIELDS.iter().filter_map(|known| Some((known, kubelet.filled_setting(known.field)?))) {
        let name = &setting.name;
        match &known.kind {
            Kind::Int32(range) if setting.value.as_i64().is_some_and(|number| !range.contains(&number)) => {
                let message = format!("kubelet refuses this {name}; write {} to {}", range.start(), range.end());
                problems.error(setting.place, message);
            }
            Kind::Choice(choices) if !choices.split('|').any(|choice| choice == setting.text()) => {
                let advice = suggest(setting.text(), &Vec::from_iter(choices.split('|')));
                problems.warn(setting.place, format!("{name} has an unknown value, which may stop kubelet; {advice}"));
            }
            _ => {}
        }
    }
}

fn reservations(kubelet: &Kubelet, problems: &mut Problems) {
    let cpus = kubelet.filled_setting("reservedSystemCPUs");
    for setting in ["kubeReserved", "systemReserved"].into_iter().filter_map(|field| kubelet.setting(field)) {
        // Reserved CPUs take the place of that amount.
        for (resource, amount) in setting.pairs().filter(|(resource, _)| *resource != "cpu" || cpus.is_none()) {
            let what = format!("`{}` in {}", resource.escape_debug(), setting.name);
            if !RESOURCES.contains(&resource) {
                let advice = suggest(resource, &RESOURCES);
                problems.warn(setting.place, format!("{what} is unknown, and may stop kubelet; {advice}"));
            } else if quantity(amount).is_none() {
                problems.error(setting.place, format!("kubelet refuses the {what}; write {QUANTITY}"));
            }
        }
    }
    if let Some(size) = kubelet.filled_setting("containerLogMaxSize").filter(|size| quantity(size.text()).is_none()) {
        problems.error(size.place, format!("kubelet refuses this {}; write {QUANTITY}", size.name));
    }
    let Some(cpus) = cpus else { return };
    if last_cpu(cpus.text()).is_none() {
        problems.error(cpus.place, format!("kubelet refuses this {}; list CPUs by number, as in 0-1,4", cpus.name));
    }
    for cgroup in ["kubeReservedCgroup", "systemReservedCgroup"].map(|field| kubelet.filled_setting(field)) {
        let clash = cgroup.map(|cgroup| format!("kubelet refuses {} beside {}; keep one", cgroup.name, cpus.name));
        problems.check(cpus.place, clash.map_or(Ok(()), Err));
    }
}

fn evictions(kubelet: &Kubelet, problems: &mut Problems) {
    let periods = kubelet.setting("evictionSoftGracePeriod");
    for field in ["evictionHard", "evictionSoft"] {
        let Some(setting) = kubelet.setting(field) else { continue };
        for (signal, threshold) in setting.pairs() {
            let what = format!("`{}` in {}", signal.escape_debug(), setting.name);
            let share = threshold.strip_suffix('%').and_then(|share| share.parse::<f64>().ok());
            let has_period = periods.as_ref().is_some_and(|periods| periods.value.get(signal).is_some());
            if !SIGNALS.contains(&signal) {
                let advice = suggest(signal, &SIGNALS);
                problems.warn(setting.place, format!("{what} is unknown, and may stop kubelet; {advice}"));
            } else if !share.map_or(quantity(threshold).is_some(), |share| (0.0..=100.0).contains(&share)) {
                problems.error(setting.place, format!("kubelet refuses the {what}; write a percentage, or {QUANTITY}"));
            } else if field == "evictionSoft" && !has_period {
                let advice = "give it one in evictionSoftGracePeriod";
                problems.warn(setting.place, format!("kubelet refuses the {what} without a grace period; {advice}"));
            }
        }
    }
}

fn image_collection(kubelet: &Kubelet, problems: &mut Problems) {
    let (low, high) = (kubelet.setting("imageGCLowThresholdPercent"), kubelet.setting("imageGCHighThresholdPercent"));
    let Some(given) = high.as_ref().or(low.as_ref()) else { return };
    let [low_value, high_value] = [(&low, 80), (&high, 85)]
        .map(|(setting, default)| setting.as_ref().and_then(|setting| setting.value.as_i64()).unwrap_or(default));
    if low_value >= high_value {
        let message = format!(
            "kubelet refuses an imageGCLowThresholdPercent of {low_value} with an imageGCHighThresholdPercent of \
             {high_value}; set both, with the first below the second"
        );
        if low.is_some() && high.is_some() {
            problems.error(given.place, message);
        } else {
            problems.warn(given.place, message);
        }
    }
}

fn pairs(kubelet: &Kubelet, problems: &mut Problems) {
    let both = |first, second| kubelet.filled_setting(first).zip(kubelet.filled_setting(second));
    if let Some((whole, part)) = both("shutdownGracePeriod", "shutdownGracePeriodCriticalPods")
        && duration(part.text()) > duration(whole.text())
    {
        problems.error(part.place, format!("kubelet refuses a {} longer than {}; shorten it", part.name, whole.name));
    }
    if let Some((serial, most)) = both("serializeImagePulls", "maxParallelImagePulls")
        && serial.value == true
        && most.value.as_i64() > Some(1)
    {
        problems.error(most.place, format!("kubelet refuses {} beside {}; keep one", most.name, serial.name));
    }
}

fn addresses(kubelet: &Kubelet, problems: &mut Problems) {
    if let Some(dns) = kubelet.setting("clusterDNS") {
        let items = dns.value.as_array().into_iter().flatten().filter_map(|item| item.as_str());
        let (right, wrong): (Vec<&str>, Vec<&str>) = items.partition(|item| item.parse::<IpAddr>().is_ok());
        let message = format!("{} holds something that is not an IP address, so pods cannot use it; mend it", dns.name);
        if right.is_empty() && wrong.iter().any(|item| !item.is_empty()) {
            problems.error(dns.place, message);
        } else if !wrong.is_empty() {
            problems.warn(dns.place, message);
        }
    }
    let Some(flag) = kubelet.flags.iter().rfind(|flag| flag.name == "node-ip") else { return };
    let addresses = Vec::from_iter(flag.items().flat_map(str::parse::<IpAddr>));
    let advice = "give one address, or one of each family";
    if addresses.len() > 2 || matches!(addresses[..], [first, second] if first.is_ipv4() == second.is_ipv4()) {
        problems.error(&flag.place, format!("kubelet refuses this --node-ip; {advice}"));
    } else if addresses.len() < flag.items().count() {
        problems.warn(&flag.place, format!("--node-ip holds something that is not an IP address; {advice}"));
    }
}
