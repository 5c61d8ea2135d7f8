//! A boot's load, fetch and write steps, or as little of them as earlier runs have left to do.

use std::collections::BTreeSet;

use super::entry::cloud_init;
use super::entry::decide::{AgentInvocation, Decision, decide};
use super::entry::request::{Given, Request};
use super::machine::Machine;
use super::run::Run;
use super::state::{Attempts, Phase, Proposal, Session, State, once, this_boot};
use super::terms::{Fetches, Terms};
use super::verdict::Ending;
use super::{deliver, resume};
use crate::base::error::Result;
use crate::base::paths;
use crate::base::warn::warn_of;
use crate::desired::given::{DocumentLocation, Documents, Role};
use crate::desired::model::Startup;
use crate::write::changes::{OnEdit, Rules};
use crate::write::encoding::encode;

pub enum Prepared {
    /// The files are in place, and the boot goes on.
    Node(Box<Startup>),
    Ended(Ending),
}

/// Whether a document that is run by hand is news to a configured node. That is an `apply`, and no boot.
pub fn is_a_change(given: &Result<Given>, force: bool, machine: &Machine) -> bool {
    let Ok(Some(state)) = State::of_instance(&machine.root, machine.instance.id.as_deref()) else { return false };
    let Ok(given) = given else { return true };
    if given.location == DocumentLocation::UserData {
        return false;
    }
    let documents = Documents::new(&given.config, &given.location, None, &machine.root);
    let is_the_same = documents.is_ok_and(|documents| documents.digest.as_ref() == Some(&state.input));
    let is_the_base = given.location == state.base || (state.base.is_gone() && state.user_data.is_none());
    !(is_the_same || (force && is_the_base))
}

/// `recovered` is how `Run::recover` went.
pub fn prepare(
    run: &mut Run,
    request: &Request,
    given: &Given,
    recovered: Result<()>,
    force: bool,
    is_retry: bool,
) -> Result<Prepared> {
    let prepared =
        recovered.and_then(|()| decide_and_prepare(run, request, given, force, is_retry)).inspect_err(|_| {
            let listeners = run.listeners().with_unread(&given.config).salvage();
            run.audience.reporters = listeners.reporters;
            run.machine.aws = listeners.aws;
        })?;
    if matches!(prepared, Prepared::Node(_)) {
        request.record_call(&run.machine, true)?;
    }
    Ok(prepared)
}

fn decide_and_prepare(
    run: &mut Run,
    request: &Request,
    given: &Given,
    force: bool,
    is_retry: bool,
) -> Result<Prepared> {
    let Run { machine, progress, records, .. } = run;
    let instance = &machine.instance;
    progress.status.last_apply = Attempts::read(&machine.root, instance.id.as_deref()).last;
    machine.store.make_directory(paths::STATE_DIRECTORY)?;
    let documents = given.documents(request, machine)?;
    if documents.follows_ignition {
        progress.status.note = Some("Ignition had applied its config, which was left alone".into());
    }
    if documents.awaits_call {
        cloud_init::offer_kubelet_config(&given.config, machine)?;
    }
    let mut state = State::of_instance(&machine.root, instance.id.as_deref());
    if let Ok(Some(state)) = &mut state
        && documents.digest.as_ref() == Some(&state.input)
        && state.relocate(&given.location)
    {
        machine.store.put_durably(paths::STATE, &encode(&*state)?)?;
    }
    let invocation = AgentInvocation {
        input: documents.digest.as_deref(),
        is_user_data: given.location == DocumentLocation::UserData,
        force,
        joins: given.joins,
        waits_in_pool: matches!(request, Request::Unit | Request::UserData),
        waits_for_checks: *request == Request::Unit,
        is_retry,
        awaits_call: documents.awaits_call,
    };
    let decision = decide(invocation, &records.session, state.as_ref().ok().and_then(Option::as_ref));
    if let Decision::Join(verdict) = decision {
        return Ok(Prepared::Ended(Ending::Joined(verdict)));
    }

    begin_work(&mut records.session, documents.digest.clone(), force, is_retry);
    records.save_session()?;
    if !is_retry {
        run.progress.publish();
        Run::set_listeners(run.listeners().with_unread(&given.config));
        run.progress.post();
    }
    if given.location == DocumentLocation::UserData && !documents.deliveries.is_empty() {
        // A stub that only delivers user data to cloud-init must not hold kubelet, even if the delivery has failed.
        if decision == Decision::Idle {
            run.coordinator.release_kubelet()?;
        }
        deliver::confirm(&run.machine.root, &documents.deliveries)?;
        run.has_deliveries = true;
        run.progress.status.note = Some("the packed user data was delivered, and is cloud-init's to run".into());
    }
    if decision != Decision::Resume {
        warn_of(&given.config.warnings);
    }
    // `--force` is also the way out of a state that cannot be read.
    let state = if force { state.unwrap_or_default() } else { state? };
    let startup = match (decision, state) {
        (Decision::Resume, Some(state)) => resume::resume(run, state)?,
        (Decision::Write, earlier) => write(run, request, documents, &given.location, earlier, force)?,
        _ => {
            run.progress.end("no configuration for nodeboot");
            run.coordinator.release_kubelet()?;
            run.coordinator.announce_written();
            return Ok(Prepared::Ended(Ending::Done));
        }
    };
    Ok(Prepared::Node(startup.into()))
}

