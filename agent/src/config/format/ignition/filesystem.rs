//! `storage.filesystems` → disks, as far as that can be done on a booted system.

use super::check::Checker;
use super::config::{given, v3};
use crate::base::problem::Place;
use crate::config::spec::Disk;

pub fn disk(entry: v3::Filesystem, place: &Place, checker: &mut Checker<'_>) -> Option<Disk> {
    let mut refuse = |field: &str, why: &str| checker.error(place, field, format!("`storage.filesystems`: {why}"));
    if given(&entry.uuid).is_some() {
        refuse("uuid", "`uuid` is not supported; find the filesystem by its `label`");
    }
    if entry.options.as_ref().is_some_and(|options| !options.is_empty()) {
        refuse("options", "`options` for mkfs are not supported; leave them out, or format in a pre hook");
    }
    let format = given(&entry.format).map_or_else(|| Err("it needs a `format`: xfs or ext4".into()), str::parse);
    let format = format.map_err(|why: String| refuse("format", &why));
    let mount = given(&entry.path).map(str::parse).transpose().map_err(|why: String| refuse("path", &why));
    let disk = Disk {
        format: format.ok()?,
        mount: mount.ok()?,
        label: given(&entry.label).map(Into::into),
        options: if given(&entry.path).is_some() { entry.mount_options.unwrap_or_default() } else { Vec::new() },
        ..Disk::of_device(&entry.device)
    };
    disk.check().map_err(|why| refuse("device", &why)).ok()?;
    if entry.wipe_filesystem == Some(true) {
        let rule = "it is formatted if blank, kept if it has this filesystem, and else refused";
        checker.warn(place, format!("`wipeFilesystem` is ignored, as {} is never wiped: {rule}", entry.device));
    }
    Some(disk)
}
