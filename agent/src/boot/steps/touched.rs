//! The units that a change starts, stops, restarts or reloads, but for kubelet and containerd. Each must stay up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::daemons;
use super::required::SETTLING;
use crate::base::error::{Error, Result};
use crate::boot::machine::Machine;
use crate::boot::reach::Reach;
use crate::boot::report::progress::Progress;
use crate::boot::state::Session;
use crate::config::spec::Timeout;
use crate::desired::model::Startup;
use crate::host::poll;
use crate::host::systemd::{Systemd, UnitState};
use crate::write::undo::{Undo, UndoEntry};

/// One that cannot reload is restarted, and one that is not running is left so.
pub const RELOAD: &str = "try-reload-or-restart";

#[derive(Default)]
pub struct TouchedUnits {
    /// The units that must stay up, and whether each was running before.
    units: BTreeMap<String, bool>,
    /// When the last of them had started.
    since: Option<Instant>,
}

impl TouchedUnits {
    /// Acts on the units with orders among `new_keys`, and on the stale ones. A failure to start is told later.
    pub fn update(
        new_keys: &BTreeSet<String>,
        startup: &Startup,
        machine: &Machine,
        session: &mut Session,
        progress: &mut Progress,
    ) -> Result<Self> {
        let has_own_step = |name: &str| daemons::UNITS.contains(&name);
        let stale: BTreeSet<_> =
            session.stale_units.extract_if(.., |name| !has_own_step(name) || !machine.has_services()).collect();
        let mut touched = Self::default();
        let orders = &startup.units;
        let systemd = machine.systemd;
        if !machine.has_services() {
            return Ok(touched);
        }
        let ordered = new_keys.iter().filter_map(|key| key.strip_prefix("unit/"));
        let mut commands = BTreeMap::<_, Vec<String>>::new();
        // Restarted, the agent's unit would wait for this very run.
        let names = ordered.chain(stale.iter().map(String::as_str)).filter(|name| *name != "nodeboot.service");
        for name in BTreeSet::from_iter(names) {
            let pattern = name.replace("@.", "@*.");
            for unit in systemd.show(&[&pattern])?.iter().filter(|unit| !unit.get("Id").is_empty()) {
                let instance = if pattern == name { name } else { unit.get("Id") };
                let verb = match (orders.started().any(|listed| listed == instance), stale.contains(name)) {
                    (true, true) => "restart",
                    (true, false) => "start",
                    _ if !unit.is_running() => continue,
                    _ if orders.stop.iter().any(|listed| listed == instance) || !unit.exists() => "stop",
                    _ => "restart",
                };
                commands.entry(verb).or_default().push(instance.into());
                if verb != "stop" && !orders.optional.iter().any(|listed| listed == name) {
                    touched.units.insert(instance.into(), unit.get("SubState") == "running");
                }
            }
        }
        // What is to stop goes first, since it may hold what the others need.
        for (verb, names) in commands.iter().rev() {
            let names = Vec::from_iter(names.iter().map(String::as_str));
            progress.say(&format!("running systemctl {verb} {}", names.join(" ")));
            match *verb {
                "stop" => progress.waiting(|| systemd.command(&[verb], &names, startup.kubelet.timeout))?,
                _ => queue(verb, &names, systemd),
            }
        }
        progress.waiting(|| touched.await_start(startup.kubelet.timeout, systemd)).map(drop)?;
        Ok(touched)
    }

    pub fn reload(&mut self, reach: &Reach, startup: &Startup, machine: &Machine, undo: &mut Undo) -> Result<()> {
        let systemd = machine.systemd;
        if !machine.has_services() {
            return Ok(());
        }
        for (listed, cause) in &reach.reloads {
            for unit in systemd.show(&[&listed.replace("@.", "@*.")])?.iter().filter(|unit| unit.is_active()) {
                let name = unit.get("Id");
                tracing::info!("reloading {name}, for {cause}");
                undo.note([UndoEntry::Reloaded(name.into())])?;
                systemd.forget_failures(&[name]);
                let reloaded = systemd.act(RELOAD, name, startup.kubelet.timeout);
                if !startup.units.optional.contains(listed) {
                    reloaded.map_err(|_| systemd.with_log(&format!("the unit {name} could not be reloaded"), name))?;
                    self.units.insert(name.into(), unit.get("SubState") == "running");
                    self.since = Some(Instant::now());
                }
            }
        }
        Ok(())
    }