fn begin_work(session: &mut Session, input: Option<String>, force: bool, is_retry: bool) {
    // While the unit tries again, cloud-init's call of the stub must still find the failure, and end with it.
    let phase = if is_retry { session.phase.clone() } else { Phase::Working };
    let had_early_scripts = session.has(this_boot::EARLY_SCRIPTS) && !force;
    if force || !session.is_about(input.as_deref()) {
        *session = Session::about(input);
    }
    session.phase = phase;
    if had_early_scripts {
        session.mark(this_boot::EARLY_SCRIPTS);
    }
}

/// Takes documents afresh, `once` hooks included. `earlier` is this instance's state, if it has one.
fn write(
    run: &mut Run,
    request: &Request,
    documents: Documents,
    base: &DocumentLocation,
    earlier: Option<State>,
    force: bool,
) -> Result<Startup> {
    let root = &run.machine.root;
    let instance_id = run.machine.instance.id.clone();
    let is_first_write = || earlier.is_none() && !State::was_ever_written(root, instance_id.as_deref());
    let mut rules = Rules::of_run(force || is_first_write());
    // The script that calls has not asked for what it did before to be undone.
    if matches!(request, Request::Bootstrap(_)) && !force {
        rules.on_edit = OnEdit::Keep;
    }
    let earlier = earlier.unwrap_or_default();
    let input = documents.digest.clone();
    // What `apply` was given lasts until the user data changes.
    let keeps_given = *base == DocumentLocation::UserData && earlier.user_data == input;
    let is_retained = |role| keeps_given && role != Role::Base;
    let proposal = Proposal::retaining(&earlier, documents, base.clone(), is_retained, &run.machine.aws, root)?;
    let has_joined_by_command = !force && earlier.done.contains(once::KUBELET_RUN);
    let mut done = BTreeSet::new();
    if has_joined_by_command {
        done.insert(once::KUBELET_RUN.into());
    }
    let state = State {
        instance_id,
        base: base.clone(),
        user_data: if *base == DocumentLocation::UserData { input.clone() } else { earlier.user_data.clone() },
        input: input.unwrap_or_default(),
        done,
        ..earlier
    };
    let startup = run.take_for_good(proposal, Terms { rules, is_exact: false, fetches: Fetches::Everything }, state)?;
    resume::warn_of_secrets_that_a_reboot_lacks(&run.records.state);
    Ok(startup)
}
