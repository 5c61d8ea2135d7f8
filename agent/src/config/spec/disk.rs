//! Data disks: an EBS volume or the instance store, and where it is mounted.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Located, is_default, keyed_by};
use super::value::{NodePath, Timeout};
use crate::base::limits::MOUNTS;
use crate::base::problem::Problems;

/// The system or the agent is at work in these before any disk is mounted, so no disk may cover one.
const NEEDED: [&str; 5] = ["/etc/systemd/system", "/etc/nodeboot", "/usr/bin", "/usr/lib", "/var/lib/nodeboot"];
/// No disk may be mounted at or below one of these.
const SPECIAL: [&str; 7] = ["/boot", "/dev", "/proc", "/run", "/sys", "/var/run", "/var/lib/nodeboot"];
/// mdadm keeps 32 bytes of `any:NAME`.
const ARRAY_NAME_BYTES: usize = 28;
const NAME_BYTES: usize = 100;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(description = "A data disk. It is formatted only if it is blank.")]
pub struct Disk {
    /// Also the name of its RAID array.
    pub name: String,
    /// A path below /dev, or the volume's name in the block device mapping, such as `/dev/xvdb` or `sdf`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// Takes all the instance store's disks. It does nothing on an instance type without any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_store: Option<InstanceStore>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: Filesystem,
    /// Given to a new filesystem, and required of one that is already there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Where it is mounted. With `instanceStore: mount`, the folder of the mount points 1, 2 and so on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount: Option<NodePath>,
    /// Mount options, such as `noatime`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<String>,
    /// Folders to move onto the disk, with their contents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bind: Vec<NodePath>,
    /// How long to wait for a volume that is attached late. The default is 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Timeout>,
    /// Drops the inherited disk with this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InstanceStore {
    /// One striped array.
    Raid0,
    /// One array of mirrors. It needs four disks.
    Raid10,
    /// A filesystem on each disk.
    Mount,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Filesystem {
    #[default]
    Xfs,
    Ext4,
}

impl InstanceStore {
    /// As mdadm and the kernel call it.
    pub fn level(self) -> Option<&'static str> {
        match self {
            Self::Raid0 => Some("raid0"),
            Self::Raid10 => Some("raid10"),
            Self::Mount => None,
        }
    }
}

impl Filesystem {
    pub fn name(self) -> &'static str {
        match self {
            Self::Xfs => "xfs",
            Self::Ext4 => "ext4",
        }
    }

    fn label_bytes(self) -> usize {
        match self {
            Self::Xfs => 12,
            Self::Ext4 => 16,
        }
    }
}

impl std::str::FromStr for Filesystem {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = [Self::Xfs, Self::Ext4].into_iter().find(|known| known.name() == text);
        known.ok_or_else(|| format!("the filesystem `{}` is not supported; use xfs or ext4", text.escape_debug()))
    }
}

impl fmt::Display for Filesystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Disk {
    /// A disk that is named after its device, for the formats whose disks have no name.
    pub fn of_device(device: &str) -> Self {
        let last = device.rsplit('/').next().unwrap_or_default();
        let name = last.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(NAME_BYTES).collect();
        Self { name, device: Some(device.into()), ..Self::default() }
    }

    pub fn timeout(&self) -> Timeout {
        self.timeout.unwrap_or(Timeout::minutes(5))
    }

    /// `device` as a path.
    pub fn device_path(&self) -> Option<String> {
        let device = self.device.as_ref()?;
        Some(if device.starts_with('/') { device.clone() } else { format!("/dev/{device}") })
    }