    /// After the pre hooks. If any `has_run`, it may have prepared a unit, so the dead ones get one more try.
    pub fn confirm_start(&mut self, has_run: bool, timeout: Timeout, systemd: &dyn Systemd) -> Result<()> {
        if has_run {
            let states = self.states(systemd)?;
            let dead = states.iter().filter(|(name, unit)| self.fault(name, unit).is_some() || unit.restarts() > 0);
            let dead = Vec::from_iter(dead.map(|(name, _)| name.as_str()));
            if !dead.is_empty() {
                self.since = None;
            }
            queue("restart", &dead, systemd);
        }
        self.await_start(timeout, systemd)?.map_or(Ok(()), Err)
    }

    /// At the end: each is up, and has stayed so for a moment.
    pub fn confirm(&mut self, timeout: Timeout, systemd: &dyn Systemd) -> Result<()> {
        let Some(since) = self.since else { return Ok(()) };
        if self.units.is_empty() {
            return Ok(());
        }
        std::thread::sleep(SETTLING.saturating_sub(since.elapsed()));
        self.await_start(timeout, systemd)?.map_or(Ok(()), Err)
    }

    /// Waits until all have started. Gives the error of a unit that has died, or has not started in time.
    fn await_start(&mut self, timeout: Timeout, systemd: &dyn Systemd) -> Result<Option<Error>> {
        let mut death = None;
        let mut has_waited = false;
        let waited = poll::until(timeout, || {
            let states = self.states(systemd)?;
            death = states.iter().find_map(|(name, unit)| Some((name.clone(), self.fault(name, unit)?)));
            if death.is_some() {
                return Ok(Ok(()));
            }
            let starting = states.into_iter().find(|(_, unit)| unit.is_pending() && !waits_for_this_run(unit, systemd));
            has_waited |= starting.is_some();
            Ok(starting.map_or(Ok(()), |(name, _)| Err(name)))
        })?;
        if has_waited || self.since.is_none() {
            self.since = Some(Instant::now());
        }
        let failure = death.or(waited.err().map(|name| (name, format!("had not started within {timeout}"))));
        Ok(failure.map(|(name, why)| systemd.with_log(&format!("the unit {name} {why}"), &name)))
    }

    fn states(&self, systemd: &dyn Systemd) -> Result<Vec<(String, UnitState)>> {
        let states = systemd.show(&Vec::from_iter(self.units.keys().map(String::as_str)))?;
        Ok(self.units.keys().cloned().zip(states).collect())
    }

    /// The end of a sentence about a unit that is not as it should be.
    fn fault(&self, name: &str, unit: &UnitState) -> Option<String> {
        let was_running = self.units.get(name) == Some(&true);
        match unit.get("LoadState") {
            "loaded" if unit.is_restarting() && unit.get("Result") == "success" && !was_running => None,
            // It has not had its turn yet.
            "loaded" if unit.has_failed() && unit.is_pending() => None,
            "loaded" if unit.is_dead() || (unit.restarts() > 0 && was_running) => Some("died".into()),
            "loaded" if unit.is_running() || unit.was_held_back() || unit.get("Type") == "oneshot" => None,
            "loaded" => was_running.then(|| "has stopped".into()),
            state => Some(format!("is {state}, as systemd says")),
        }
    }
}

/// What goes wrong shows in each unit's state.
fn queue(verb: &str, names: &[&str], systemd: &dyn Systemd) {
    systemd.forget_failures(names);
    let _ = systemd.queue(verb, names);
}

/// Where one of cloud-init's scripts has called the agent, a unit that is ordered after them cannot begin.
fn waits_for_this_run(unit: &UnitState, systemd: &dyn Systemd) -> bool {
    let is_booting = || systemd.show_one("cloud-final.service").is_ok_and(|scripts| scripts.is_pending());
    unit.get("ActiveState") == "inactive" && is_booting()
}
