//! From what a device holds to what is done with it.
//!
//! The record of an earlier mount can keep a device from being formatted, but never causes it to be.

use crate::config::spec::{Disk, InstanceStore};

/// A block device, as blkid and the kernel describe it.
#[derive(Clone, Debug, Default)]
pub struct Device {
    pub path: String,
    pub contents: DiskContents,
    pub is_root: bool,
    pub is_partition: bool,
    /// It is an EBS volume that has had a filesystem on this instance.
    pub was_mounted: bool,
    /// The device that is built on this one.
    pub holder: Option<DiskHolder>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DiskContents {
    /// blkid read the device, and found no signature at all.
    Blank,
    PartitionTable,
    /// A filesystem, an array's member, swap, LUKS and so on.
    Signature {
        kind: String,
        label: String,
        uuid: String,
    },
    /// Several signatures, or one that blkid did not name.
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskHolder {
    pub path: String,
    /// Only a running array has one.
    pub level: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum FilesystemAction {
    Format,
    Reuse,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ArrayAction {
    Create,
    /// From these members, once the array that udev left half assembled is stopped.
    Assemble {
        members: Vec<String>,
        stop: Option<String>,
    },
    /// It is running, at this path.
    Reuse(String),
}

const MEMBER: &str = "linux_raid_member";
const UNTOUCHED: &str = "Nothing on it was changed; describe the disk as it is, or use a blank one";

impl DiskContents {
    /// From the exit status and output of `blkid --probe --output export`.
    pub fn from_blkid(status: Option<i32>, printed: &str) -> Self {
        let value = |key: &str| printed.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        let text = |key| value(key).unwrap_or_default().to_owned();
        match (status, value("PTTYPE"), value("TYPE")) {
            // It also exits with 2 for a device that it cannot open, but then it says so.
            (Some(2), ..) if printed.trim().is_empty() => Self::Blank,
            (Some(0), Some(_), _) => Self::PartitionTable,
            (Some(0), None, Some(kind)) => {
                Self::Signature { kind: kind.into(), label: text("LABEL"), uuid: text("UUID") }
            }
            _ => Self::Unknown,
        }
    }

    pub fn uuid(&self) -> Option<&str> {
        match self {
            Self::Signature { uuid, .. } if !uuid.is_empty() => Some(uuid),
            _ => None,
        }
    }

    /// The name of the array that it is a member of, less the host that made it.
    fn array(&self) -> Option<&str> {
        match self {
            Self::Signature { kind, label, .. } if kind == MEMBER => label.rsplit(':').next(),
            _ => None,
        }
    }

    fn describe(&self) -> String {
        match (self, self.array()) {
            (_, Some(array)) => format!("a part of the RAID array `{array}`"),
            (Self::Blank, _) => "nothing".into(),
            (Self::PartitionTable, _) => "a partition table".into(),
            (Self::Signature { kind, label, .. }, _) if label.is_empty() => kind.clone(),
            (Self::Signature { kind, label, .. }, _) => format!("{kind} with the label `{label}`"),
            (Self::Unknown, _) => "data that blkid cannot name".into(),
        }
    }
}

impl Device {
    fn check_is_data_disk(&self) -> Result<(), String> {
        let path = &self.path;
        if self.is_root {
            return Err(format!("{path} is the root disk; name a data volume"));
        }
        if self.is_partition {
            return Err(format!("{path} is a partition; only a whole disk is supported"));
        }
        Ok(())
    }

    fn check_is_free(&self) -> Result<(), String> {
        match &self.holder {
            Some(holder) => Err(format!("{} is in use as a part of {}; name another device", self.path, holder.path)),
            None => Ok(()),
        }
    }

    fn refusal(&self, wanted: &str) -> String {
        format!("{} holds {}, and not {wanted}. {UNTOUCHED}", self.path, self.contents.describe())
    }
}

/// For the device that is to hold the filesystem: a volume, one disk of the instance store, or the array.
pub fn filesystem(disk: &Disk, device: &Device) -> Result<FilesystemAction, String> {
    device.check_is_data_disk()?;
    let action = match &device.contents {
        DiskContents::Blank if device.was_mounted => {
            return Err(format!(
                "{} has been mounted here before, and now shows no filesystem, so it may be damaged. Nothing on it was \
                 changed; take a snapshot and repair it, or attach a new volume in its place",
                device.path
            ));
        }
        DiskContents::Blank => FilesystemAction::Format,
        DiskContents::Signature { kind, label, .. }
            if kind == disk.format.name() && disk.label.as_ref().is_none_or(|wanted| wanted == label) =>
        {
            FilesystemAction::Reuse
        }
        _ => {
            let labelled = disk.label.as_ref().map(|label| format!(" with the label `{label}`"));
            return Err(device.refusal(&format!("{}{}", disk.format, labelled.unwrap_or_default())));
        }
    };
    device.check_is_free()?;
    Ok(action)
}

/// For all the disks of the instance store.
pub fn array(disk: &Disk, devices: &[Device]) -> Result<ArrayAction, String> {
    let name = disk.name.as_str();
    let level = disk.level().unwrap_or_default();
    let has_mirrors = disk.instance_store == Some(InstanceStore::Raid10);
    devices.iter().try_for_each(Device::check_is_data_disk)?;
    let (members, others): (Vec<_>, Vec<_>) = devices.iter().partition(|device| device.contents.array() == Some(name));
    let wanted = format!("a part of the array `{name}`");
    // An array of mirrors runs without a disk that was replaced.
    let may_be_blank = members.is_empty() || has_mirrors;
    if let Some(other) = others.iter().find(|other| other.contents != DiskContents::Blank) {
        return Err(other.refusal(&wanted));
    }
    if !may_be_blank && let (Some(blank), Some(member)) = (others.first(), members.first()) {
        return Err(format!("{} is blank, but {} holds {wanted}. {UNTOUCHED}", blank.path, member.path));
    }
    others.iter().try_for_each(|other| other.check_is_free())?;
    let Some(first) = members.first() else {
        let count = devices.len();
        if has_mirrors && count < 4 {
            return Err(format!("raid10 needs 4 disks, and the instance store has {count}; use raid0"));
        }
        return Ok(ArrayAction::Create);
    };
    if let Some(other) = members.iter().find(|member| member.contents.uuid() != first.contents.uuid()) {
        return Err(format!("{} and {} are parts of two arrays called `{name}`. {UNTOUCHED}", first.path, other.path));
    }
    match members.iter().find_map(|member| member.holder.as_ref()) {
        Some(DiskHolder { path, level: Some(found) }) if found == level => Ok(ArrayAction::Reuse(path.clone())),
        Some(DiskHolder { path, level: Some(found) }) => {
            Err(format!("{path} is {found}, and not {level}. {UNTOUCHED}"))
        }
        stopped => Ok(ArrayAction::Assemble {
            members: members.iter().map(|member| member.path.clone()).collect(),
            stop: stopped.map(|holder| holder.path.clone()),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLANK: (i32, &str) = (2, "");
    const XFS: (i32, &str) = (0, "DEVNAME=/dev/a\nLABEL=data\nUUID=1\nTYPE=xfs\nUSAGE=filesystem\n");
    const OURS: (i32, &str) = (0, "UUID=1\nUUID_SUB=7\nLABEL=any:scratch\nTYPE=linux_raid_member\n");

    fn device(name: &str, (status, printed): (i32, &str)) -> Device {
        Device {
            path: format!("/dev/{name}"),
            contents: DiskContents::from_blkid(Some(status), printed),
            ..Device::default()
        }
    }

    fn held(device: Device, level: Option<&str>) -> Device {
        Device { holder: Some(DiskHolder { path: "/dev/md127".into(), level: level.map(Into::into) }), ..device }
    }

    #[track_caller]
    fn assert_decides(decided: Result<impl std::fmt::Debug, String>, expected: &str) {
        let said = decided.map_or_else(|why| format!("refused: {why}"), |action| format!("{action:?}"));
        assert!(said.starts_with(expected), "{said}\nis not\n{expected}");
    }

    #[test]
    fn only_a_blank_device_is_formatted() {
        let a = |blkid| device("a", blkid);
        let table = [
            (a(BLANK), None, "Format"),
            (a(XFS), None, "Reuse"),
            (a(XFS), Some("data"), "Reuse"),
            (
                a(XFS),
                Some("etcd"),
                "refused: /dev/a holds xfs with the label `data`, and not xfs with the label `etcd`",
            ),
            (a((0, "TYPE=ext4\n")), None, "refused: /dev/a holds ext4, and not xfs. Nothing on it was changed"),
            (a((0, "TYPE=crypto_LUKS\n")), None, "refused: /dev/a holds crypto_LUKS"),
            (a((0, "PTUUID=1\nPTTYPE=gpt\n")), None, "refused: /dev/a holds a partition table"),
            (a((0, "TYPE=xfs\nPTTYPE=dos\n")), None, "refused: /dev/a holds a partition table"),
            (a(OURS), None, "refused: /dev/a holds a part of the RAID array `scratch`"),
            (a((8, "ambivalent result")), None, "refused: /dev/a holds data that blkid cannot name"),
            (a((2, "error: /dev/a: Permission denied")), None, "refused: /dev/a holds data that blkid cannot name"),
            (a((0, "")), None, "refused: /dev/a holds data that blkid cannot name"),
            (a((4, "")), None, "refused: /dev/a holds data that blkid cannot name"),
            (Device { was_mounted: true, ..a(BLANK) }, None, "refused: /dev/a has been mounted here before"),
            (Device { was_mounted: true, ..a(XFS) }, None, "Reuse"),
            (Device { is_root: true, ..a(XFS) }, None, "refused: /dev/a is the root disk"),
            (Device { is_partition: true, ..a(BLANK) }, None, "refused: /dev/a is a partition"),
            (held(a(BLANK), None), None, "refused: /dev/a is in use as a part of /dev/md127"),
        ];
        for (device, label, expected) in table {
            assert_decides(filesystem(&Disk { label: label.map(Into::into), ..Disk::default() }, &device), expected);
        }
    }

    #[test]
    fn an_array_is_made_only_of_blank_disks() {
        use InstanceStore::{Raid0, Raid10};
        let (a, b) = (|blkid| device("a", blkid), |blkid| device("b", blkid));
        let by_another_host = (0, "UUID=1\nLABEL=ip-10-0-1-23:scratch\nTYPE=linux_raid_member\n");
        let namesake = (0, "UUID=2\nLABEL=scratch\nTYPE=linux_raid_member\n");
        let foreign = (0, "UUID=1\nLABEL=any:theirs\nTYPE=linux_raid_member\n");
        let table = [
            (Raid0, vec![a(BLANK)], "Create"),
            (Raid0, vec![a(BLANK), b(BLANK)], "Create"),
            (Raid10, vec![a(BLANK); 4], "Create"),
            (Raid10, vec![a(BLANK); 3], "refused: raid10 needs 4 disks, and the instance store has 3"),
            (Raid0, vec![a(OURS), b(OURS)], r#"Assemble { members: ["/dev/a", "/dev/b"], stop: None }"#),
            (Raid0, vec![held(a(OURS), None)], r#"Assemble { members: ["/dev/a"], stop: Some("/dev/md127") }"#),
            (Raid0, vec![held(a(by_another_host), Some("raid0"))], r#"Reuse("/dev/md127")"#),
            (Raid10, vec![held(a(OURS), Some("raid10")), b(BLANK)], r#"Reuse("/dev/md127")"#),
            (Raid10, vec![held(a(OURS), Some("raid0"))], "refused: /dev/md127 is raid0, and not raid10"),
            (Raid0, vec![a(OURS), b(BLANK)], "refused: /dev/b is blank, but /dev/a holds a part of the array"),
            (Raid0, vec![a(BLANK), b(XFS)], "refused: /dev/b holds xfs with the label `data`, and not a part of"),
            (Raid0, vec![a(foreign), b(foreign)], "refused: /dev/a holds a part of the RAID array `theirs`"),
            (Raid0, vec![a(OURS), b(namesake)], "refused: /dev/a and /dev/b are parts of two arrays"),
            (Raid0, vec![a(BLANK), held(b(BLANK), None)], "refused: /dev/b is in use"),
            (Raid0, vec![Device { is_root: true, ..a(BLANK) }], "refused: /dev/a is the root disk"),
        ];
        for (layout, devices, expected) in table {
            let disk = Disk { name: "scratch".into(), instance_store: Some(layout), ..Disk::default() };
            assert_decides(array(&disk, &devices), expected);
        }
    }
}
