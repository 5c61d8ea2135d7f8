//! The kubelet step: starts containerd and kubelet, and waits for the level that was asked for.

mod watch;

use std::time::{Duration, Instant};

pub use watch::Started;

use self::watch::explain_start_failure;
use super::daemons::{self, Daemons, with_runtime_log};
use super::pulls::Pulls;
use super::{hooks, tasks, units};
use crate::base::error::Result;
use crate::boot::entry::coordinator::Coordinator;
use crate::boot::machine::Machine;
use crate::boot::reach::NodeApi;
use crate::boot::report::Step;
use crate::boot::report::progress::Progress;
use crate::boot::state::{Records, Session, once};
use crate::config::spec::{Readiness, Timeout};
use crate::desired::kube::{KUBELET_UNIT as UNIT, RUNTIME_UNIT};
use crate::desired::model::{Command, KubeletOrders, Startup};
use crate::desired::task::{Stage, Task};
use crate::host::systemd::{Systemd, UnitState};

/// kubelet answers its health check, and registers, before it has finished starting, and can still die of its settings.
const SETTLING: Duration = Duration::from_secs(1);
/// After a restart the Node is still Ready from before, and so proves nothing.
const SETTLING_AGAIN: Duration = Duration::from_secs(5);

/// In a boot. `None` if kubelet is not the agent's to start.
pub fn start(
    pulls: &Pulls,
    startup: &Startup,
    machine: &Machine,
    coordinator: &Coordinator,
    records: &mut Records,
    progress: &mut Progress,
) -> Result<Option<Started>> {
    if let Some(why) = machine.skips(Step::Kubelet) {
        progress.skip(Step::Kubelet, why);
        records.session.stale_units.clear();
        coordinator.release_kubelet()?;
        return Ok(None);
    }
    progress.begin(Step::Kubelet);
    let since = Instant::now();
    let daemons = Daemons::now(machine.systemd)?;
    let Daemons { kubelet, .. } = &daemons;
    let image_wants_it = kubelet.is_enabled() || kubelet.was_held_back();
    if !startup.kubelet.start.unwrap_or(image_wants_it) {
        coordinator.release_kubelet()?;
        units::start_late(&startup.units, false, machine, records, progress)?;
        records.session.stale_units.clear();
        progress.skip(Step::Kubelet, "nothing asks for kubelet to be started");
        return Ok(None);
    }
    let mut started = Started { restarts: kubelet.restarts(), since };
    let is_stale = daemons::UNITS.iter().any(|unit| records.session.is_stale(unit));
    if is_stale || !kubelet.is_active() || due_command(startup, records).is_some() {
        prepare_runtime(&daemons, pulls, startup, machine, records, progress)?;
        coordinator.release_kubelet()?;
        progress.say("starting kubelet");
        started = start_afresh(kubelet, since, startup, machine, records)?;
        records.session.stale_units.clear();
        records.save_session()?;
    }
    coordinator.release_kubelet()?;
    units::start_late(&startup.units, true, machine, records, progress)?;
    let settling = if startup.kubelet.ready < Readiness::Ready { SETTLING } else { Duration::ZERO };
    await_level(&started, startup, machine, progress, settling)?;
    if startup.membership.is_some() {
        records.record(once::JOINED)?;
    }
    Ok(Some(started))
}

/// Leaves kubelet stopped, and containerd running with its files.
fn prepare_runtime(
    Daemons { kubelet, runtime }: &Daemons,
    pulls: &Pulls,
    startup: &Startup,
    machine: &Machine,
    records: &Records,
    progress: &mut Progress,
) -> Result<()> {
    let timeout = startup.kubelet.timeout;
    // A script or a hook may have changed a unit.
    if kubelet.needs_reload() || runtime.needs_reload() || !kubelet.exists() {
        machine.systemd.reload()?;
    }
    // A start that was queued before the new units existed would not pull them in.
    if kubelet.is_active() || kubelet.is_pending() {
        machine.systemd.act("stop", UNIT, timeout)?;
    }
    if !pulls.has_prepared_runtime() {
        tasks::run(Stage::BeforeContainerd, &startup.tasks, startup, machine, progress)?;
        let joins = startup.membership.is_some() || due_command(startup, records).is_some();
        let is_configured = joins || !startup.network.environment().is_empty();
        if is_configured && runtime.is_loaded() && (records.session.is_stale(RUNTIME_UNIT) || !runtime.is_active()) {
            progress.say("starting containerd");
            machine
                .systemd
                .act("restart", RUNTIME_UNIT, timeout)
                .map_err(|error| with_runtime_log(&error, machine.systemd))?;
        }
    }
    tasks::run(Stage::AfterContainerd, &startup.tasks, startup, machine, progress)
}

