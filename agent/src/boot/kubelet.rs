//! The kubelet step: starts containerd and kubelet, and waits for the level that was asked for.

use std::time::{Duration, Instant};

use super::Boot;
use super::poll::{self, Check, Every};
use super::registration::Registration;
use super::state::State;
use crate::error::{Error, Result};
use crate::host::systemd::{self, UnitState};
use crate::net::Probe;
use crate::report::Step;
use crate::spec::{Readiness, Timeout};

pub(super) const UNIT: &str = "kubelet.service";
pub(super) const RUNTIME_UNIT: &str = "containerd.service";
/// kubelet answers its health check, and registers, before it has finished starting, and can still die of its settings.
const SETTLING: Duration = Duration::from_secs(1);
const QUOTED_LINES: usize = 15;

/// A kubelet that the agent is answerable for.
pub(super) struct Started {
    restarts: u32,
}

impl Boot {
    pub(super) fn start_kubelet(&mut self, state: &mut State) -> Result<Option<Started>> {
        if !self.root.is_live() {
            self.release_kubelet()?;
            self.progress.skip(Step::Kubelet, "no service is touched in a folder");
            return Ok(None);
        }
        self.progress.begin(Step::Kubelet);
        let mut units = systemd::show(&[UNIT, RUNTIME_UNIT])?.into_iter();
        let (kubelet, runtime) = (units.next().unwrap_or_default(), units.next().unwrap_or_default());
        let image_wants_it = kubelet.get("UnitFileState").starts_with("enabled") || kubelet.was_held_back();
        if !self.startup.kubelet.start.unwrap_or(image_wants_it) {
            self.release_kubelet()?;
            self.start_late_units(state, false)?;
            self.progress.skip(Step::Kubelet, "nothing asks for kubelet to be started");
            return Ok(None);
        }
        let began = Instant::now();
        let started = self.launch(&kubelet, &runtime)?;
        self.start_late_units(state, true)?;
        let reached = self.await_level(&started, began)?;
        self.progress.end(reached);
        Ok(Some(started))
    }

    /// A boot has not succeeded if kubelet died while the post hooks ran.
    pub(super) fn confirm_kubelet(&mut self, started: &Started) -> Result<()> {
        if self.startup.hooks.post.entries().is_empty() {
            return Ok(());
        }
        started.check_alive().inspect_err(|_| self.progress.blame(Step::Kubelet))
    }

    fn launch(&mut self, kubelet: &UnitState, runtime: &UnitState) -> Result<Started> {
        let timeout = self.startup.kubelet.timeout;
        let is_stale = self.session.has_new_config;
        if kubelet.is_active() && !is_stale {
            self.release_kubelet()?;
            return Ok(Started { restarts: restarts(kubelet) });
        }
        // A script or a hook may have changed a unit.
        if [kubelet, runtime].iter().any(|unit| unit.get("NeedDaemonReload") == "yes") || !kubelet.exists() {
            systemd::reload()?;
        }
        // A start that was queued before the new units existed would not pull them in.
        if kubelet.is_active() || kubelet.is_pending() {
            systemd::act("stop", UNIT, timeout)?;
        }
        if kubelet.get("ActiveState") == "failed" || restarts(kubelet) > 0 {
            systemd::act("reset-failed", UNIT, timeout)?;
        }
        self.before_containerd()?;
        let is_configured =
            self.startup.membership.is_some() || !crate::net::proxy_environment(&self.startup.network).is_empty();
        if runtime.get("LoadState") == "loaded" && is_configured && (is_stale || !runtime.is_active()) {
            self.progress.say("starting containerd");
            systemd::act("restart", RUNTIME_UNIT, timeout)
                .map_err(|error| with_log(&error.to_string(), RUNTIME_UNIT))?;
        }
        self.after_containerd()?;
        self.release_kubelet()?;
        self.progress.say("starting kubelet");
        systemd::act("start", UNIT, timeout).map_err(explain_start_failure)?;
        self.session.has_new_config = false;
        self.session.save(&self.store)?;
        Ok(Started { restarts: 0 })
    }

