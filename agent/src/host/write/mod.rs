//! Puts files, directories and links in place, in three moves.
//!
//! 1. `Plan::new` looks at the node and refuses what cannot be done. It changes nothing.
//! 2. `Plan::stage` makes every file whole in staging, with its final mode and owner.
//! 3. `Staged::commit` renames them into place, and returns once all of it is durable.

mod commit;
mod ledger;
mod plan;
mod stage;

pub use ledger::Ledger;
pub use plan::Plan;

use crate::fetch::Blob;
use crate::spec::{Directory, File, Link, Mode, NodePath, Owner};

#[derive(Clone)]
pub struct Item {
    pub path: NodePath,
    pub kind: Kind,
    pub mode: Option<Mode>,
    pub owner: Option<Owner>,
    pub overwrite: Option<bool>,
    /// Of a file: its mode if it is new and has no `mode`.
    pub mode_if_new: Option<Mode>,
    /// Of a directory: parents that have to be made get its mode and owner.
    pub covers_new_parents: bool,
    /// Of a link: without `overwrite`, even the same link is in the way.
    pub must_be_new: bool,
}

#[derive(Clone)]
pub enum Kind {
    File {
        /// `None` keeps what is there.
        contents: Option<Blob>,
        appended: Vec<Blob>,
        secret: bool,
    },
    Directory,
    Symlink(String),
    HardLink(String),
    /// Removes a file or link.
    Absent,
}

impl Item {
    pub fn new(path: NodePath, kind: Kind) -> Self {
        Self {
            path,
            kind,
            mode: None,
            owner: None,
            overwrite: None,
            mode_if_new: None,
            covers_new_parents: false,
            must_be_new: false,
        }
    }

    pub fn file(file: &File, contents: Option<Blob>, appended: Vec<Blob>) -> Self {
        let secret = file.is_secret();
        Self {
            mode: file.mode.or(secret.then_some(Mode(0o600))),
            owner: file.owner.clone(),
            overwrite: file.overwrite,
            mode_if_new: file.mode_if_new,
            ..Self::new(file.path.clone(), Kind::File { contents, appended, secret })
        }
    }

    pub fn directory(directory: &Directory) -> Self {
        let Directory { path, mode, owner, overwrite, covers_new_parents, .. } = directory.clone();
        Self { mode, owner, overwrite, covers_new_parents, ..Self::new(path, Kind::Directory) }
    }

    pub fn link(link: &Link) -> Self {
        let Link { path, target, hard, owner, overwrite, must_be_new, .. } = link.clone();
        let kind = if hard { Kind::HardLink(target) } else { Kind::Symlink(target) };
        Self { owner, overwrite, must_be_new, ..Self::new(path, kind) }
    }
}
