//! The report step: how a run ended, told to everyone who listens.

use super::hooks;
use super::machine::Machine;
use super::progress::Progress;
use super::run::{Ending, Run};
use crate::base::error::{Cause, Error, Result};
use crate::boot::report::journal::id;
use crate::boot::report::reporters::{self, Event, Notice};
use crate::boot::report::{Failure, Outcome, Step};
use crate::boot::state::Verdict;
use crate::config::spec::{Located, Reporter, ReporterType};
use crate::desired::model::Startup;
use crate::host::console;
use crate::remote::aws::Aws;

/// The console keeps only its last 64 KB, and is slow.
const CONSOLE_LINES: usize = 20;

/// So that a node which dies before its verdict can be named. A rehearsal counts for nothing, and a retry's failure stands.
pub fn tell_of_start(Run { machine, progress, startup, is_retry, .. }: &mut Run) {
    progress.status.node = node_name(startup, machine);
    if machine.has_services() && !*is_retry {
        progress.refresh();
        reporters::announce(&startup.report, &progress.status, &machine.aws);
    }
}

/// In a folder, the host name is not the node's.
fn node_name(startup: &Startup, machine: &Machine) -> Option<String> {
    let cluster = startup.membership.as_ref().filter(|cluster| cluster.node_name.is_some() || machine.has_services());
    crate::desired::node::name(cluster?).ok()
}

pub fn of_boot(run: &mut Run, ending: Result<Ending>) -> Verdict {
    let error = match ending {
        Ok(Ending::Joined(verdict)) => {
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
    let may_pass = error.as_ref().is_some_and(|error| error.cause() == Cause::Outside);
    // Before the failure hooks and the reporters, which may take long or end the instance.
    let mut verdict = announce(run, error);
    let Run { machine, coordinator, progress, records, startup, is_retry, has_scripts, .. } = run;
    let is_news = !(*is_retry && may_pass);
    if is_news {
        console::print(&machine.root, &verdict.text.lines().take(CONSOLE_LINES).collect::<Vec<_>>().join("\n"));
    }
    if let Some(Failure { step, message, .. }) = progress.status.error.clone().filter(|_| !*is_retry) {
        if !startup.failure.is_empty() && machine.skips(Step::Report).is_none() {
            machine.secrets.recall_moved(&machine.root, &machine.aws, records.session.has_files);
        }
        hooks::run_after_failure(step, &message, startup, machine, progress);
    }
    let (will_retry, reporters) = (may_pass && coordinator.has_unit(), if is_news { &startup.report[..] } else { &[] });
    let can_end = reporters.iter().any(|reporter| reporter.r#type.can_end_the_instance());
    progress.status.error.iter_mut().for_each(|failure| failure.retrying = will_retry && !can_end);
    verdict.is_retried =
        !tell(reporters, &machine.aws, progress).into_iter().any(ReporterType::can_end_the_instance) && will_retry;
    progress.status.error.iter_mut().for_each(|failure| failure.retrying = verdict.is_retried);
    progress.tell_systemd(&verdict.text);
    // A run that could not even read its input leaves an earlier verdict of this boot standing.
    if coordinator.has_lock() && (progress.is_published() || *is_retry) {
        let session = &mut records.session;
        // An unread user data may have scripts too.
        session.has_early_scripts |=
            verdict.is_retried && records.state.input.is_empty() && (*has_scripts || session.is_new());
        session.verdict = Some(verdict.clone());
        // The session goes first: on a full disk it is all that can be written.
        let saved = records.save_session();
        saved
            .and(progress.save_final())
            .unwrap_or_else(|error| tracing::warn!("the verdict was not recorded: {error}"));
    }
    verdict
}

/// The exit status. One typo must not replace a fleet, so no hook runs, and no reporter that can end the instance.
pub fn of_apply(run: &mut Run, outcome: Result<()>) -> u8 {
    let verdict = announce(run, outcome.err());
    run.startup.report.retain(|reporter| !reporter.r#type.can_end_the_instance());
    tell(&run.startup.report, &run.machine.aws, &mut run.progress);
    run.progress.save_final().unwrap_or_else(|error| tracing::warn!("the verdict was not recorded: {error}"));
    verdict.exit_status
}

fn announce(Run { machine, progress, startup, .. }: &mut Run, error: Option<Error>) -> Verdict {
    if let Some(error) = error {
        machine.secrets.learn_earlier(&machine.root, startup);
        let (step, message) = (progress.current(), machine.secrets.redactor.clean(&error.to_string()));
        progress.fail();
        progress.status.error = Some(Failure { step, message, exit_status: error.exit_status(), retrying: false });
    }
    // A hook may have changed the host name.
    progress.status.node = node_name(startup, machine);
    progress.skip_the_rest();
    progress.begin(Step::Report);
    progress.refresh();
    let mut status = progress.status.clone();
    status.state = Outcome::Succeeded;
    let text = status.verdict();
    match &status.error {
        Some(failure) => tracing::error!(message_id = id::BOOT_FAILED, step = %failure.step, "{text}"),
        None => tracing::info!(message_id = id::BOOT_SUCCEEDED, duration_ms = status.duration_ms, "{text}"),
    }
    Verdict { exit_status: status.error.map_or(0, |failure| failure.exit_status), text, is_retried: false }
}

/// Ends the report step, and gives the types of the reporters that were reached.
fn tell(all: &[Located<Reporter>], aws: &Aws, progress: &mut Progress) -> Vec<ReporterType> {
    let has_failed = progress.status.error.is_some();
    progress.status.state = if has_failed { Outcome::Failed } else { Outcome::Succeeded };
    if !all.is_empty() {
        progress.say("sending the reports");
    }
    let reached = send(if has_failed { Event::Failed } else { Event::Succeeded }, all, aws, progress);
    progress.end(if all.is_empty() { String::new() } else { format!("{} of {} sent", reached.len(), all.len()) });
    reached
}

pub fn send(event: Event, all: &[Located<Reporter>], aws: &Aws, progress: &mut Progress) -> Vec<ReporterType> {
    if all.is_empty() {
        return Vec::new();
    }
    progress.refresh();
    let mut status = progress.status.clone();
    // To whoever receives the document, this step has worked.
    let own = status.steps.iter_mut().find(|step| step.name == Step::Report && event != Event::Warm);
    own.into_iter().for_each(|step| (step.state, step.detail) = (Outcome::Succeeded, String::new()));
    reporters::report(all, &Notice { event, document: serde_json::to_value(status).unwrap_or_default() }, aws)
}