/// kubelet's timeout counts from `since`, the start of the step. With `kubelet.run`, it counts from kubelet's start.
fn start_afresh(
    kubelet: &UnitState,
    since: Instant,
    startup: &Startup,
    machine: &Machine,
    records: &mut Records,
) -> Result<Started> {
    let start = |kubelet| launch("start", kubelet, startup.kubelet.timeout, machine.systemd);
    let as_it_is = |kubelet: &UnitState| Ok(Started { restarts: kubelet.restarts(), since: Instant::now() });
    let Some(command) = due_command(startup, records) else {
        return match startup.kubelet.run {
            None => Ok(Started { since, ..start(kubelet)? }),
            Some(_) if kubelet.exists() => start(kubelet),
            Some(_) => as_it_is(kubelet),
        };
    };
    records.expect_edits()?;
    hooks::run_command(command, "kubelet.run", &startup.variables(), machine)?;
    records.record_for_good(once::KUBELET_RUN)?;
    // The command may have made the unit, and started it.
    let kubelet = machine.systemd.show_one(UNIT)?;
    if kubelet.exists() && !kubelet.is_active() { start(&kubelet) } else { as_it_is(&kubelet) }
}

/// `kubelet.run`, until it has succeeded.
pub fn due_command<'a>(startup: &'a Startup, records: &Records) -> Option<&'a Command> {
    if records.is_done(once::KUBELET_RUN) { None } else { startup.kubelet.run.as_ref() }
}

/// On a running node: containerd only if its own files have changed, between the `tasks` that are due.
pub fn restart_runtime(
    tasks: &[Task],
    startup: &Startup,
    pulls: &mut Pulls,
    machine: &Machine,
    session: &mut Session,
    progress: &mut Progress,
) -> Result<()> {
    if machine.skips(Step::Kubelet).is_some() {
        return Ok(());
    }
    let systemd = machine.systemd;
    let is_stale = session.stale_units.remove(RUNTIME_UNIT);
    if is_stale || !tasks.is_empty() {
        progress.begin(Step::Kubelet);
    }
    tasks::run(Stage::BeforeContainerd, tasks, startup, machine, progress)?;
    if is_stale {
        let Daemons { kubelet, runtime } = Daemons::now(systemd)?;
        if runtime.exists() && runtime.get("ActiveState") != "inactive" {
            systemd.forget_failures(&[RUNTIME_UNIT]);
            let restarted = systemd.act_alone("restart", RUNTIME_UNIT, startup.kubelet.timeout);
            restarted.map_err(|error| with_runtime_log(&error, systemd))?;
            pulls.kubelet_restarts = kubelet.is_active().then(|| kubelet.restarts());
        }
    }
    if !startup.images.is_empty() {
        pulls.accept_runtime();
    }
    tasks::run(Stage::AfterContainerd, tasks, startup, machine, progress)
}

