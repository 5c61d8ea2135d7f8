//! The node that a run works on: the running system, or a folder that stands for one.

use super::secrets::Secrets;
use crate::base::error::Result;
use crate::boot::report::Step;
use crate::config::spec::{Facts, InstanceFacts, Timeout};
use crate::desired::model::Startup;
use crate::host::{Root, Store};
use crate::remote::aws::Aws;
use crate::write::manifest::Manifest;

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
    pub secrets: Secrets,
    with_hooks: bool,
}

impl Machine {
    pub fn new(target: &Target) -> Result<Self> {
        Ok(Self {
            root: target.root.clone(),
            store: Store::open(&target.root)?,
            aws: Aws::on_node(target.facts.clone(), target.fetch_timeout),
            instance: InstanceFacts::default(),
            secrets: Secrets::default(),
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
            Step::Disks => Some("no device is touched in a folder"),
            Step::Cluster => Some("no cluster is awaited in a folder"),
            Step::Images => Some("no image is pulled in a folder"),
            Step::Kubelet => Some("no service is touched in a folder"),
            _ => None,
        }
    }

    pub fn has_services(&self) -> bool {
        self.root.is_live()
    }

    pub fn learn_secrets(&mut self, manifest: &Manifest, startup: &Startup) {
        self.secrets.learn(&self.root, manifest, startup);
    }
}
