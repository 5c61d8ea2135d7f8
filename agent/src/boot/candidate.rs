//! What a proposal has come to. Nothing on the node has changed for it, but for any new disk.

use std::collections::BTreeSet;

use super::state::{Applied, Attempts, Revision, State, once};
use crate::desired::disks::Filesystems;
use crate::desired::model::Desired;
use crate::host::Staging;
use crate::write::changes::{Changes, Rules};
use crate::write::manifest::Manifest;

pub struct Candidate {
    pub desired: Desired,
    /// As it is now, with the edits that earlier scripts and hooks made.
    pub manifest: Manifest,
    pub staging: Staging,
    pub rules: Rules,
    pub revision: Revision,
    /// It is the current revision, resolved once more.
    pub is_repetition: bool,
    pub applied: Applied,
    pub filesystems: Filesystems,
    pub awaits_call: bool,
    pub units: usize,
}

impl Candidate {
    /// Makes `state` that of a node with this revision, and gives the keys of `Startup::digests` that are new to it.
    pub fn enter_into(&self, state: &mut State, changes: &Changes) -> BTreeSet<String> {
        let digests = self.applied.digests.clone().unwrap_or_default();
        let new_keys = state.news(&digests);
        // A key with a slash is a hook's, which stays done only while the hook stays the same.
        state.done.retain(|key| !key.contains('/') || (digests.contains_key(key) && !new_keys.contains(key)));
        if self.awaits_call {
            state.done.insert(once::AWAITS_CALL.into());
        }
        state.done_log = None;
        state.filesystems.extend(self.filesystems.clone());
        state.applied = Applied { is_pruned: changes.leave_nothing_over(), ..self.applied.clone() };
        let next = Attempts::read(changes.root, state.instance_id.as_deref()).next_number(state);
        state.advance(self.revision.clone(), self.is_repetition, next);
        // The earlier revisions' documents may hold the contents of a file that is now known to be secret.
        if changes.reveal_a_secret() {
            state.earlier.iter_mut().for_each(Revision::give_up_copies);
        }
        new_keys
    }
}
