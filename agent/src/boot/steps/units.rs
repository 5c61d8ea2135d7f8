//! Starts the units that the configuration enabled: systemd does not, in the middle of a boot.

use super::required;
use crate::base::error::Result;
use crate::base::warn::OrWarn;
use crate::boot::machine::Machine;
use crate::boot::report::Step;
use crate::boot::report::progress::Progress;
use crate::boot::state::{Records, once};
use crate::desired::kube::{KUBELET_UNIT, RUNTIME_UNIT};
use crate::desired::model::{Startup, UnitOrders};
use crate::host::systemd::UnitState;

const PULLS_IN: [&str; 3] = ["Requires", "Wants", "BindsTo"];

/// Starts the units that have nothing to do with kubelet. What kubelet pulls in starts with it, and only then.
pub fn start_early(
    orders: &UnitOrders,
    machine: &Machine,
    records: &mut Records,
    progress: &mut Progress,
) -> Result<()> {
    if !machine.has_services() {
        return Ok(());
    }
    machine.systemd.forget_failures(&Vec::from_iter(orders.required.iter().map(String::as_str)));
    start_once(once::UNITS, orders, machine, records, progress, is_early)
}

/// The node does not join before the required ones among them have started.
pub fn await_early(startup: &Startup, machine: &Machine, progress: &mut Progress) -> Result<()> {
    let names = &startup.units.required;
    if names.is_empty() || !machine.has_services() {
        return Ok(());
    }
    let mut states = machine.systemd.show(&Vec::from_iter(names.iter().map(String::as_str).chain([KUBELET_UNIT])))?;
    let kubelet = states.pop().unwrap_or_default();
    let early = names.iter().zip(states).filter(|(name, unit)| is_early(name, unit, &kubelet));
    progress.say("waiting for the required units");
    required::await_start(&Vec::from_iter(early.map(|(name, _)| name.clone())), startup, machine.systemd)
        .inspect_err(|_| progress.blame(Step::Pre))
}

/// At the end, the required ones are all up.
pub fn confirm(startup: &Startup, machine: &Machine, progress: &mut Progress) -> Result<()> {
    if machine.has_services() {
        required::confirm(startup, machine.systemd).inspect_err(|_| progress.blame(Step::Post))
    } else {
        Ok(())
    }
}

/// Starts the units that come after kubelet. Started earlier, they would take the hold for kubelet's start.
pub fn start_late(
    orders: &UnitOrders,
    has_kubelet: bool,
    machine: &Machine,
    records: &mut Records,
    progress: &mut Progress,
) -> Result<()> {
    start_once(once::LATE_UNITS, orders, machine, records, progress, |name, unit, kubelet| {
        if is_pulled_in(name, unit, kubelet) { !has_kubelet } else { follows_kubelet(unit) }
    })
}

fn start_once(
    key: &str,
    orders: &UnitOrders,
    machine: &Machine,
    records: &mut Records,
    progress: &mut Progress,
    is_due: impl Fn(&str, &UnitState, &UnitState) -> bool,
) -> Result<()> {
    // The required ones are started on every boot, and again after a failure.
    let again = UnitOrders { start: orders.required_starts(), ..UnitOrders::default() };
    let orders = if records.is_done(key) { &again } else { orders };
    let stop: Vec<&str> =
        if key == once::UNITS { orders.stop.iter().map(String::as_str).collect() } else { Vec::new() };
    let names: Vec<&str> = orders.start.iter().chain(&orders.restart).map(String::as_str).collect();
    if names.is_empty() && stop.is_empty() {
        return Ok(());
    }
    progress.waiting(|| {
        let states = machine.systemd.show(&[&[KUBELET_UNIT], &names[..], &stop[..]].concat())?;
        let Some((kubelet, states)) = states.split_first() else { return Ok(()) };
        let mut start = Vec::new();
        let mut restart = Vec::new();
        for (index, (name, unit)) in names.iter().zip(states).enumerate() {
            if !is_due(name, unit, kubelet) {
                continue;
            }
            match unit.get("LoadState") {
                "loaded" if index < orders.start.len() => start.push(*name),
                "loaded" => restart.push(*name),
                load => tracing::warn!(
                    "{name} was not started: systemd says that it is {load}; see `systemctl status {name}`"
                ),
            }
        }
        let running =
            stop.iter().zip(states.iter().skip(names.len())).filter(|(_, unit)| unit.is_active() || unit.is_pending());
        let running = running.map(|(name, _)| *name).collect();
        for (verb, units) in [("stop", running), ("start", start), ("restart", restart)] {
            // As on any later boot, a unit that kubelet does not need cannot fail the node.
            machine.systemd.queue(verb, &units).or_warn();
        }
        Result::<_>::Ok(())
    })?;
    records.record(key)
}

fn is_early(name: &str, unit: &UnitState, kubelet: &UnitState) -> bool {
    !follows_kubelet(unit) && !is_pulled_in(name, unit, kubelet)
}

fn follows_kubelet(unit: &UnitState) -> bool {
    unit.lists(&["After"], KUBELET_UNIT) || unit.lists(&PULLS_IN, KUBELET_UNIT)
}

fn is_pulled_in(name: &str, unit: &UnitState, kubelet: &UnitState) -> bool {
    // Hooks may need containerd, and it is no harm to start it twice.
    name != RUNTIME_UNIT && kubelet.lists(&PULLS_IN, unit.get("Id"))
}
