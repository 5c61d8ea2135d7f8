//! The pool step: a prepared node keeps kubelet down until Auto Scaling takes it into service.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use super::images;
use super::pulls::Pulls;
use crate::base::error::Result;
use crate::boot::entry::cloud_init;
use crate::boot::entry::coordinator::{Coordinator, Waited};
use crate::boot::machine::Machine;
use crate::boot::report::journal::id;
use crate::boot::report::progress::Progress;
use crate::boot::report::reporters::{self, Event, Notice};
use crate::boot::report::{LastBoot, Step, bulletin};
use crate::boot::state::{Phase, Records, Session, Verdict, once};
use crate::config::spec::{Located, Reporter, ReporterType, Timeout};
use crate::desired::model::Startup;
use crate::host::process::{self, Exit};
use crate::host::{console, poll};

const PAUSE: Duration = Duration::from_millis(500);
/// For the `apply` on leaving the pool.
const APPLY_TIMEOUT: Timeout = Timeout(Duration::from_secs(10));
/// How long an instance that is known to be in a group may go without a target.
const TARGET_WAIT: Timeout = Timeout(Duration::from_secs(3));

pub fn wait(
    startup: &Startup,
    pulls: &mut Pulls,
    machine: &Machine,
    coordinator: &mut Coordinator,
    records: &mut Records,
    progress: &mut Progress,
) -> Result<Waited> {
    progress.blame(Step::Cluster);
    if is_warm(startup, machine, records)? {
        progress.publish();
        progress.add(Step::Pool);
        progress.begin(Step::Pool);
        images::finish_for_pool(pulls, machine, progress);
        enter(coordinator, records)?;
        progress.say(Verdict::WARM);
        tracing::info!(message_id = id::BOOT_WARM, "{}", Verdict::WARM);
        console::print(&machine.root, Verdict::WARM);
        coordinator.release_locks();
        if coordinator.hand_over_to_unit()? {
            return Ok(Waited::Elsewhere(Verdict::success(Verdict::WARM)));
        }
        await_service(startup, machine, progress);
    } else if records.is_done(once::WARM) {
        // It was stopped in the pool, and this boot is the one in which it leaves.
        progress.add(Step::Pool);
        progress.begin(Step::Pool);
        enter(coordinator, records)?;
        coordinator.unlock();
    } else {
        return Ok(Waited::Not);
    }
    if Session::read(&machine.root).phase == Phase::Warm {
        apply_latest_changes(machine, progress);
    }
    let waited = coordinator.take_over(Phase::Warm, records)?;
    if matches!(waited, Waited::Here) {
        progress.end("left the warm pool");
    }
    Ok(waited)
}

/// Once any change that was cut short has been taken back.
pub fn leave(records: &mut Records) -> Result<()> {
    if records.state.done.remove(once::WARM) { records.save_state() } else { Ok(()) }
}

pub fn enter(coordinator: &Coordinator, records: &mut Records) -> Result<()> {
    coordinator.hold_kubelet()?;
    records.record(once::WARM)?;
    records.session.phase = Phase::Warm;
    records.save_session()
}

pub fn is_warm(startup: &Startup, machine: &Machine, records: &Records) -> Result<bool> {
    let reporters = machine.reporters(&startup.report);
    let has_hook = reporters.iter().any(|reporter| reporter.r#type == ReporterType::LifecycleHook);
    // In a folder there is no kubelet to hold, so only a lifecycle hook makes the pool matter.
    let matters = (machine.has_services() || has_hook) && machine.aws.given_facts().is_none();
    if !matters {
        return Ok(false);
    }
    let Some(instance) = &machine.instance.id else { return Ok(false) };
    let mut target = machine.aws.target_lifecycle_state()?;
    let has_group = || Result::<_>::Ok(reporters.iter().any(acts_on_a_group) || machine.aws.has_group_tag()?);
    if target.is_none() && !records.is_done(once::WARM) && has_group()? {
        let ask = || {
            target = machine.aws.target_lifecycle_state()?;
            Ok(if target.is_some() { Ok(()) } else { Err(String::new()) })
        };
        poll::until(TARGET_WAIT, ask).map(drop)?;
    }
    Ok(match target {
        Some(target) => target.starts_with("Warmed:"),
        // No target is what an instance outside any group sees, but also one whose target is not yet set.
        None if records.is_done(once::WARM) => true,
        None if has_hook => {
            let state = machine.aws.within(Duration::from_secs(20)).lifecycle_state(instance);
            state.is_ok_and(|state| state.is_some_and(|state| state.starts_with("Warmed:")))
        }
        None => false,
    })
}

fn acts_on_a_group(reporter: &Located<Reporter>) -> bool {
    matches!(reporter.r#type, ReporterType::LifecycleHook | ReporterType::InstanceHealth)
}

/// The one wait with no deadline: the group decides how long an instance stays in its pool.
fn await_service(startup: &Startup, machine: &Machine, progress: &mut Progress) {
    let mut has_reported = false;
    loop {
        match machine.aws.target_lifecycle_state() {
            Ok(Some(target)) if matches!(target.as_str(), "InService" | "Standby" | "Detached") => return,
            Ok(_) => {}
            Err(error) => tracing::warn!("{error}"),
        }
        // Completing the hook gets the instance stopped, and cloud-init does not run a script twice.
        if !has_reported && cloud_init::has_finished(machine) {
            progress.refresh();
            let notice = Notice { event: Event::Warm, document: serde_json::json!(progress.status), log: None };
            bulletin::stop();
            reporters::report(machine.reporters(&startup.report), &notice, &machine.aws);
            has_reported = true;
        }
        std::thread::sleep(PAUSE);
    }
}

/// A node may have waited for months. `apply` is a process of its own, so that it can be stopped at any point.
fn apply_latest_changes(machine: &Machine, progress: &mut Progress) {
    progress.say("looking for changes");
    let mut apply = Command::new("/proc/self/exe");
    apply.arg0("nodeboot").args(["apply", "--leaving-pool"]).env_remove("NOTIFY_SOCKET");
    if !machine.root.is_live() {
        apply.arg("--root").arg(machine.root.path());
        if machine.skips(Step::Pre).is_none() {
            apply.arg("--with-hooks");
        }
    }
    let why = match process::ask(apply, &[], APPLY_TIMEOUT) {
        Ok(reply) if reply.exit.is_success() => return,
        Ok(reply) => {
            let recorded_error =
                LastBoot::as_written(&machine.root).ok().flatten().and_then(|boot| boot.status.last_apply?.error);
            match recorded_error {
                Some(error) if !matches!(reply.exit, Exit::TimedOut(_)) => error,
                _ => format!("it {}", reply.failure()),
            }
        }
        Err(error) => error.to_string(),
    };
    let advice = "the node has joined as it was prepared, so run `nodeboot apply`";
    progress.degrade("the warm pool", format!("the `apply` on leaving it failed, and {advice}. Its error: {why}"));
}
