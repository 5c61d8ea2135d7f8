//! Starts the units that the configuration enabled: systemd does not, in the middle of a boot.

use super::state::{State, once};
use super::{Boot, kubelet};
use crate::error::Result;
use crate::host::systemd::{self, UnitState};

const PULLS_IN: [&str; 3] = ["Requires", "Wants", "BindsTo"];

impl Boot {
    /// Those that have nothing to do with kubelet. What kubelet pulls in starts with it, and only then.
    pub(super) fn start_units(&mut self, state: &mut State) -> Result<()> {
        self.start_once(state, once::UNITS, |name, unit, kubelet| {
            !follows_kubelet(unit) && !is_pulled_in(name, unit, kubelet)
        })
    }

    /// Those that come after kubelet. Started earlier, they would take the hold for kubelet's start.
    pub(super) fn start_late_units(&mut self, state: &mut State, has_kubelet: bool) -> Result<()> {
        self.start_once(state, once::LATE_UNITS, |name, unit, kubelet| match is_pulled_in(name, unit, kubelet) {
            true => !has_kubelet,
            false => follows_kubelet(unit),
        })
    }

    fn start_once(
        &mut self,
        state: &mut State,
        key: &str,
        is_due: impl Fn(&str, &UnitState, &UnitState) -> bool,
    ) -> Result<()> {
        let orders = &self.startup.units;
        let stop: Vec<&str> = orders.stop.iter().map(String::as_str).filter(|_| key == once::UNITS).collect();
        let names: Vec<&str> = orders.start.iter().chain(&orders.restart).map(String::as_str).collect();
        if !self.root.is_live() || state.done.contains(key) || names.len() + stop.len() == 0 {
            return Ok(());
        }
        self.progress.waiting(|| {
            let states = systemd::show(&[&[kubelet::UNIT], &names[..], &stop[..]].concat())?;
            let Some((kubelet, states)) = states.split_first() else { return Ok(()) };
            let (mut start, mut restart) = (Vec::new(), Vec::new());
            for (index, (name, unit)) in
                names.iter().zip(states).enumerate().filter(|(_, (name, unit))| is_due(name, unit, kubelet))
            {
                match unit.get("LoadState") {
                    "loaded" if index < orders.start.len() => start.push(*name),
                    "loaded" => restart.push(*name),
                    load => tracing::warn!(
                        "{name} was not started: systemd says that it is {load}; see `systemctl status {name}`"
                    ),
                }
            }
            let running = stop
                .iter()
                .zip(states.iter().skip(names.len()))
                .filter(|(_, unit)| unit.is_active() || unit.is_pending());
            for (verb, units) in
                [("stop", running.map(|(name, _)| *name).collect()), ("start", start), ("restart", restart)]
            {
                // As on any later boot, a unit that kubelet does not need cannot fail the node.
                systemd::queue(verb, &units).unwrap_or_else(|error| tracing::warn!("{error}"));
            }
            Ok::<_, crate::error::Error>(())
        })?;
        state.record(key, &self.store)
    }
}

fn follows_kubelet(unit: &UnitState) -> bool {
    unit.lists(&["After"], kubelet::UNIT) || unit.lists(&PULLS_IN, kubelet::UNIT)
}

fn is_pulled_in(name: &str, unit: &UnitState, kubelet: &UnitState) -> bool {
    // Hooks may need containerd, and it is no harm to start it twice.
    name != kubelet::RUNTIME_UNIT && kubelet.lists(&PULLS_IN, unit.get("Id"))
}
