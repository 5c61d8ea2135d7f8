//! What the kernel would refuse halfway through: read-only mounts, mount points and immutable files.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::change::Change;
use crate::base::error::{Error, Result};
use crate::desired::model::Kind;
use crate::host::mounts::Mounts;
use crate::host::{Root, is_privileged};

pub fn check(root: &Root, changes: &[Change]) -> Result<()> {
    let mounts = LazyLock::new(|| Mounts::read().unwrap_or_default());
    let mount_of = |path: &Path| {
        mounts.folders().filter(|mount| path.starts_with(mount)).max_by_key(|mount| mount.as_os_str().len())
    };
    let mut anchors = HashSet::new();
    let writes = |change: &&Change| change.is_shown() && (change.put.is_some() || change.sets_attributes_in_place());
    for change in changes.iter().filter(writes) {
        let refuse = |why: String| Err(Error::failed(format!("cannot write {}: {why}", change.path)));
        if change.put.is_some() && anchors.insert(&change.anchor) {
            match access(&*change.anchor, AccessFlags::W_OK) {
                // A plan for the running system is one for root.
                Err(Errno::EACCES) if root.is_live() && !is_privileged() => {}
                Ok(()) | Err(Errno::ENOENT) => {}
                Err(errno) => {
                    return refuse(format!(
                        "{}; choose another path, or make {} writable",
                        errno.desc(),
                        root.shown(&change.anchor)
                    ));
                }
            }
        }
        if let Some(Kind::HardLink(other)) = &change.put
            && mount_of(&root.resolve_entry(other)?) != mount_of(&change.anchor)
        {
            return refuse(format!("its target {other} is on another mount; make it a symbolic link"));
        }
        if change.found.as_ref().is_none_or(|found| found.at != change.target) {
            continue;
        }
        if change.put.is_some()
            && let Some(mount) = mounts.folders().find(|mount| mount.starts_with(&change.target))
        {
            return refuse(format!(
                "{} is a mount point, which cannot be replaced; unmount it, or choose another path",
                root.shown(mount)
            ));
        }
        if let Some(fixed) = unchangeable(&change.target, change.put.is_some()) {
            return refuse(format!("{} is immutable or read-only; see lsattr and findmnt", root.shown(&fixed)));
        }
    }
    Ok(())
}

/// The first path at or below `path` that even root may not write to.
fn unchangeable(path: &Path, with_contents: bool) -> Option<PathBuf> {
    let found = path.symlink_metadata().ok().filter(|found| !found.is_symlink())?;
    if matches!(access(path, AccessFlags::W_OK), Err(Errno::EPERM | Errno::EROFS)) {
        return Some(path.into());
    }
    if !found.is_dir() || !with_contents {
        return None;
    }
    let entries = fs::read_dir(path).ok()?;
    entries.flatten().find_map(|entry| unchangeable(&entry.path(), true))
}
