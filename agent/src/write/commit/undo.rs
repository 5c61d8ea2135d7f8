//! Changes to the disk that can be taken back. They are, when this is dropped, unless it is told to forget them.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::warn::OrWarn;
use crate::config::spec::{Mode, Timeout};
use crate::host::store::exchange;
use crate::host::{Attributes, Ids, Root, if_present, process, selinux, sync};

pub struct Undo {
    root: Root,
    reversals: Vec<Reversal>,
}

/// What takes one change back.
pub enum Reversal {
    /// A file, a link, or a directory if nothing has been put in it since.
    Remove(PathBuf),
    RemoveTree(PathBuf),
    Move {
        from: PathBuf,
        to: PathBuf,
    },
    SetAttributes(PathBuf, Attributes),
    Run(Box<Command>),
}

impl Undo {
    pub fn new(root: &Root) -> Self {
        Self { root: root.clone(), reversals: Vec::new() }
    }

    pub fn push(&mut self, reversal: Reversal) {
        self.reversals.push(reversal);
    }

    pub fn forget(&mut self) {
        self.reversals.clear();
    }

    /// Where nothing is.
    pub fn create(&mut self, staged: &Path, target: &Path) -> io::Result<()> {
        fs::rename(staged, target)?;
        self.push(Reversal::Remove(target.into()));
        Ok(())
    }

    /// What is there goes `aside`. Unless it is a directory, the path is never without one of the two.
    pub fn replace(&mut self, staged: &Path, target: &Path, aside: PathBuf) -> io::Result<()> {
        match if_present(target.symlink_metadata())? {
            None => {}
            Some(found) if !found.is_dir() && exchange(staged, target).is_ok() => {
                self.push(Reversal::Move { from: staged.into(), to: target.into() });
                return Ok(());
            }
            Some(_) => self.move_aside(target, aside)?,
        }
        self.create(staged, target)
    }

    pub fn move_aside(&mut self, target: &Path, aside: PathBuf) -> io::Result<()> {
        self.push(Reversal::Move { from: aside.clone(), to: target.into() });
        move_tree(target, &aside)
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        let (mut folders, mut restored) = (HashSet::new(), Vec::new());
        while let Some(reversal) = self.reversals.pop() {
            let (path, outcome) = match reversal {
                Reversal::Run(command) => {
                    process::output(*command, &[], Timeout::minutes(5)).map(drop).or_warn();
                    continue;
                }
                Reversal::Remove(path) if !path.is_symlink() && path.is_dir() => (path.clone(), fs::remove_dir(path)),
                Reversal::Remove(path) => (path.clone(), fs::remove_file(path)),
                Reversal::RemoveTree(path) => (path.clone(), fs::remove_dir_all(path)),
                Reversal::Move { from, to } => (to.clone(), move_tree(&from, &to).inspect(|()| restored.push(to))),
                Reversal::SetAttributes(path, old) => (path.clone(), restore_attributes(&path, old)),
            };
            if let Err(error) = if_present(outcome) {
                tracing::warn!("{} could not be put back as it was: {error}", self.root.shown(&path));
            }
            folders.extend(path.parent().map(PathBuf::from));
        }
        let folders: Vec<_> = folders.iter().map(PathBuf::as_path).filter(|folder| folder.is_dir()).collect();
        if !folders.is_empty() {
            let labelled = selinux::relabel(&self.root, restored.iter().map(PathBuf::as_path));
            labelled.and(sync::all(&folders, &folders)).or_warn();
        }
    }
}

pub fn set_attributes(path: &Path, mode: Option<Mode>, ids: Ids) -> io::Result<()> {
    // The owner goes first, because changing it clears the setuid bit.
    if ids != Ids::default() {
        lchown(path, ids.user, ids.group)?;
    }
    mode.filter(|_| !path.is_symlink()).map_or(Ok(()), |mode| fs::set_permissions(path, Permissions::from_mode(mode.0)))
}

pub fn restore_attributes(path: &Path, old: Attributes) -> io::Result<()> {
    set_attributes(path, Some(old.mode), Ids::for_copy_of(old))
}

/// overlayfs cannot rename a directory of its image, so that one goes piece by piece. So does the way back from halfway.
fn move_tree(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error)
            if from.is_dir() && matches!(error.kind(), ErrorKind::CrossesDevices | ErrorKind::DirectoryNotEmpty) =>
        {
            let attributes = Attributes::of(&from.symlink_metadata()?);
            fs::create_dir_all(to)?;
            restore_attributes(to, attributes)?;
            for name in fs::read_dir(from)?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()? {
                move_tree(&from.join(&name), &to.join(&name))?;
            }
            fs::remove_dir(from)
        }
        outcome => outcome,
    }
}