/// On a running node: kubelet only if its own files have changed. `None` if neither it nor containerd was restarted.
pub fn restart(
    pulls: &Pulls,
    startup: &Startup,
    machine: &Machine,
    session: &mut Session,
    progress: &mut Progress,
) -> Result<Option<Started>> {
    if let Some(why) = machine.skips(Step::Kubelet) {
        progress.skip(Step::Kubelet, why);
        return Ok(None);
    }
    let systemd = machine.systemd;
    let orders = &startup.kubelet;
    // It has to outlive a restart of containerd too.
    let mut started = pulls.kubelet_restarts.map(|restarts| Started { restarts, since: Instant::now() });
    if session.stale_units.remove(UNIT) {
        progress.begin(Step::Kubelet);
        let kubelet = systemd.show_one(UNIT)?;
        if kubelet.exists() && orders.start.unwrap_or(kubelet.is_active()) {
            started = Some(launch("restart", &kubelet, orders.timeout, systemd)?);
        }
    }
    match &started {
        Some(started) => {
            progress.begin(Step::Kubelet);
            await_level(started, startup, machine, progress, SETTLING_AGAIN)?;
        }
        None => progress.skip(Step::Kubelet, "kubelet was not restarted"),
    }
    Ok(started)
}

/// Of a kubelet that has just been restarted with its earlier files. The API server is not asked, since it may be
/// what went wrong.
pub fn await_health(orders: &KubeletOrders, systemd: &dyn Systemd) -> Result<()> {
    let orders = KubeletOrders { ready: Readiness::Healthy, ..orders.clone() };
    Started { restarts: 0, since: Instant::now() }.await_level(&orders, &[], None, SETTLING, systemd)
}

/// A kubelet that is at its level as a change begins must be there at its end too, even if only others were restarted.
pub fn is_at_level(startup: &Startup, machine: &Machine) -> bool {
    let Some(unit) = machine.systemd.show_one(UNIT).ok().filter(UnitState::is_active) else { return false };
    let started = Started { restarts: unit.restarts(), since: Instant::now() };
    let at_once = KubeletOrders { timeout: Timeout(Duration::ZERO), ..startup.kubelet.clone() };
    api(startup, machine)
        .and_then(|api| started.await_level(&at_once, &[], api, Duration::ZERO, machine.systemd))
        .is_ok()
}

/// At the end of a change. kubelet may have been restarted meanwhile, along with a unit that it requires.
pub fn confirm_level(startup: &Startup, machine: &Machine, progress: &mut Progress) -> Result<()> {
    let started = Started { restarts: machine.systemd.show_one(UNIT)?.restarts(), since: Instant::now() };
    let reached = started.await_level(&startup.kubelet, &[], api(startup, machine)?, Duration::ZERO, machine.systemd);
    reached.inspect_err(|_| progress.blame(Step::Kubelet))
}

/// A boot has not succeeded if kubelet died while the post hooks ran.
pub fn confirm(started: Option<&Started>, startup: &Startup, machine: &Machine, progress: &mut Progress) -> Result<()> {
    match started {
        Some(started) if !startup.post.is_empty() => {
            started.check_alive(machine.systemd).inspect_err(|_| progress.blame(Step::Kubelet))
        }
        _ => Ok(()),
    }
}

fn launch(verb: &str, kubelet: &UnitState, timeout: Timeout, systemd: &dyn Systemd) -> Result<Started> {
    if kubelet.has_failed() || kubelet.restarts() > 0 {
        systemd.forget_failures(&[UNIT]);
    }
    systemd.act(verb, UNIT, timeout).map_err(|error| explain_start_failure(&error, systemd))?;
    Ok(Started { restarts: 0, since: Instant::now() })
}

fn await_level(
    started: &Started,
    startup: &Startup,
    machine: &Machine,
    progress: &mut Progress,
    settling: Duration,
) -> Result<()> {
    let orders = &startup.kubelet;
    progress.say(&format!("waiting until kubelet is {}", orders.ready));
    started.await_level(orders, &startup.units.required, api(startup, machine)?, settling, machine.systemd)?;
    progress.end(orders.ready.to_string());
    Ok(())
}

/// `None` if the level takes no API server.
fn api<'a>(startup: &'a Startup, machine: &'a Machine) -> Result<Option<NodeApi<'a>>> {
    let Some(cluster) = &startup.membership else { return Ok(None) };
    if startup.kubelet.ready <= Readiness::Healthy {
        return Ok(None);
    }
    NodeApi::new(cluster, &startup.network, &machine.root, &machine.aws).map(Some)
}
