//! What is wrong with a node, without keeping it out of the cluster.

use std::time::Instant;

use indexmap::IndexMap;

use super::required::SETTLING;
use crate::base::error::Result;
use crate::boot::machine::Machine;
use crate::boot::report::Degraded;
use crate::desired::model::Startup;
use crate::write::activate::kernel;

const SYSCTL_UNIT: &str = "systemd-sysctl.service";

/// `started` is when this run has started the units, if it has.
pub fn survey(startup: &Startup, started: Option<Instant>, machine: &Machine) -> Result<Vec<Degraded>> {
    let lost = startup.withheld_paths().filter(|path| !machine.root.exists(path.as_str()));
    let reason = "it is a secret from a document that could not be read again; run `nodeboot apply`";
    let mut all = Vec::from_iter(lost.map(|path| Degraded::new(path, reason)));
    let mut reasons = IndexMap::<_, Vec<&str>>::new();
    for (place, reason) in &startup.shortfalls {
        reasons.entry(place).or_default().push(reason);
    }
    for (place, reasons) in &reasons {
        all.push(Degraded::new(format!("what stands at {place}"), reasons.join("\n")));
    }
    if !machine.has_services() {
        return Ok(all);
    }
    for file in &startup.sysctl_files {
        all.extend(
            kernel::unknown_sysctls(&machine.root, file)?.into_iter().map(|(name, why)| Degraded::new(name, why)),
        );
    }
    let orders = &startup.units;
    let started_units = orders.started().filter(|name| !orders.optional.contains(name)).map(String::as_str);
    let mut names = Vec::from_iter(started_units);
    if !names.is_empty()
        && let Some(started) = started
    {
        std::thread::sleep(SETTLING.saturating_sub(started.elapsed()));
    }
    // On a later boot it is systemd that reads those files.
    if !startup.sysctl_files.is_empty() {
        names.push(SYSCTL_UNIT);
    }
    for (name, unit) in names.iter().zip(machine.systemd.show(&names)?) {
        let why = match unit.get("LoadState") {
            "loaded" if unit.is_dead() && unit.get("Result") != "success" => "has failed".into(),
            "loaded" => continue,
            state => format!("is {state}, as systemd says"),
        };
        all.push(Degraded::new(name, machine.systemd.with_log(&format!("{name} {why}"), name)));
    }
    Ok(all)
}