    pub fn level(&self) -> Option<&'static str> {
        self.instance_store?.level()
    }

    /// The folders whose contents are on this disk.
    pub fn folders(&self) -> impl Iterator<Item = &NodePath> {
        self.mount.iter().chain(&self.bind)
    }

    /// Names, paths and options become parts of units and commands, whichever format they came from.
    pub fn check(&self) -> Result<(), String> {
        let name = &self.name;
        let longest = if self.level().is_some() { ARRAY_NAME_BYTES } else { NAME_BYTES };
        if !is_plain(name, "") || name.len() > longest || name.starts_with(['-', '.']) {
            let shown = name.escape_debug();
            return Err(format!("`{shown}` is not a disk's name; use up to {longest} letters, digits and -_."));
        }
        if self.skip {
            return Ok(());
        }
        let checked = self.check_device().and_then(|()| self.check_filesystem()).and_then(|()| self.check_folders());
        checked.map_err(|why| format!("the disk `{name}` {why}"))
    }

    fn check_device(&self) -> Result<(), String> {
        match (self.device_path(), self.instance_store) {
            (Some(_), Some(_)) => Err("has both `device` and `instanceStore`; keep one".into()),
            (None, None) => Err("needs `device` or `instanceStore`".into()),
            (None, Some(_)) => Ok(()),
            (Some(path), None) if !path.starts_with("/dev/") || path.parse::<NodePath>().is_err() => {
                Err(format!("names `{}`, which is no device; write one such as /dev/xvdb", path.escape_debug()))
            }
            (Some(path), None) if is_root_name(&path) => {
                Err(format!("names {path}, which is the root disk; name a data volume, such as /dev/xvdb"))
            }
            (Some(path), None) if is_partition_name(&path) => {
                Err(format!("names {path}, which is a partition; only a whole disk is supported"))
            }
            (Some(_), None) => Ok(()),
        }
    }

    fn check_filesystem(&self) -> Result<(), String> {
        let format = self.format;
        let longest = self.format.label_bytes();
        if self.label.as_ref().is_some_and(|label| !is_plain(label, "") || label.len() > longest) {
            return Err(format!(
                "has a `label` that {format} cannot take; use up to {longest} letters, digits and -_."
            ));
        }
        match self.options.iter().find(|option| !is_plain(option, "=,:/+")) {
            Some(option) => Err(format!("has `{}` in `options`; write one such as noatime", option.escape_debug())),
            None => Ok(()),
        }
    }

    fn check_folders(&self) -> Result<(), String> {
        let is_only_formatted = self.device.is_some() && self.bind.is_empty() && self.options.is_empty();
        if self.mount.is_none() && !is_only_formatted {
            return Err("needs `mount`, the folder to mount it on".into());
        }
        if self.instance_store == Some(InstanceStore::Mount) && !self.bind.is_empty() {
            return Err("has a filesystem on each disk, so `bind` has no one place to go; use raid0".into());
        }
        for folder in self.folders().map(NodePath::as_str) {
            // The path becomes the name of a mount unit, in which an escaped character takes four bytes.
            if !is_plain(folder, "/") || folder.len() + 3 * folder.matches(['-', '.']).count() > 240 {
                return Err(format!("cannot be mounted at `{folder}`; use up to 240 letters, digits and -_./"));
            }
            let covered = NEEDED.iter().find(|needed| Path::new(needed).starts_with(folder));
            if let Some(path) = covered.or(SPECIAL.iter().find(|special| Path::new(folder).starts_with(special))) {
                return Err(format!(
                    "cannot be mounted at {folder}, as {path} must stay as it is; choose another folder"
                ));
            }
        }
        let mut seen = HashMap::new();
        for second in &self.bind {
            if let Some(first) = seen.insert(last_name(second), second) {
                return Err(format!("would keep {first} and {second} under one name; bind only one"));
            }
        }
        Ok(())
    }
}

/// A bound folder is kept on its disk under this name, as by the EKS image's own script.
pub fn last_name(folder: &NodePath) -> &str {
    folder.as_str().rsplit('/').next().unwrap_or_default()
}

/// The rules that span disks, and so layers.
pub fn check_disks(disks: &[Located<Disk>], problems: &mut Problems) {
    let mounts: usize = disks.iter().map(|disk| 1 + disk.bind.len()).sum();
    if mounts > MOUNTS
        && let Some(last) = disks.last()
    {
        return problems.error(&last.place, format!("there are more than {MOUNTS} disks and bound folders; use fewer"));
    }
    let mut devices = HashMap::new();
    let mut folders: Vec<(&NodePath, &Located<Disk>)> = Vec::new();
    for disk in disks {
        if problems.check(&disk.place, disk.check()).is_none() {
            continue;
        }
        let name = &disk.name;
        let device = disk.device_path().unwrap_or_else(|| "the instance store".into());
        if let Some(Located { value: other, place }) = devices.insert(device.clone(), disk) {
            let message = format!("the disk `{name}` takes {device}, as `{}` does at {place}; keep one", other.name);
            problems.error(&disk.place, message);
        }
        for folder in disk.folders() {
            if let Some((taken, other)) = folders.iter().find(|(taken, _)| overlap(taken.as_str(), folder.as_str())) {
                let at = &other.place;
                let other = &other.name;
                let message =
                    format!("{folder} overlaps {taken}, which is on the disk `{other}` at {at}; keep them apart");
                problems.error(&disk.place, message);
            }
            folders.push((folder, disk));
        }
    }
}

/// Whether one path is the other, or lies in it.
pub fn overlap(a: &str, b: &str) -> bool {
    Path::new(a).starts_with(b) || Path::new(b).starts_with(a)
}

fn is_plain(text: &str, more: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c) || more.contains(c))
}

/// The names that EC2, Flatcar and Fedora CoreOS keep for the root. The node itself knows it under any other.
fn is_root_name(path: &str) -> bool {
    let names = ["xvda", "sda", "sda1", "root", "disk/by-label/root", "disk/by-id/coreos-boot-disk"];
    names.iter().any(|name| path.eq_ignore_ascii_case(&format!("/dev/{name}")))
}

fn is_partition_name(path: &str) -> bool {
    let stem = path.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_numbered = stem.len() < path.len()
        && (stem.ends_with("-part")
            || (stem.starts_with("/dev/nvme") && stem.ends_with('p'))
            || ["/dev/sd", "/dev/xvd"].iter().any(|start| stem.starts_with(start)));
    is_numbered || path.starts_with("/dev/disk/by-part")
}

keyed_by!(name: Disk);
