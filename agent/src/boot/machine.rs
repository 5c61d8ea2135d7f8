//! The node that a run works on: the running system, or a folder that stands for one.

use super::masking::Secrets;
use crate::base::error::Result;
use crate::boot::report::Step;
use crate::config::spec::{Facts, InstanceFacts, Located, Reporter, Timeout};
use crate::host::systemd::{Systemctl, Systemd};
use crate::host::{Root, Store};
use crate::remote::aws::Aws;

/// What the command line says of the machine.
pub struct Target {
    pub root: Root,
    pub facts: Option<Facts>,
    pub fetch_timeout: Option<Timeout>,
    pub with_hooks: bool,
    pub with_reports: bool,
}

pub struct Machine {
    pub root: Root,
    pub store: Store,
    pub aws: Aws,
    pub instance: InstanceFacts,
    pub secrets: Secrets,
    pub systemd: &'static dyn Systemd,
    /// In a folder the instance's ID is still the real one, so nothing is reported unless that is asked for.
    pub with_reports: bool,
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
            systemd: &Systemctl,
            with_reports: target.with_reports || target.root.is_live(),
            with_hooks: target.with_hooks,
        })
    }

    /// Why this machine leaves a step out. For the report step, only the failure hooks are left out.
    pub fn skips(&self, step: Step) -> Option<&'static str> {
        match step {
            _ if self.root.is_live() => None,
            Step::Pre | Step::Post | Step::Check | Step::Report if !self.with_hooks => {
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

    /// Those of `all` that are to be told.
    pub fn reporters<'a>(&self, all: &'a [Located<Reporter>]) -> &'a [Located<Reporter>] {
        if self.with_reports { all } else { &[] }
    }
}
