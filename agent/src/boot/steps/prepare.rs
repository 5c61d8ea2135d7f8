//! The load, fetch and write steps, or as little of them as earlier runs have left to do.

use super::decide::{Asked, Decision, decide};
use super::interruption::Listeners;
use super::request::{Given, Request, record_call};
use super::run::{Ending, Run};
use super::{cloud_init, deliver, resume, write};
use crate::base::error::Result;
use crate::base::paths;
use crate::base::warn::warn_of;
use crate::boot::state::{Base, Session, State};
use crate::write::encoding::encode;

/// `None` if the boot goes on.
pub fn prepare(run: &mut Run, request: &Request, given: &Given, force: bool) -> Result<Option<Ending>> {
    let ending = carry_out(run, request, given, force).inspect_err(|_| {
        let Listeners { reporters, aws, .. } = listeners(run, given).salvage();
        (run.startup.report, run.machine.aws) = (reporters, aws);
    })?;
    if ending.is_none() {
        record_call(run, request, true)?;
    }
    Ok(ending)
}

fn carry_out(run: &mut Run, request: &Request, given: &Given, force: bool) -> Result<Option<Ending>> {
    run.machine.store.make_directory(paths::STATE_DIRECTORY)?;
    let documents = given.documents(request, run)?;
    if documents.follows_ignition {
        run.progress.status.note = Some("Ignition had applied its config, which was left alone".into());
    }
    if documents.awaits_call {
        cloud_init::offer_kubelet_config(run, given)?;
    }
    let (input, instance) = (documents.digest(), &run.machine.instance);
    let mut state = State::read(&run.machine.root).map(|state| state.filter(|state| state.instance_id == instance.id));
    if let Ok(Some(state)) = &mut state
        && input.as_ref() == Some(&state.input)
        && state.relocate(&given.base)
    {
        run.machine.store.put_durably(paths::STATE, &encode(&*state)?)?;
    }
    let asked = Asked {
        input: input.as_deref(),
        is_user_data: given.base == Base::UserData,
        force,
        joins: given.joins,
        waits_in_pool: matches!(request, Request::Unit | Request::UserData),
        is_retry: run.is_retry,
        awaits_call: documents.awaits_call,
        instance_type: instance.r#type.as_deref(),
        is_unfinished: run.machine.root.exists(paths::NEXT_MANIFEST),
    };
    let decision = decide(asked, &run.records.session, state.as_ref().ok().and_then(Option::as_ref));
    if let Decision::Join(verdict) = decision {
        return Ok(Some(Ending::Joined(verdict)));
    }

    let session = &mut run.records.session;
    // Until a retry has ended, the failure stands.
    let (verdict, has_early_scripts) =
        (session.verdict.take().filter(|_| run.is_retry), session.has_early_scripts && !force);
    if force || !session.is_about(input.as_deref()) {
        *session = Session::about(input);
    }
    (session.verdict, session.is_warm, session.has_early_scripts) = (verdict, false, has_early_scripts);
    run.records.save_session()?;
    if !run.is_retry {
        run.progress.publish();
        listeners(run, given).register();
    }
    if given.base == Base::UserData && !documents.deliveries.is_empty() {
        // By itself such a stub has no say over kubelet, however it ends.
        if decision == Decision::Idle {
            run.coordinator.release_kubelet()?;
        }
        deliver::confirm(&run.machine.root, &documents.deliveries)?;
        run.progress.status.note = Some("the packed user data was delivered, and is cloud-init's to run".into());
    }
    if matches!(decision, Decision::Write | Decision::Idle) {
        warn_of(&given.config.warnings);
    }
    match (decision, if force { state.unwrap_or_default() } else { state? }) {
        (Decision::Resume, Some(state)) => resume::resume(run, state, &documents)?,
        (Decision::Repair(repair), Some(state)) => resume::repair(run, repair, state, &documents)?,
        (Decision::Write, earlier) => write::write(run, request, given, documents, earlier, force)?,
        _ => {
            run.progress.end("no configuration for nodeboot");
            run.coordinator.release_kubelet()?;
            run.coordinator.announce_written();
            return Ok(Some(Ending::Done));
        }
    }
    Ok(None)
}

fn listeners(run: &Run, given: &Given) -> Listeners {
    Listeners::new(&run.machine, &run.startup, given.config.inputs.iter().map(|input| input.document.clone()).collect())
}
