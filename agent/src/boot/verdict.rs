//! The report step: how the boot ended, told to everyone who listens.

use super::state::Verdict;
use super::{Boot, Ending};
use crate::error::Result;
use crate::host::console;
use crate::report::journal::id;
use crate::report::{Failure, Outcome, Step, reporters};

/// The console keeps only its last 64 KB, and is slow.
const CONSOLE_LINES: usize = 20;

impl Boot {
    /// The exit status.
    pub(super) fn report(&mut self, ending: Result<Ending>) -> u8 {
        let error = match ending {
            Ok(Ending::Joined(verdict)) => {
                self.announce_written();
                self.progress.tell_systemd(&verdict.text);
                match verdict.exit_status {
                    0 => tracing::info!("nothing more to do: {}", verdict.text),
                    _ => tracing::error!("{}", verdict.text),
                }
                return verdict.exit_status;
            }
            Ok(Ending::Done) => None,
            Err(error) => Some(error),
        };
        if let Some(error) = &error {
            let (step, message) = (self.progress.current(), self.redactor.clean(&error.to_string()));
            self.progress.fail();
            self.progress.status.error = Some(Failure { step, message, exit_status: error.exit_status() });
        }
        self.progress.skip_the_rest();
        self.progress.begin(Step::Report);
        let verdict = self.announce_verdict();
        if let Some(Failure { step, message, .. }) = self.progress.status.error.clone() {
            self.run_failure_hooks(step, &message);
        }
        self.progress.status.state = if error.is_some() { Outcome::Failed } else { Outcome::Succeeded };
        let sent =
            self.send_reports(if error.is_some() { reporters::Event::Failed } else { reporters::Event::Succeeded });
        self.progress.end(sent);
        self.progress.tell_systemd(&verdict.text);
        self.record(verdict)
    }

    /// Before the failure hooks and the reporters, which may take long or end the instance.
    fn announce_verdict(&mut self) -> Verdict {
        self.progress.refresh();
        let mut status = self.progress.status.clone();
        status.state = Outcome::Succeeded;
        let text = status.verdict();
        match &status.error {
            Some(failure) => tracing::error!(message_id = id::BOOT_FAILED, step = %failure.step, "{text}"),
            None => tracing::info!(message_id = id::BOOT_SUCCEEDED, duration_ms = status.duration_ms, "{text}"),
        }
        console::print(&self.root, &text.lines().take(CONSOLE_LINES).collect::<Vec<_>>().join("\n"));
        Verdict { exit_status: status.error.map_or(0, |failure| failure.exit_status), text }
    }

    fn record(&mut self, verdict: Verdict) -> u8 {
        let exit_status = verdict.exit_status;
        // A run that could not even read its input leaves an earlier verdict of this boot standing.
        if self.lock.is_some() && self.progress.is_published() {
            self.session.verdict = Some(verdict);
            if let Err(error) = self.progress.save_final().and_then(|()| self.session.save(&self.store)) {
                tracing::warn!("the verdict was not recorded: {error}");
            }
        }
        exit_status
    }
}