    fn await_level(&mut self, started: &Started, began: Instant) -> Result<String> {
        let orders = self.startup.kubelet.clone();
        let goal = format!("{:?}", orders.ready).to_lowercase();
        self.progress.say(&format!("waiting until kubelet is {goal}"));
        let health = Probe::new(None, None, &self.startup.network)?;
        let mut registration = match &self.startup.membership {
            Some(cluster) if orders.ready > Readiness::Healthy => Some(Registration::new(self, cluster)?),
            _ => None,
        };
        let mut ask_systemd = Every::new(Duration::from_millis(250));
        let mut healthy_since = None;
        let remaining = Timeout(orders.timeout.0.saturating_sub(began.elapsed()));
        let reached = poll::until(remaining, || {
            if ask_systemd.is_due() {
                started.check_alive()?;
            }
            if let Err(why) = orders.health_url.as_ref().map_or(Ok(()), |url| is_healthy(&health, url)) {
                return Ok(Err(why));
            }
            healthy_since.get_or_insert_with(Instant::now);
            registration.as_mut().map_or(Ok(Ok(())), |registration| registration.check(orders.ready))
        })?;
        if let (Ok(()), Some(since), true) = (&reached, healthy_since, orders.ready < Readiness::Ready) {
            std::thread::sleep(SETTLING.saturating_sub(since.elapsed()));
        }
        started.check_alive()?;
        reached.map_err(|why| with_log(&format!("kubelet was not {goal} within {}: {why}", orders.timeout), UNIT))?;
        Ok(goal)
    }
}

impl Started {
    fn check_alive(&self) -> Result<()> {
        let unit = systemd::show_one(UNIT)?;
        let has_died = restarts(&unit) > self.restarts || unit.get("SubState").starts_with("auto-restart");
        match unit.get("ActiveState") {
            "inactive" if unit.was_held_back() => Err(Error::failed(
                "systemd did not start kubelet, because a condition of its unit is not met; see `systemctl status kubelet`",
            )),
            "active" | "activating" | "reloading" | "deactivating" if !has_died => Ok(()),
            _ => Err(with_log("kubelet died after it was started", UNIT)),
        }
    }
}

fn restarts(unit: &UnitState) -> u32 {
    unit.get("NRestarts").parse().unwrap_or(0)
}

fn is_healthy(probe: &Probe, url: &str) -> Check {
    match probe.get(url, None) {
        Ok((200, _)) => Ok(()),
        Ok((status, _)) => Err(format!("its health check at {url} answers with status {status}")),
        Err(why) => Err(format!("its health check at {url} does not answer ({why})")),
    }
}

/// systemctl says only that a dependency failed, and not which.
fn explain_start_failure(error: Error) -> Error {
    let kubelet = systemd::show_one(UNIT).unwrap_or_default();
    if !kubelet.exists() {
        return Error::failed(
            "there is no kubelet.service to start; bake one into the image, or deliver it in `units`",
        );
    }
    let needed: Vec<&str> =
        ["Requires", "BindsTo"].iter().flat_map(|key| kubelet.get(key).split_whitespace()).collect();
    let states = if needed.is_empty() { Vec::new() } else { systemd::show(&needed).unwrap_or_default() };
    match states.iter().find(|unit| unit.get("ActiveState") == "failed" || unit.is_pending()) {
        Some(unit) => {
            let (name, state) = (unit.get("Id"), unit.get("ActiveState"));
            with_log(&format!("kubelet could not start, because it requires {name}, which is {state}"), name)
        }
        None => with_log(&format!("kubelet could not start: {error}"), UNIT),
    }
}

fn with_log(what: &str, unit: &str) -> Error {
    // Given a flag that it does not know, kubelet may bury that under its whole usage text.
    let log = systemd::last_lines(unit, 400);
    let lines: Vec<&str> =
        log.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with("--")).collect();
    let last = lines.iter().skip(lines.len().saturating_sub(QUOTED_LINES));
    let quoted: String = last.map(|line| format!("\n  {}", line.chars().take(600).collect::<String>())).collect();
    Error::failed(format!("{}. The last lines of `journalctl -u {unit}`:{quoted}", what.trim_end_matches('.')))
}
