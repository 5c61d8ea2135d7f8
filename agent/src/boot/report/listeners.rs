//! Who is to hear of a run, for the threads that speak while the run itself is busy or stuck.

use std::sync::Arc;

use super::Redactor;
use crate::base::document::Document;
use crate::base::problem::Problems;
use crate::config::format;
use crate::config::spec::{Entries, Field, Merge, Network, Reporter};
use crate::host::{Root, Store};
use crate::remote::aws::Aws;
use crate::remote::load::ParsedUserData;

/// What takes the node's secrets out of a text.
pub struct Mask {
    pub redactor: Redactor,
    /// It knows all of them, and so other programs' journals may be shown.
    pub is_complete: bool,
}

/// The reporters that are known so far, and what it takes to reach them.
#[derive(Clone)]
pub struct Listeners {
    pub root: Root,
    pub store: Store,
    pub aws: Aws,
    pub network: Network,
    pub reporters: Entries<Reporter>,
    /// Documents that have not been loaded, and may name more.
    pub unread: Vec<Arc<Document>>,
    /// Reads the secrets from the disk, which few runs ever need.
    pub mask: Arc<dyn Fn() -> Mask + Send + Sync>,
    /// As `Machine::with_reports`.
    pub with_reports: bool,
    /// The run is an `apply`, whose end is not the boot's.
    pub is_change: bool,
}

impl Listeners {
    pub fn with_unread(self, config: &ParsedUserData) -> Self {
        Self { unread: config.inputs.iter().map(|input| input.document.clone()).collect(), ..self }
    }

    /// Adds the reporters and the network settings that the unread documents name, however wrong those are otherwise.
    pub fn salvage(mut self) -> Self {
        let fallback = format::fallback(self.unread.iter().map(Arc::as_ref));
        self.reporters.merge(fallback.report.clone().or_default());
        self.network.merge(fallback.network());
        // Where the proxy is what is wrong, the direct way may still work.
        let mut problems = Problems::default();
        if let Some(proxy) = self.network.proxy.get() {
            proxy.check(&mut problems);
        }
        if problems.has_errors() {
            self.network.proxy = Field::Unset;
        }
        Self { aws: self.aws.with(&self.network).unwrap_or(self.aws), ..self }
    }
}
