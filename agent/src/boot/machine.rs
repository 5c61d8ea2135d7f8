//! The node that a run works on: the running system, or a folder that stands for one.

use std::io::Read;

use crate::aws::Aws;
use crate::desired::{Author, Startup};
use crate::error::Result;
use crate::host::{Root, Store};
use crate::report::{Redactor, Step};
use crate::spec::{Facts, InstanceFacts, Timeout};
use crate::state::Manifest;

/// What the command line says of it.
pub struct Target {
    pub root: Root,
    pub facts: Option<Facts>,
    pub fetch_timeout: Option<Timeout>,
    pub with_hooks: bool,
}

pub struct Machine {
    pub root: Root,
    pub store: Store,
    pub aws: Aws,
    pub instance: InstanceFacts,
    pub redactor: Redactor,
    with_hooks: bool,
}

impl Machine {
    pub fn new(target: &Target) -> Result<Self> {
        Ok(Self {
            root: target.root.clone(),
            store: Store::open(&target.root)?,
            aws: Aws::on_node(target.facts.clone(), target.fetch_timeout)?,
            instance: InstanceFacts::default(),
            redactor: Redactor::default(),
            with_hooks: target.with_hooks,
        })
    }

    /// Why this machine leaves a step out, or of the report step its failure hooks.
    pub fn skips(&self, step: Step) -> Option<&'static str> {
        match step {
            _ if self.root.is_live() => None,
            Step::Pre | Step::Post | Step::Report if !self.with_hooks => {
                Some("hooks run in a folder only with --with-hooks")
            }
            Step::Cluster => Some("no cluster is awaited in a folder"),
            Step::Kubelet => Some("no service is touched in a folder"),
            _ => None,
        }
    }

    pub fn has_services(&self) -> bool {
        self.root.is_live()
    }

    /// Adds to those that it masks. They are read from the disk, so that a run that decrypted nothing masks them too.
    pub fn learn_secrets(&mut self, manifest: &Manifest, startup: &Startup) -> Result<()> {
        startup.secrets().for_each(|secret| self.redactor.add(secret.into()));
        // The rest of a generated file is what explains a failure.
        for (path, _) in manifest.secrets().filter(|(_, record)| record.author != Author::Agent) {
            let (resolved, mut secret) = (self.root.resolve(path)?, Vec::new());
            let read = |file: std::fs::File| file.take(Redactor::SEARCHED_BYTES).read_to_end(&mut secret);
            // What the agent cannot read, its hooks cannot print.
            if resolved.is_file() && std::fs::File::open(resolved).and_then(read).is_ok() {
                self.redactor.add(secret);
            }
        }
        Ok(())
    }
}
