//! The disks step. It comes before any file is staged, and is never rolled back.

use super::progress::count;
use super::run::Run;
use crate::base::error::Result;
use crate::boot::report::Step;
use crate::config::spec::{Disk, NodePath};
use crate::desired::disks::Filesystems;
use crate::host::Root;
use crate::write::disks::{InUse, mount_all};
use crate::write::manifest::{Look, Manifest};

pub fn mount(Run { machine, progress, .. }: &mut Run, disks: &[Disk], in_use: InUse) -> Result<Filesystems> {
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

/// One of the agent's files that is gone or older, as on a disk that a stop and start has blanked.
pub fn lost_file<'a>(root: &Root, manifest: &'a Manifest) -> Option<&'a str> {
    let mut lasting = manifest.paths.iter().filter(|(path, _)| !NodePath::trusted(*path).is_volatile());
    let lost = lasting.find(|(path, record)| !Look::at(root, path).is_ok_and(|look| record.is_intact(&look)));
    lost.map(|(path, _)| path.as_str())
}
