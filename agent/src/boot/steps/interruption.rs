//! What a run says when it is told to end before its verdict.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use super::machine::Machine;
use crate::base::document::Document;
use crate::base::error::Result;
use crate::base::parallel::lock;
use crate::base::paths;
use crate::base::problem::Problems;
use crate::base::warn::OrWarn;
use crate::boot::report::LastBoot;
use crate::boot::report::journal::id;
use crate::boot::report::reporters::{self, Event, Notice};
use crate::config::format;
use crate::config::spec::{Entries, Field, Merge, Network, Reporter};
use crate::desired::model::Startup;
use crate::host::store::to_json;
use crate::host::{Root, Store, process_tree};
use crate::remote::aws::Aws;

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
}

impl Listeners {
    pub fn new(machine: &Machine, startup: &Startup, unread: Vec<Arc<Document>>) -> Self {
        let (root, store, aws) = (machine.root.clone(), machine.store.clone(), machine.aws.clone());
        Self { root, store, aws, network: startup.network.clone(), reporters: startup.report.clone(), unread }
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
        if !status.break_off("interrupted: the agent was told to stop") {
            return Ok(());
        }
        let step = status.error.as_ref().map(|failure| failure.step.to_string());
        tracing::error!(message_id = id::BOOT_FAILED, step, "{}", status.verdict());
        let saved = self.store.put_durably(paths::STATUS, &to_json(&status)?);
        // Whoever stops a node has not asked for it to be replaced.
        self.reporters.retain(|reporter| !reporter.r#type.can_end_the_instance());
        let notice = Notice { event: Event::Failed, document: serde_json::json!(status) };
        reporters::report(&self.reporters, &notice, &self.aws.within(TO_TELL));
        saved
    }
}

/// Held while the status is written. Once the run has been told to end, it is never had.
pub fn turn() -> MutexGuard<'static, Option<Listeners>> {
    lock(&LISTENERS)
}
