//! The units that the boot fails without.

use std::time::Duration;

use crate::base::error::Result;
use crate::desired::model::Startup;
use crate::host::poll;
use crate::host::systemd::{Systemd, UnitState};

/// A program that dies of its settings counts as started until it does.
pub const SETTLING: Duration = Duration::from_secs(1);

/// Fails if one has died, even if systemd is about to start it again.
pub fn check_alive(names: &[String], systemd: &dyn Systemd) -> Result<()> {
    states_if_alive(names, systemd).map(drop)
}

/// Until none of `names` is still starting.
pub fn await_start(names: &[String], startup: &Startup, systemd: &dyn Systemd) -> Result<()> {
    let timeout = startup.kubelet.timeout;
    let waited = poll::until(timeout, || {
        let starting = names.iter().zip(states_if_alive(names, systemd)?).find(|(_, unit)| unit.is_pending());
        Ok(starting.map_or(Ok(()), |(name, _)| Err(name.clone())))
    })?;
    waited
        .map_err(|name| systemd.with_log(&format!("the required unit {name} had not started within {timeout}"), &name))
}

/// At the end: each is up, and stays so for a moment.
pub fn confirm(startup: &Startup, systemd: &dyn Systemd) -> Result<()> {
    let names = &startup.units.required;
    if names.is_empty() {
        return Ok(());
    }
    await_start(names, startup, systemd)?;
    let before = states_if_alive(names, systemd)?;
    std::thread::sleep(SETTLING);
    for ((name, before), now) in names.iter().zip(before).zip(states_if_alive(names, systemd)?) {
        let why = match now.get("LoadState") {
            "loaded" if now.restarts() != before.restarts() => "died".into(),
            "loaded" if matches!(now.get("ActiveState"), "active" | "reloading") => continue,
            "loaded" if now.was_held_back() => "was not started, because a condition of its own is not met".into(),
            "loaded" => "is not running; if it is meant to end, give it RemainAfterExit=yes".into(),
            state => format!("is {state}, as systemd says"),
        };
        return Err(systemd.with_log(&format!("the required unit {name} {why}"), name));
    }
    Ok(())
}

fn states_if_alive(names: &[String], systemd: &dyn Systemd) -> Result<Vec<UnitState>> {
    let units = systemd.show(&Vec::from_iter(names.iter().map(String::as_str)))?;
    match names.iter().zip(&units).find(|(_, unit)| unit.is_dead()) {
        Some((name, _)) => Err(systemd.with_log(&format!("the required unit {name} died"), name)),
        None => Ok(units),
    }
}
