//! What a boot does to the running machine besides writing files. Stored in the node's state.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub stage: Stage,
    pub work: Work,
    /// A failure is only a warning.
    #[serde(default)]
    pub may_fail: bool,
    /// `apply` does the task again when one of these files changes.
    #[serde(default)]
    pub reads: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// Before any unit, script or hook.
    Written,
    BeforeContainerd,
    AfterContainerd,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    /// A program and its arguments.
    Run(Vec<String>),
    /// Creates an empty file for other programs to find.
    Mark(String),
    /// Unless one is mounted.
    MountBpf,
}

impl Task {
    /// While it is absent, systemd-networkd on EKS's image takes over each new interface, those of the VPC CNI too.
    pub const NODEADM_MARKER: &str = "/run/nodeadm/init";
    pub const RESOLVER_FILE: &str = "/run/systemd/resolved.conf.d/40-eks.conf";

    pub fn new(stage: Stage, work: Work) -> Self {
        Self { stage, work, may_fail: false, reads: Vec::new() }
    }

    /// `line` is the agent's own, and its words hold no space.
    pub fn run(stage: Stage, line: &str) -> Self {
        Self::new(stage, Work::Run(line.split(' ').map(String::from).collect()))
    }

    /// In `Startup::digests`.
    pub fn key(&self) -> String {
        format!("task/{}", self.work)
    }

    /// For `apply`, given the keys that are new and the paths that are written.
    pub fn is_due(&self, news: &BTreeSet<String>, written: &BTreeSet<String>) -> bool {
        news.contains(&self.key()) || self.reads.iter().any(|path| written.contains(path))
    }

    pub fn restart_resolver() -> Self {
        let restart = Self::run(Stage::Written, "systemctl restart systemd-resolved.service");
        Self { may_fail: true, reads: vec![Self::RESOLVER_FILE.into()], ..restart }
    }

    pub fn mount_bpf() -> Self {
        Self { may_fail: true, ..Self::new(Stage::BeforeContainerd, Work::MountBpf) }
    }
}

impl std::fmt::Display for Work {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Run(words) => f.write_str(&words.join(" ")),
            Self::Mark(path) => write!(f, "touch {path}"),
            Self::MountBpf => f.write_str("mount /sys/fs/bpf"),
        }
    }
}
