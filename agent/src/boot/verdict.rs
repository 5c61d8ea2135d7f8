//! The report step: how a run ended, told to everyone who listens.

use super::doctor;
use super::machine::Machine;
use super::report::journal::id;
use super::report::progress::{Progress, save_status};
use super::report::reporters::{self, Event, Notice};
use super::report::{Degraded, Failure, Finding, LastApply, LastBoot, Outcome, Status, Step, bulletin, log};
use super::run::Run;
use super::state::{Attempts, Phase, Verdict, this_boot};
use super::steps::hooks;
use crate::base::error::{Cause, Error, Result};
use crate::base::warn::OrWarn;
use crate::config::spec::{Located, Reporter, ReporterType};
use crate::desired::model::Audience;
use crate::host::{Store, console};

/// The console keeps only its last 64 KB, and is slow.
const CONSOLE_LINES: usize = 20;

/// How a boot's steps ended, short of failing.
pub enum Ending {
    Done,
    /// Another process has done this work, or is to do it.
    Joined(Verdict),
    /// It was an `apply`, which has ended with this exit status.
    Changed(u8),
}

/// Sends the first report, so that a node which dies before its verdict can be named. A run into a folder sends none.
pub fn tell_of_start(Run { machine, progress, audience, .. }: &mut Run) {
    progress.status.node = node_name(audience, machine);
    if machine.has_services() {
        progress.post();
        bulletin::announce();
    }
}

/// In a folder, the host name is not the node's.
fn node_name(audience: &Audience, machine: &Machine) -> Option<String> {
    let cluster = audience.membership.as_ref().filter(|cluster| cluster.node_name.is_some() || machine.has_services());
    crate::desired::node::name(cluster?).ok()
}

