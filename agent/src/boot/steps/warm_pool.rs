//! The pool step: a prepared node keeps kubelet down until Auto Scaling takes it into service.

use std::time::Duration;

use super::run::Run;
use super::{cloud_init, images, poll, verdict};
use crate::base::error::Result;
use crate::boot::report::Step;
use crate::boot::report::journal::id;
use crate::boot::report::reporters::Event;
use crate::boot::state::{State, StoredStartup, Verdict, once};
use crate::config::spec::{Located, Reporter, ReporterType, Timeout};
use crate::host::console;

const PAUSE: Duration = Duration::from_millis(500);
/// How long an instance that is known to be in a group may go without a target.
const TARGET_WAIT: Timeout = Timeout(Duration::from_secs(3));
const WAITING: &str = "prepared; kubelet is held until the instance leaves the warm pool";

/// `None` once the boot is to go on in this process.
pub fn wait(run: &mut Run) -> Result<Option<Verdict>> {
    run.progress.blame(Step::Cluster);
    if is_warm(run)? {
        let Run { coordinator, progress, records, .. } = run;
        coordinator.hold_kubelet()?;
        records.record(once::WARM)?;
        progress.publish();
        progress.add(Step::Pool);
        progress.begin(Step::Pool);
        images::finish_for_pool(run);
        let Run { machine, coordinator, progress, records, .. } = run;
        progress.say(WAITING);
        tracing::info!(message_id = id::BOOT_WARM, "{WAITING}");
        console::print(&machine.root, WAITING);

        (records.session.is_warm, records.session.verdict) = (true, Some(Verdict::success(WAITING)));
        records.save_session()?;
        coordinator.stand_aside();
        if coordinator.hand_over_to_unit()? {
            return Ok(Some(Verdict::success(WAITING)));
        }
        await_service(run);
        if let Some(verdict) = take_over(run)? {
            return Ok(Some(verdict));
        }
        run.progress.end("left the warm pool");
    }
    if run.records.state.done.remove(once::WARM) {
        run.records.save_state()?;
    }
    Ok(None)
}

fn is_warm(Run { machine, records, startup, .. }: &Run) -> Result<bool> {
    let has_hook = startup.report.iter().any(|reporter| reporter.r#type == ReporterType::LifecycleHook);
    // In a folder there is no kubelet to hold, so only a lifecycle hook makes the pool matter.
    let matters = (machine.has_services() || has_hook) && machine.aws.given_facts().is_none();
    let Some(instance) = machine.instance.id.as_ref().filter(|_| matters) else { return Ok(false) };
    let mut target = machine.aws.target_lifecycle_state()?;
    let has_group = || Result::<_>::Ok(startup.report.iter().any(acts_on_a_group) || machine.aws.has_group_tag()?);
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
fn await_service(Run { machine, progress, startup, .. }: &mut Run) {
    let mut has_reported = false;
    loop {
        match machine.aws.target_lifecycle_state() {
            Ok(Some(target)) if matches!(target.as_str(), "InService" | "Standby" | "Detached") => return,
            Ok(_) => {}
            Err(error) => tracing::warn!("{error}"),
        }
        // Completing the hook gets the instance stopped, and cloud-init does not run a script twice.
        if !has_reported && cloud_init::has_finished(&machine.root) {
            verdict::send(Event::Warm, &startup.report, &machine.aws, progress);
            has_reported = true;
        }
        std::thread::sleep(PAUSE);
    }
}

/// Takes the work up again as it now stands, or gives the verdict of a run that has finished it meanwhile.
fn take_over(Run { machine, coordinator, records, startup, .. }: &mut Run) -> Result<Option<Verdict>> {
    coordinator.lock(&mut records.session)?;
    let Some(now) = State::read(&machine.root)?.filter(|_| records.session.is_warm) else {
        let ended = Verdict::success("another run, or `nodeboot clean`, has ended the wait in the warm pool");
        return Ok(Some(records.session.verdict.take().unwrap_or(ended)));
    };
    if let StoredStartup::Plain(stored) = &now.startup {
        *startup = *stored.clone();
    }
    records.state = now;
    (records.session.is_warm, records.session.verdict) = (false, None);
    records.save_session().map(|()| None)
}
