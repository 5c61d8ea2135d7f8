//! Puts files and accounts back. Each entry can tell whether it has happened, so this may be cut short and repeated.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use super::UndoEntry;
use crate::base::error::{Context, Result};
use crate::base::paths;
use crate::base::warn::OrWarn;
use crate::config::spec::{Mode, Timeout};
use crate::host::{FileAttributes, Ids, Root, if_present, is_privileged, process, selinux, sync};

/// Reverses the entries, the last one first, and flushes the result.
pub fn put_back(root: &Root, entries: &[UndoEntry]) -> Result<()> {
    let mut touched = Vec::new();
    for entry in entries.iter().rev() {
        touched.extend(reverse(root, entry)?);
    }
    let present = touched.iter().filter(|path| path.symlink_metadata().is_ok());
    selinux::relabel(root, present.map(PathBuf::as_path))?;
    // A file's own mode and owner are not flushed with its folder.
    let themselves =
        touched.iter().map(PathBuf::as_path).filter(|path| !path.is_symlink() && (path.is_file() || path.is_dir()));
    let folders = touched.iter().filter_map(|path| path.parent()).filter(|folder| folder.is_dir());
    let all = Vec::from_iter(BTreeSet::from_iter(themselves.chain(folders)));
    sync::all(&all, &all)
}

/// Gives the path that it was about.
fn reverse(root: &Root, entry: &UndoEntry) -> Result<Option<PathBuf>> {
    let at = |path: &str| root.resolve_entry(path);
    let (target, outcome) = match entry {
        UndoEntry::Create(staged, target) => (target, take_out(&at(target)?, &at(staged)?)),
        UndoEntry::Replace(staged, ..) if is_there(&at(staged)?) => return Ok(None),
        UndoEntry::Replace(_, target, old)
        | UndoEntry::MoveAside(target, old)
        | UndoEntry::Copied { copy: old, target } => (target, bring_back(root, &at(old)?, &at(target)?)),
        UndoEntry::Attributes { target, mode, user, group } => {
            let ids = if is_privileged() { Ids { user: Some(*user), group: Some(*group) } } else { Ids::default() };
            (target, set_attributes(&at(target)?, Some(*mode), ids))
        }
        UndoEntry::Absent(target) => (target, remove_unless_it_holds_more(&at(target)?)),
        UndoEntry::AbsentTree(target) => (target, fs::remove_dir_all(at(target)?)),
        UndoEntry::Run(words) => {
            if let Some((program, arguments)) = words.split_first() {
                let mut command = process::system_tool(program);
                command.args(arguments);
                process::output(command, &[], Timeout::minutes(5)).map(drop).or_warn();
            }
            return Ok(None);
        }
        _ => return Ok(None),
    };
    if_present(outcome).context(|| {
        format!(
            "{target} cannot be put back as it was, so the node has part of a change. The next run tries again; \
             to keep the files as they are, remove {}",
            paths::UNDO
        )
    })?;
    at(target).map(Some)
}

fn is_there(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Afterwards `staged` exists, as it did before the rename.
fn take_out(target: &Path, staged: &Path) -> io::Result<()> {
    // Without its staging area, a mount has been emptied or is not there, and nothing on it is the change's.
    if is_there(staged) || !staged.parent().is_some_and(is_folder) {
        return Ok(());
    }
    if is_there(target) && !is_folder(target) {
        return fs::rename(target, staged);
    }
    if_present(remove_unless_it_holds_more(target))?;
    fs::File::create(staged).map(drop)
}

/// What a hook or a service has put in a new folder is theirs.
fn remove_unless_it_holds_more(path: &Path) -> io::Result<()> {
    if !is_folder(path) {
        return fs::remove_file(path);
    }
    match fs::remove_dir(path) {
        Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::ResourceBusy) => Ok(()),
        outcome => outcome,
    }
}

fn bring_back(root: &Root, old: &Path, target: &Path) -> io::Result<()> {
    if !is_there(old) {
        return Ok(());
    }
    if is_there(target) && is_folder(target) != is_folder(old) {
        let mut beside = target.as_os_str().to_owned();
        beside.push(format!(".undone-{}", std::process::id()));
        fs::rename(target, &beside)?;
        let (target, beside) = (root.shown(target), root.shown(Path::new(&beside)));
        tracing::warn!("what another program had put at {target} was in the way, and is now {beside}");
    }
    move_tree(old, target)
}

pub fn set_attributes(path: &Path, mode: Option<Mode>, ids: Ids) -> io::Result<()> {
    // The owner goes first, because changing it clears the setuid bit.
    if ids != Ids::default() {
        lchown(path, ids.user, ids.group)?;
    }
    match mode {
        Some(mode) if !path.is_symlink() => fs::set_permissions(path, Permissions::from_mode(mode.0)),
        _ => Ok(()),
    }
}

pub fn restore_attributes(path: &Path, old: FileAttributes) -> io::Result<()> {
    set_attributes(path, Some(old.mode), Ids::for_copy_of(old))
}

/// overlayfs cannot rename a directory of its image, so that one goes piece by piece. So does the way back from halfway.
pub fn move_tree(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error)
            if from.is_dir() && matches!(error.kind(), ErrorKind::CrossesDevices | ErrorKind::DirectoryNotEmpty) =>
        {
            let attributes = FileAttributes::of(&from.symlink_metadata()?);
            fs::create_dir_all(to)?;
            restore_attributes(to, attributes)?;
            let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name()));
            for name in names.collect::<io::Result<Vec<_>>>()? {
                move_tree(&from.join(&name), &to.join(&name))?;
            }
            fs::remove_dir(from)
        }
        outcome => outcome,
    }
}
