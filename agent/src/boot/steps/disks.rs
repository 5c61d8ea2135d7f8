//! The disks step. It comes before any file is staged, since files may belong on the disks.

use crate::base::error::Result;
use crate::boot::machine::Machine;
use crate::boot::report::Step;
use crate::boot::report::progress::{Progress, count};
use crate::config::spec::{Disk, NodePath};
use crate::desired::disks::Filesystems;
use crate::host::Root;
use crate::write::disks::{InUse, mount_all, stored};
use crate::write::manifest::{Look, Manifest};
use crate::write::undo::UndoEntry;

pub fn mount(disks: &[Disk], in_use: InUse, machine: &Machine, progress: &mut Progress) -> Result<Filesystems> {
    if disks.is_empty() {
        return Ok(Filesystems::new());
    }
    progress.add(Step::Disks);
    if let Some(why) = machine.skips(Step::Disks) {
        progress.skip(Step::Disks, why);
        return Ok(Filesystems::new());
    }
    progress.begin(Step::Disks);
    let mounted = mount_all(&machine.root, disks, in_use)?;
    progress.end(count(mounted.len(), "filesystem"));
    Ok(mounted)
}

/// To format a disk has no way back, and to unmount one could take it from under a program that has begun to use it.
pub fn lasting_changes(disks: &[Disk], machine: &Machine) -> Vec<UndoEntry> {
    if machine.skips(Step::Disks).is_some() || disks.is_empty() {
        return Vec::new();
    }
    let known = stored(&machine.root).unwrap_or_default();
    let is_new = |disk: &&Disk| !known.iter().any(|stored| serde_json::json!(stored) == serde_json::json!(disk));
    let stays = |disk: &Disk| {
        UndoEntry::Stays(format!("the disk `{}` stays formatted and mounted, if it got that far", disk.name))
    };
    disks.iter().filter(is_new).map(stays).collect()
}

/// One of the agent's files that is gone or older, as on a disk that a stop and start has blanked.
pub fn lost_file<'a>(root: &Root, manifest: &'a Manifest) -> Option<&'a str> {
    let mut lasting = manifest.paths.iter().filter(|(path, _)| !NodePath::trusted(*path).is_volatile());
    let lost = lasting.find(|(path, record)| !Look::at(root, path).is_ok_and(|look| record.is_intact(&look)));
    lost.map(|(path, _)| path.as_str())
}
