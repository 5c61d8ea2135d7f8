//! The kubelet step: starts containerd and kubelet, and waits for the level that was asked for.

mod watch;

use std::time::{Duration, Instant};

pub use watch::Started;

use self::watch::explain_start_failure;
use super::coordinator::Coordinator;
use super::daemons::{self, Daemons, with_runtime_log};
use super::machine::Machine;
use super::progress::Progress;
use super::pulls::Pulls;
use super::records::Records;
use super::registration::Registration;
use super::{hooks, tasks, units};
use crate::base::error::Result;
use crate::boot::report::Step;
use crate::boot::state::{Session, once};
use crate::config::spec::{Readiness, Timeout};
use crate::desired::kube::{KUBELET_UNIT as UNIT, RUNTIME_UNIT};
use crate::desired::model::{Command, KubeletOrders, Startup};
use crate::desired::task::Stage;
use crate::host::systemd::{self, UnitState};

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
        return coordinator.release_kubelet().map(|()| None);
    }
    progress.begin(Step::Kubelet);
    let (since, daemons) = (Instant::now(), Daemons::now()?);
    let Daemons { kubelet, .. } = &daemons;
    let image_wants_it = kubelet.get("UnitFileState").starts_with("enabled") || kubelet.was_held_back();
    if !startup.kubelet.start.unwrap_or(image_wants_it) {
        coordinator.release_kubelet()?;
        units::start_late(&startup.units, false, records, progress)?;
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
        records.session.has_new_config = false;
        records.session.stale_units.clear();
        records.save_session()?;
    }
    coordinator.release_kubelet()?;
    units::start_late(&startup.units, true, records, progress)?;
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
        systemd::reload()?;
    }
    // A start that was queued before the new units existed would not pull them in.
    if kubelet.is_active() || kubelet.is_pending() {
        systemd::act("stop", UNIT, timeout)?;
    }
    if !pulls.has_prepared_runtime() {
        tasks::run(Stage::BeforeContainerd, startup, machine, progress)?;
        let joins = startup.membership.is_some() || due_command(startup, records).is_some();
        let is_configured = joins || !startup.network.environment().is_empty();
        if is_configured && runtime.is_loaded() && (records.session.is_stale(RUNTIME_UNIT) || !runtime.is_active()) {
            progress.say("starting containerd");
            systemd::act("restart", RUNTIME_UNIT, timeout).map_err(with_runtime_log)?;
        }
    }
    tasks::run(Stage::AfterContainerd, startup, machine, progress)
}

/// The step's time runs `since` it began, but that of `kubelet.run` is its own.
fn start_afresh(
    kubelet: &UnitState,
    since: Instant,
    startup: &Startup,
    machine: &Machine,
    records: &mut Records,
) -> Result<Started> {
    let start = |kubelet| launch("start", kubelet, startup.kubelet.timeout);
    let as_it_is = |kubelet: &UnitState| Ok(Started { restarts: kubelet.restarts(), since: Instant::now() });
    let Some(command) = due_command(startup, records) else {
        return match startup.kubelet.run {
            None => Ok(Started { since, ..start(kubelet)? }),
            Some(_) if kubelet.exists() => start(kubelet),
            Some(_) => as_it_is(kubelet),
        };
    };
    records.expect_edits();
    hooks::run_command(command, "kubelet.run", &[], startup, machine)?;
    records.record(once::KUBELET_RUN)?;
    // The command may have made the unit, and started it.
    let kubelet = systemd::show_one(UNIT)?;
    if kubelet.exists() && !kubelet.is_active() { start(&kubelet) } else { as_it_is(&kubelet) }
}

/// `kubelet.run`, until it has succeeded.
pub fn due_command<'a>(startup: &'a Startup, records: &Records) -> Option<&'a Command> {
    startup.kubelet.run.as_ref().filter(|_| !records.is_done(once::KUBELET_RUN))
}

/// Whether `apply` has to restart kubelet or containerd.
pub fn has_new_files(session: &Session) -> bool {
    daemons::UNITS.iter().any(|unit| session.stale_units.contains(*unit))
}

/// For `apply`: each of the two only if its own files have changed.
pub fn restart(
    startup: &Startup,
    machine: &Machine,
    records: &mut Records,
    progress: &mut Progress,
) -> Result<Option<Started>> {
    let is_stale = has_new_files(&records.session);
    if let Some(why) =
        machine.skips(Step::Kubelet).or((!is_stale && startup.tasks.is_empty()).then_some("its files are unchanged"))
    {
        progress.skip(Step::Kubelet, why);
        return Ok(None);
    }
    progress.begin(Step::Kubelet);
    tasks::run(Stage::BeforeContainerd, startup, machine, progress)?;
    let started = restart_stale(&startup.kubelet, &mut records.session, || {
        tasks::run(Stage::AfterContainerd, startup, machine, progress)
    })?;
    match &started {
        Some(started) if is_stale => await_level(started, startup, machine, progress, SETTLING_AGAIN)?,
        _ => progress.end("kubelet was not restarted"),
    }
    Ok(started)
}

/// With the files that it had before. The API server is not asked, since it may be what went wrong.
pub fn bring_back(orders: &KubeletOrders, session: &mut Session) -> Result<()> {
    let orders = KubeletOrders { ready: Readiness::Healthy, start: Some(true), ..orders.clone() };
    if !systemd::show_one(UNIT)?.is_active() {
        session.stale_units.insert(UNIT.into());
    }
    restart_stale(&orders, session, || Ok(()))?
        .map_or(Ok(()), |started| started.await_level(&orders, &[], None, SETTLING))
}

/// A boot has not succeeded if kubelet died while the post hooks ran.
pub fn confirm(started: Option<Started>, startup: &Startup, progress: &mut Progress) -> Result<()> {
    let started = started.filter(|_| !startup.post.is_empty());
    started.map_or(Ok(()), |started| started.check_alive()).inspect_err(|_| progress.blame(Step::Kubelet))
}

/// `None` if kubelet is not running, and is not to be.
fn restart_stale(
    orders: &KubeletOrders,
    session: &mut Session,
    between: impl FnOnce() -> Result<()>,
) -> Result<Option<Started>> {
    let Daemons { kubelet, runtime } = Daemons::now()?;
    if session.stale_units.remove(RUNTIME_UNIT) && runtime.exists() && runtime.get("ActiveState") != "inactive" {
        systemd::act("reset-failed", RUNTIME_UNIT, orders.timeout)?;
        systemd::act_alone("restart", RUNTIME_UNIT, orders.timeout).map_err(with_runtime_log)?;
    }
    between()?;
    if session.stale_units.remove(UNIT) && kubelet.exists() && orders.start.unwrap_or(kubelet.is_active()) {
        return launch("restart", &kubelet, orders.timeout).map(Some);
    }
    Ok(kubelet.is_active().then(|| Started { restarts: kubelet.restarts(), since: Instant::now() }))
}

fn launch(verb: &str, kubelet: &UnitState, timeout: Timeout) -> Result<Started> {
    if kubelet.has_failed() || kubelet.restarts() > 0 {
        systemd::act("reset-failed", UNIT, timeout)?;
    }
    systemd::act(verb, UNIT, timeout).map_err(explain_start_failure)?;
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
    let cluster = startup.membership.as_ref().filter(|_| orders.ready > Readiness::Healthy);
    let registration = cluster.map(|cluster| Registration::new(cluster, &startup.network, machine)).transpose()?;
    started.await_level(orders, &startup.units.required, registration, settling)?;
    progress.end(orders.ready.to_string());
    Ok(())
}
