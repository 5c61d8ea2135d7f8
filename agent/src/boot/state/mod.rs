//! What one run leaves for the next. These are stored formats: a later release must read them all.

mod attempts;
mod keeping;
mod migrate;
mod proposal;
mod reading;
#[cfg(target_os = "linux")]
mod records;
mod revision;
pub mod serials;
mod session;

use std::collections::{BTreeMap, BTreeSet};

pub use attempts::Attempts;
pub use keeping::keep;
pub use migrate::SealedStartup;
pub use proposal::{Asked, Proposal};
pub use reading::read_manifest;
#[cfg(target_os = "linux")]
pub use records::Records;
pub use revision::Revision;
use serde::{Deserialize, Serialize};
pub use session::{Phase, Session, Verdict, this_boot};

use crate::config::spec::effect::Deferred;
use crate::desired::disks::Filesystems;
use crate::desired::given::DocumentLocation;
use crate::desired::model::Startup;

/// How many revisions a node remembers, the current one among them. It remembers as many failed attempts.
pub const HISTORY: usize = 10;

/// It exists only once a write step is complete, and belongs to one instance.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub instance_id: Option<String>,
    /// Where `apply` reads the node's configuration.
    pub base: DocumentLocation,
    /// `Documents::digest` of what was last read there.
    pub input: String,
    /// `Documents::digest` of the user data. What is applied by hand stands until the user data changes.
    pub user_data: Option<String>,
    /// What the node is running.
    pub current: Revision,
    /// The oldest first.
    pub earlier: Vec<Revision>,
    /// What the current revision has come to on this instance.
    pub applied: Applied,
    /// What has been done, of all that happens once for an instance: `pre/NAME` and `post/NAME` for hooks, and the
    /// keys in `once`.
    pub done: BTreeSet<String>,
    /// There is more of `done` in `paths::DONE`, if this is its first line. So a log never outlives its state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub done_log: Option<String>,
    /// Those that files have been written on. It never decides what is done to a disk.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub filesystems: Filesystems,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Applied {
    /// Less its secrets. Without it, a boot has to work it out from the documents.
    pub startup: Option<Startup>,
    /// Only from a migration, until the next change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed: Option<SealedStartup>,
    /// `Startup::digests`. `None` if they are not known, and then nothing counts as new.
    pub digests: Option<BTreeMap<String, String>>,
    /// `Spec::deferred`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub deferred: Deferred,
    /// Set if anything depends on the instance's facts.
    pub instance_type: Option<String>,
    /// `Changes::leave_nothing_over`. Pruning then removes only what this revision listed.
    pub is_pruned: bool,
    /// The files on the disk may be a mix of this revision's and another's.
    pub is_mixed: bool,
}

/// Entries of `State::done`.
pub mod once {
    pub const UNITS: &str = "units";
    pub const LATE_UNITS: &str = "late-units";
    pub const CLOUD_INIT: &str = "cloud-init";
    /// Only until the instance leaves the pool.
    pub const WARM: &str = "warm";
    /// The `cluster` section was put off for a script's call of bootstrap.sh.
    pub const AWAITS_CALL: &str = "awaits-call";
    /// kubelet has reached its level in this cluster.
    pub const JOINED: &str = "joined";
    /// `kubelet.run` has succeeded. This outlasts a new configuration.
    pub const KUBELET_RUN: &str = "kubelet-run";
    /// One of cloud-init's scripts failed while the node's files were not there yet.
    pub const SCRIPT_FAILED: &str = "script-failed";
}

impl State {
    /// Whether the node has a revision at all.
    pub fn is_configured(&self) -> bool {
        self.current.number > 0
    }

    /// The oldest first.
    pub fn revisions(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.earlier.iter().chain(self.is_configured().then_some(&self.current))
    }

    /// Makes `revision` the current one, with the number `next`. It keeps the current one's if it is the same, or
    /// `is_repetition` of it.
    pub fn advance(&mut self, revision: Revision, is_repetition: bool, next: u32) {
        if self.is_configured() && (is_repetition || self.current.is_same_as(&revision)) {
            let number = self.current.number;
            let applied_at = self.current.applied_at.clone();
            // It keeps the serial at which the node first took it.
            let channel = self.current.channel.take().or(revision.channel);
            self.current = Revision { number, applied_at, channel, ..revision };
            return;
        }
        let replaced = std::mem::replace(&mut self.current, Revision { number: next, ..revision });
        if replaced.number > 0 {
            self.earlier.push(replaced);
        }
        self.earlier.drain(..self.earlier.len().saturating_sub(HISTORY - 1));
    }

    /// The same documents have been given at `location`. Says whether `apply` is to read them there from now on.
    pub fn relocate(&mut self, location: &DocumentLocation) -> bool {
        let is_moved = matches!(location, DocumentLocation::Uri(_))
            && self.base != DocumentLocation::UserData
            && self.base != *location;
        if is_moved {
            self.base = location.clone();
            self.current.relocate(location);
        }
        is_moved
    }

    /// The keys of `Startup::digests` that are new or changed.
    pub fn news(&self, digests: &BTreeMap<String, String>) -> BTreeSet<String> {
        let is_new = |(key, digest): &(&String, &String)| match &self.applied.digests {
            Some(known) => known.get(*key) != Some(digest),
            None => !self.is_configured(),
        };
        digests.iter().filter(is_new).map(|(key, _)| key.clone()).collect()
    }
}
