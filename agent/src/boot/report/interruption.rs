//! What a run says when it is told to end before its verdict.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::journal::id;
use super::last_boot::LastBoot;
use super::reporters::{self, Notice};
use crate::base::document::Document;
use crate::base::error::Result;
use crate::base::parallel::lock;
use crate::base::paths;
use crate::base::problem::Problems;
use crate::base::warn::OrWarn;
use crate::config::format;
use crate::config::spec::{Entries, Field, Merge, Network, Reporter};
use crate::desired::model::Audience;
use crate::host::store::to_json;
use crate::host::{Root, Store, process_tree};
use crate::remote::aws::Aws;
use crate::remote::load::Config;

/// The machine may be shutting down.
const TO_TELL: Duration = Duration::from_secs(10);

static LISTENERS: Mutex<Option<Listeners>> = Mutex::new(None);

/// Who is to hear how the run ends, as far as that is known yet.
pub struct Listeners {
    root: Root,
    store: Store,
    pub aws: Aws,
    network: Network,
    pub reporters: Entries<Reporter>,
    /// Documents that have not been loaded, and may name more.
    unread: Vec<Arc<Document>>,
    /// As `Machine::with_reports`.
    with_reports: bool,
    /// The run is an `apply`, whose end is not the boot's.
    is_change: bool,
}

impl Listeners {
    pub fn new(
        root: &Root,
        store: &Store,
        aws: &Aws,
        audience: &Audience,
        with_reports: bool,
        is_change: bool,
    ) -> Self {
        Self {
            root: root.clone(),
            store: store.clone(),
            aws: aws.clone(),
            network: audience.network.clone(),
            reporters: audience.reporters.clone(),
            unread: Vec::new(),
            with_reports,
            is_change,
        }
    }

    pub fn with_unread(self, config: &Config) -> Self {
        Self { unread: config.inputs.iter().map(|input| input.document.clone()).collect(), ..self }
    }

    /// From now on, and in the place of any earlier ones.
    pub fn register(self) {
        *lock(&LISTENERS) = Some(self);
        process_tree::when_told_to_end(|| {
            let mut listeners = lock(&LISTENERS);
            listeners.take().map(Self::salvage).map_or(Ok(()), Self::tell).or_warn();
            // The run itself stops at its next word.
            std::mem::forget(listeners);
        });
    }

    /// With the reporters that the unread documents name, however wrong they are otherwise, and their way out.
    pub fn salvage(mut self) -> Self {
        let fallback = format::fallback(self.unread.iter().map(Arc::as_ref));
        self.reporters.merge(fallback.report.clone().or_default());
        self.network.merge(fallback.network());
        // Where the proxy is what is wrong, the direct way may still work.
        let mut problems = Problems::default();
        self.network.proxy.get().inspect(|proxy| proxy.check(&mut problems));
        if problems.has_errors() {
            self.network.proxy = Field::Unset;
        }
        Self { aws: self.aws.with(&self.network).unwrap_or(self.aws), ..self }
    }

    fn tell(mut self) -> Result<()> {
        let Some(LastBoot { mut status, .. }) = LastBoot::as_written(&self.root)? else { return Ok(()) };
        let message = "interrupted: the agent was told to stop";
        if self.is_change && status.break_off_apply(message) {
            tracing::error!(message_id = id::APPLY_FAILED, "{message}; the next run first takes this change back");
        } else if !self.is_change && status.break_off(message) {
            let step = status.error.as_ref().map(|failure| failure.step.to_string());
            tracing::error!(message_id = id::BOOT_FAILED, step, "{}", status.verdict());
        } else {
            return Ok(());
        }
        let saved = self.store.put_durably(paths::STATUS, &to_json(&status)?);
        // Whoever stops a node has not asked for it to be replaced.
        self.reporters.retain(|reporter| self.with_reports && !reporter.r#type.can_end_the_instance());
        reporters::report(&self.reporters, &Notice::of(&status), &self.aws.within(TO_TELL));
        saved
    }
}

/// Held while the status is written. Once the run has been told to end, it is never had.
pub fn turn() -> MutexGuard<'static, Option<Listeners>> {
    lock(&LISTENERS)
}
