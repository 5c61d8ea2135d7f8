//! What has happened since the machine last started.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::paths;
use crate::host::Root;
use crate::write::encoding;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Session {
    has_begun: bool,
    input: Option<String>,
    /// The files under /run are in place.
    pub has_files: bool,
    /// A whole configuration was written that a running containerd or kubelet has not read.
    pub has_new_config: bool,
    /// Units that may be running without files that have changed since.
    pub stale_units: BTreeSet<String>,
    /// Hooks with `when: boot`.
    pub done: BTreeSet<String>,
    pub verdict: Option<Verdict>,
    /// A hook with `reboot` has succeeded, so no other runs in this boot.
    pub awaits_reboot: bool,
    /// The verdict is only that the node waits in a warm pool.
    pub is_warm: bool,
    /// cloud-init's scripts were let go before the files were written.
    pub has_early_scripts: bool,
}

/// How a boot ended.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Verdict {
    pub exit_status: u8,
    pub text: String,
    /// The cause lies outside the node, and nodeboot.service is to go on trying.
    pub is_retried: bool,
}

impl Session {
    pub fn read(root: &Root) -> Self {
        // In a folder it can outlive a power cut, and nothing in it is worth a failure.
        encoding::read(root, paths::SESSION, Ok).unwrap_or_default().unwrap_or_default()
    }

    pub fn about(input: Option<String>) -> Self {
        Self { has_begun: true, input, ..Self::default() }
    }

    /// The same boot, whose documents are now these.
    pub fn turn_to(&mut self, input: Option<String>) {
        (self.has_begun, self.input) = (true, input);
    }

    pub fn is_new(&self) -> bool {
        !self.has_begun
    }

    pub fn is_about(&self, input: Option<&str>) -> bool {
        self.has_begun && self.input.as_deref() == input
    }

    pub fn is_stale(&self, unit: &str) -> bool {
        self.has_new_config || self.stale_units.contains(unit)
    }
}

impl Verdict {
    pub fn success(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}