/// With `is_retry`, this boot's failure has been reported before.
pub fn of_boot(run: &mut Run, ending: Result<Ending>, is_retry: bool) -> Verdict {
    let error = match ending {
        Ok(Ending::Changed(exit_status)) => return Verdict { exit_status, ..Verdict::default() },
        Ok(Ending::Joined(verdict)) => {
            bulletin::stop();
            run.coordinator.announce_written();
            run.progress.tell_systemd(&verdict.text);
            match verdict.exit_status {
                0 => tracing::info!("nothing more to do: {}", verdict.text),
                _ => tracing::error!("{}", verdict.text),
            }
            return verdict;
        }
        Ok(Ending::Done) => None,
        Err(error) => Some(error),
    };
    let is_from_outside = error.as_ref().is_some_and(|error| error.cause() == Cause::Outside);
    // Before the failure hooks and the reporters, which may take long or end the instance.
    let mut verdict = log_verdict(run, error, [id::BOOT_SUCCEEDED, id::BOOT_FAILED]);
    let Run { machine, coordinator, progress, records, audience, has_scripts, .. } = run;
    let is_news = !(is_retry && is_from_outside);
    if is_news {
        console::print(&machine.root, &verdict.text.lines().take(CONSOLE_LINES).collect::<Vec<_>>().join("\n"));
    }
    if progress.status.error.is_some() && machine.has_services() {
        progress.status.diagnosis = if is_news { diagnose(machine, progress) } else { earlier_diagnosis(machine) };
    }
    if !is_retry && let Some(Failure { step, message, .. }) = progress.status.error.clone() {
        hooks::run_after_failure(step, &message, audience, machine, records, progress);
    }

    let will_retry = is_from_outside && coordinator.has_unit();
    let reporters = if is_news { machine.reporters(&audience.reporters) } else { &[] };
    let can_end = reporters.iter().any(|reporter| reporter.r#type.can_end_the_instance());
    if let Some(failure) = &mut progress.status.error {
        failure.retrying = will_retry && !can_end;
    }
    let mut log = None;
    if progress.status.error.is_some() && log::is_wanted(reporters) {
        hooks::learn_secrets(machine, records);
        log = log::collect(&machine.root, &machine.secrets.mask(&machine.root));
    }
    let reached = send_reports(reporters, log, machine, progress);
    verdict.is_retried = will_retry && !reached.into_iter().any(ReporterType::can_end_the_instance);
    if let Some(failure) = &mut progress.status.error {
        failure.retrying = verdict.is_retried;
    }
    progress.tell_systemd(&verdict.text);

    // A run that could not even read its input leaves an earlier verdict of this boot standing.
    if coordinator.has_lock() && (progress.is_published() || is_retry) {
        // An unread user data may have scripts too.
        if verdict.is_retried && !records.state.is_configured() && (*has_scripts || records.session.is_new()) {
            records.session.mark(this_boot::EARLY_SCRIPTS);
        }
        records.session.phase = Phase::Ended(verdict.clone());
        // The session goes first: on a full disk it is all that can be written.
        let saved = records.save_session();
        saved.and(progress.save_final()).unwrap_or_else(warn_of_lost_verdict);
    }
    verdict
}

fn diagnose(machine: &Machine, progress: &mut Progress) -> Vec<Finding> {
    progress.say("looking for the cause");
    let found = doctor::diagnose(&machine.root, &machine.aws, &machine.secrets.redactor);
    for finding in &found {
        tracing::info!("diagnosis: {}: {}", finding.name, finding.detail);
    }
    found
}

/// A retry fails as the first try did, so it repeats that diagnosis and does not run `doctor` again.
fn earlier_diagnosis(machine: &Machine) -> Vec<Finding> {
    LastBoot::as_written(&machine.root).ok().flatten().map(|boot| boot.status.diagnosis).unwrap_or_default()
}

/// So that `status` can tell of an `apply` that is under way, or was killed.
pub fn begin_apply(Run { machine, .. }: &Run) {
    if let Ok(Some(LastBoot { mut status, .. })) = LastBoot::as_written(&machine.root) {
        status.last_apply = Some(LastApply::running());
        // A full disk shows itself in a step, with a better message than this could give.
        let _ = save_status(&status, &machine.store, |store, path, json| store.put(path, json).map(drop));
    }
}

/// The exit status. `outcome` says whether the change has finished a boot; otherwise the boot's own verdict stands.
///
/// One typo must not replace a fleet, so no hook runs, and no reporter that can end the instance.
pub fn of_apply(run: &mut Run, outcome: Result<bool>) -> u8 {
    let finishes_boot = matches!(outcome, Ok(true));
    let verdict = log_verdict(run, outcome.err(), [id::APPLY_SUCCEEDED, id::APPLY_FAILED]);
    let Run { machine, progress, records, audience, .. } = run;
    progress.status.state = if progress.status.error.is_some() { Outcome::Failed } else { Outcome::Succeeded };
    progress.end("");

    let of_change = &progress.status;
    let error = of_change.error.as_ref().map(|failure| format!("{}: {}", failure.step, failure.message));
    let mut attempts = Attempts::read(&machine.root, machine.instance.id.as_deref());
    attempts.add(
        LastApply::ended(of_change.config_revision.clone(), error),
        of_change.config_name.clone(),
        &records.state,
    );
    attempts.save(&machine.store).or_warn();

    let boot = if finishes_boot { None } else { LastBoot::as_written(&machine.root).ok().flatten() };
    let mut status = boot.map_or_else(|| of_change.clone(), |boot| boot.status);
    records.state.current.name_in(&mut status);
    status.last_apply = attempts.last;
    if of_change.error.is_none() {
        status.degraded.clone_from(&of_change.degraded);
    }
    audience.reporters.retain(|reporter| !reporter.r#type.can_end_the_instance());
    reporters::report(machine.reporters(&audience.reporters), &Notice::of(&status), &machine.aws);
    save_status(&status, &machine.store, Store::put_durably).unwrap_or_else(warn_of_lost_verdict);
    verdict.exit_status
}

fn warn_of_lost_verdict(error: Error) {
    tracing::warn!("the verdict was not recorded: {error}");
}

/// `ids` are the journal's, for a success and for a failure.
fn log_verdict(Run { machine, progress, audience, .. }: &mut Run, error: Option<Error>, ids: [&str; 2]) -> Verdict {
    if let Some(error) = error {
        machine.secrets.learn_earlier(&machine.root, audience.secrets.clone());
        let step = progress.current();
        let message = machine.secrets.redactor.clean(&error.to_string());
        progress.fail();
        progress.status.error = Some(Failure { step, message, exit_status: error.exit_status(), retrying: false });
    }
    for Degraded { name, reason } in &mut progress.status.degraded {
        *reason = machine.secrets.redactor.clean(reason);
        tracing::error!("degraded: {name}: {reason}");
    }
    // A hook may have changed the host name.
    progress.status.node = node_name(audience, machine);
    progress.skip_the_rest();
    progress.begin(Step::Report);
    progress.refresh();
    let status = Status { state: Outcome::Succeeded, ..progress.status.clone() };
    let text = status.verdict();
    let [succeeded, failed] = ids;
    match &status.error {
        Some(failure) => tracing::error!(message_id = failed, step = %failure.step, "{text}"),
        None => tracing::info!(message_id = succeeded, duration_ms = status.duration_ms, "{text}"),
    }
    Verdict { exit_status: status.error.map_or(0, |failure| failure.exit_status), text, is_retried: false }
}

/// Ends the report step, and gives the types of the reporters that were reached.
fn send_reports(
    all: &[Located<Reporter>],
    log: Option<Vec<u8>>,
    machine: &Machine,
    progress: &mut Progress,
) -> Vec<ReporterType> {
    let has_failed = progress.status.error.is_some();
    progress.status.state = if has_failed { Outcome::Failed } else { Outcome::Succeeded };
    bulletin::stop();
    if all.is_empty() {
        progress.end("");
        return Vec::new();
    }
    progress.say("sending the reports");
    progress.refresh();
    let mut status = progress.status.clone();
    // To whoever receives the document, this step has worked.
    if let Some(report_step) = status.steps.iter_mut().find(|step| step.name == Step::Report) {
        report_step.state = Outcome::Succeeded;
        report_step.detail.clear();
    }
    let event = if has_failed { Event::Failed } else { Event::Succeeded };
    let reached = reporters::report(all, &Notice { event, document: serde_json::json!(status), log }, &machine.aws);
    progress.end(format!("{} of {} sent", reached.len(), all.len()));
    reached
}
