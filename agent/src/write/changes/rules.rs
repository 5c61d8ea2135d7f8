//! How far a command may go in making the node as it should be.

use std::collections::BTreeSet;

use crate::base::error::Result;
use crate::desired::model::Author;
use crate::host::Root;
use crate::write::manifest::{Look, Manifest, PriorState};

#[derive(Clone, Copy)]
pub struct Rules {
    pub empties: Empties,
    pub on_edit: OnEdit,
    pub removes: Removes,
    /// The root is only a workstation's, so what stands in the way there is just a warning.
    pub is_lenient: bool,
}

/// Which directories lose what they hold, given `overwrite: true`.
#[derive(Clone, Copy, PartialEq)]
pub enum Empties {
    All,
    /// Only one that a file or link is newly to replace.
    Replaced,
    None,
}

/// What becomes of a path that a script or hook has edited.
#[derive(Clone, Copy, PartialEq)]
pub enum OnEdit {
    Overwrite,
    /// The edit stays for as long as the same is wanted there.
    Keep,
    /// The same, and if something else is wanted that is a conflict.
    Conflict,
}

/// Which of the agent's paths go once they are no longer wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Removes {
    Nothing,
    Generated,
    All,
}

impl Rules {
    /// For what a reboot took away.
    pub const RESTORE: Self =
        Self { empties: Empties::None, on_edit: OnEdit::Overwrite, removes: Removes::Nothing, is_lenient: false };

    /// For a boot that writes the applied configuration again. Nobody is there to settle a conflict.
    pub const REPAIR: Self = Self { on_edit: OnEdit::Keep, removes: Removes::Generated, ..Self::RESTORE };

    pub fn of_run(is_first: bool) -> Self {
        let empties = if is_first { Empties::All } else { Empties::Replaced };
        Self { empties, removes: Removes::Generated, ..Self::RESTORE }
    }

    pub fn of_apply(prune: bool, force: bool) -> Self {
        let on_edit = if force { OnEdit::Overwrite } else { OnEdit::Conflict };
        Self { on_edit, removes: if prune { Removes::All } else { Removes::Generated }, ..Self::RESTORE }
    }

    pub(super) fn removes(self, author: Author) -> bool {
        match author {
            Author::User => self.removes == Removes::All,
            Author::Agent | Author::Internal => self.removes != Removes::Nothing,
            Author::Shared => false,
        }
    }

    /// The image to generate files from: without the agent's earlier output, or else a setting could never be withdrawn.
    pub fn image(self, root: &Root, manifest: &Manifest) -> Root {
        let mut unwritten = BTreeSet::new();
        for (path, record) in manifest.paths.iter().filter(|(_, record)| self.removes(record.author)) {
            // A script may edit a generated file for its next call of bootstrap.sh.
            let is_input =
                || self.empties != Empties::None && Look::at(root, path).is_ok_and(|look| !record.is_intact(&look));
            if matches!(record.before, PriorState::Nothing | PriorState::Kept) && !record.is_directory() && !is_input()
            {
                unwritten.insert(path.clone());
            }
        }
        root.before_writing(unwritten)
    }

    /// The paths that others write to as well, if the agent may take its part out of them.
    pub fn shared(self, manifest: &Manifest) -> impl Iterator<Item = &str> {
        let may_remove = self.removes != Removes::Nothing;
        let shared = manifest.paths.iter().filter(move |(_, record)| may_remove && record.author == Author::Shared);
        shared.map(|(path, _)| path.as_str())
    }

    /// Turns an error into a warning, if the rules are lenient.
    pub(super) fn excuse(self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if self.is_lenient => {
                tracing::warn!("on this machine, {error}");
                Ok(())
            }
            outcome => outcome,
        }
    }
}
