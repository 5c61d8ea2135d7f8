//! Hands the verdict to the reporters.

use super::Boot;
use super::input::Gathered;
use crate::format;
use crate::problem::Problems;
use crate::report::reporters::{self, Event, Notice};
use crate::report::{self, Step};
use crate::spec::{Field, Merge};

impl Boot {
    /// After a failure to load: the reporters that the given documents name, and their way out.
    pub(super) fn salvage_reporters(&mut self, gathered: &Gathered) {
        let fallback = format::fallback(gathered.config.inputs.iter().map(|input| &input.document));
        self.startup.report.merge(fallback.report.clone().or_default());
        let mut network = self.startup.network.clone();
        network.merge(fallback.network());
        // Where the proxy is what is wrong, the direct way may still work.
        let mut problems = Problems::default();
        network.proxy.get().inspect(|proxy| proxy.check(&mut problems));
        if problems.has_errors() {
            network.proxy = Field::Unset;
        }
        if let Ok(aws) = self.aws.with(&network) {
            self.aws = aws;
        }
    }

    /// Says how many reports were sent.
    pub(super) fn send_reports(&mut self, event: Event) -> String {
        if self.startup.report.is_empty() {
            return String::new();
        }
        if event != Event::Warm {
            self.progress.say("sending the reports");
        }
        let all = &self.startup.report;
        self.progress.refresh();
        let mut status = self.progress.status.clone();
        // To whoever receives the document, this step has worked.
        let own = status.steps.iter_mut().find(|step| step.name == Step::Report && event != Event::Warm);
        own.into_iter().for_each(|step| (step.state, step.detail) = (report::Outcome::Succeeded, String::new()));
        let notice = Notice { event, document: serde_json::to_value(status).unwrap_or_default() };
        format!("{} of {} sent", reporters::report(all, &notice, &self.aws), all.len())
    }
}
