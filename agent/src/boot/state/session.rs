//! What has happened since the machine last started.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Session {
    pub phase: Phase,
    pub subject: Subject,
    /// Units that may be running without files that have changed since.
    pub stale_units: BTreeSet<String>,
    /// Hooks with `when: boot`, and those of `this_boot`.
    pub done: BTreeSet<String>,
}

/// How far this boot has come.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    #[default]
    NotBegun,
    Working,
    /// The node is prepared, and waits in a warm pool.
    Warm,
    /// All is done but the checks, which wait for cloud-init to end.
    AwaitingChecks,
    /// The machine is going down for a hook.
    Rebooting,
    /// The phase stays `Ended` while the unit retries, so that cloud-init's call of the stub still finds the failure.
    Ended(Verdict),
}

/// The documents that this boot is about.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    #[default]
    Unread,
    /// `Documents::digest`.
    Read(Option<String>),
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

/// Entries of `Session::done`.
pub mod this_boot {
    /// The files under /run are in place.
    pub const FILES: &str = "files";
    /// A hook with `reboot` has succeeded, so no other runs in this boot.
    pub const REBOOT_DUE: &str = "reboot-due";
    /// cloud-init's scripts were let go before the files were written.
    pub const EARLY_SCRIPTS: &str = "early-scripts";
}

impl Session {
    pub fn about(input: Option<String>) -> Self {
        Self { phase: Phase::Working, subject: Subject::Read(input), ..Self::default() }
    }

    /// The same boot, whose documents are now these.
    pub fn turn_to(&mut self, input: Option<String>) {
        self.subject = Subject::Read(input);
    }

    /// No run has got as far as reading its documents.
    pub fn is_new(&self) -> bool {
        self.subject == Subject::Unread
    }

    pub fn is_about(&self, input: Option<&str>) -> bool {
        matches!(&self.subject, Subject::Read(digest) if digest.as_deref() == input)
    }

    pub fn has(&self, key: &str) -> bool {
        self.done.contains(key)
    }

    pub fn mark(&mut self, key: &str) {
        self.done.insert(key.into());
    }

    pub fn is_stale(&self, unit: &str) -> bool {
        self.stale_units.contains(unit)
    }

    /// What a run that joins this boot is to end with.
    pub fn verdict(&self) -> Option<Verdict> {
        match &self.phase {
            Phase::NotBegun | Phase::Working => None,
            Phase::Warm => Some(Verdict::success(Verdict::WARM)),
            Phase::AwaitingChecks => Some(Verdict::success(Verdict::AWAITING_CHECKS)),
            Phase::Rebooting => Some(Verdict::success(Verdict::REBOOTING)),
            Phase::Ended(verdict) => Some(verdict.clone()),
        }
    }

    /// The failure that nodeboot.service goes on trying to overcome.
    pub fn retried_failure(&self) -> Option<Verdict> {
        self.verdict().filter(|verdict| verdict.is_retried)
    }
}

impl Verdict {
    pub const WARM: &str = "prepared; kubelet is held until the instance leaves the warm pool";
    pub const AWAITING_CHECKS: &str = "nodeboot.service runs the checks once cloud-init has ended";
    pub const REBOOTING: &str = "rebooting, as a hook asks; the boot then goes on";

    pub fn success(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}
