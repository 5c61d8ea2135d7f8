//! The pool step: a prepared node keeps kubelet down until Auto Scaling takes it into service.

use std::time::Duration;

use super::images;
use super::pulls::Pulls;
use crate::base::error::Result;
use crate::boot::entry::cloud_init;
use crate::boot::entry::coordinator::Coordinator;
use crate::boot::machine::Machine;
use crate::boot::report::Step;
use crate::boot::report::journal::id;
use crate::boot::report::progress::Progress;
use crate::boot::report::reporters::{self, Event, Notice};
use crate::boot::state::{Phase, Records, State, Verdict, once};
use crate::config::spec::{Located, Reporter, ReporterType, Timeout};
use crate::desired::model::Startup;
use crate::host::{console, poll};

const PAUSE: Duration = Duration::from_millis(500);
/// How long an instance that is known to be in a group may go without a target.
const TARGET_WAIT: Timeout = Timeout(Duration::from_secs(3));

pub enum Waited {
    NotInAPool,
    /// `records` are as they are now: `apply` may have changed the node meanwhile.
    LeftThePool,
    /// Another process is to go on with the boot, or has done so.
    Elsewhere(Verdict),
}

pub fn wait(
    startup: &Startup,
    pulls: &mut Pulls,
    machine: &Machine,
    coordinator: &mut Coordinator,
    records: &mut Records,
    progress: &mut Progress,
) -> Result<Waited> {
    progress.blame(Step::Cluster);
    let mut waited = Waited::NotInAPool;
    if is_warm(startup, machine, records)? {
        progress.publish();
        progress.add(Step::Pool);
        progress.begin(Step::Pool);
        images::finish_for_pool(pulls, machine, progress);
        enter(coordinator, records)?;
        progress.say(Verdict::WARM);
        tracing::info!(message_id = id::BOOT_WARM, "{}", Verdict::WARM);
        console::print(&machine.root, Verdict::WARM);
        coordinator.stand_aside();
        if coordinator.hand_over_to_unit()? {
            return Ok(Waited::Elsewhere(Verdict::success(Verdict::WARM)));
        }
        await_service(startup, machine, progress);
        if let Some(verdict) = take_over(machine, coordinator, records)? {
            return Ok(Waited::Elsewhere(verdict));
        }
        progress.end("left the warm pool");
        waited = Waited::LeftThePool;
    }
    if records.state.done.remove(once::WARM) {
        records.save_state()?;
    }
    Ok(waited)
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
    let (true, Some(instance)) = (matters, &machine.instance.id) else { return Ok(false) };
    let mut target = machine.aws.target_lifecycle_state()?;
    let has_group = || Result::<_>::Ok(reporters.iter().any(acts_on_a_group) || machine.aws.has_group_tag()?);
    if target.is_none() && !records.is_done(once::WARM) && has_group()? {
        let ask = || {
            target = machine.aws.target_lifecycle_state()?;
            Ok(target.as_ref().map(drop).ok_or_else(String::new))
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
            let notice = Notice { event: Event::Warm, document: serde_json::json!(progress.status) };
            reporters::report(machine.reporters(&startup.report), &notice, &machine.aws);
            has_reported = true;
        }
        std::thread::sleep(PAUSE);
    }
}

/// Takes the work up again as it now stands, or gives the verdict of a run that has finished it meanwhile.
fn take_over(machine: &Machine, coordinator: &mut Coordinator, records: &mut Records) -> Result<Option<Verdict>> {
    coordinator.lock(&mut records.session)?;
    let (Some(now), Phase::Warm) = (State::read(&machine.root)?, &records.session.phase) else {
        let ended = || Verdict::success("another run, or `nodeboot clean`, has ended the wait in the warm pool");
        return Ok(Some(records.session.verdict().unwrap_or_else(ended)));
    };
    records.state = now;
    records.session.phase = Phase::Working;
    records.save_session().map(|()| None)
}
