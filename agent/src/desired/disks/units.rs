//! The files that mount the disks on every boot, before any service that could need them.
//!
//! A plain mount unit cannot rebuild an array that a stop and start has blanked. So a service prepares and
//! mounts the disks, and the mount units are there for other units to depend on.

use std::fmt::Write;
use std::path::Path;

use crate::config::spec::{Disk, File, InstanceStore, NodePath, UNIT_DIRECTORY, last_name};

pub const SERVICE: &str = "nodeboot-disks.service";
/// The service's input: the document's `disks`.
pub const LIST: &str = "/etc/nodeboot/disks.json";
/// Holds a link to the device of each filesystem that this boot has prepared. Device names change between boots.
pub const LINKS: &str = "/run/nodeboot-disks";
const GUARD: &str = "20-nodeboot-disks.conf";
const GUARDED: [&str; 2] = ["containerd.service", "kubelet.service"];

/// `agent` is the path of this program on the node. A mount unit for which `is_taken` holds is the user's own.
pub fn files(disks: &[Disk], agent: &str, is_taken: impl Fn(&str) -> bool) -> Vec<File> {
    let mut files = Vec::new();
    let mut users_units = Vec::new();
    for (folder, text) in disks.iter().flat_map(mount_units) {
        if is_taken(&unit_path(folder)) {
            users_units.push(unit_name(folder));
        } else {
            files.push(File::generated(unit_path(folder), text));
        }
    }
    let list = serde_json::to_string_pretty(disks).unwrap_or_default();
    files.push(File::generated(LIST, list + "\n"));
    files.push(File::generated(format!("{UNIT_DIRECTORY}/{SERVICE}"), service(disks, agent, &users_units)));
    let folders = join_distinct(disks.iter().flat_map(Disk::folders).map(NodePath::as_str));
    let guard = format!("[Unit]\nRequires={SERVICE}\nAfter={SERVICE}\nRequiresMountsFor={folders}\n");
    files.extend(GUARDED.map(|unit| File::generated(format!("{UNIT_DIRECTORY}/{unit}.d/{GUARD}"), &guard)));
    files
}

/// Whether to restart a unit for this file could unmount what is in use.
pub fn holds_mounts(path: &str) -> bool {
    [".mount", SERVICE, GUARD].iter().any(|end| path.ends_with(end)) || path.contains(".mount.d/")
}

/// The path and the target of the link that enables the service.
pub fn link() -> (String, String) {
    (format!("{UNIT_DIRECTORY}/local-fs.target.wants/{SERVICE}"), format!("{UNIT_DIRECTORY}/{SERVICE}"))
}

fn service(disks: &[Disk], agent: &str, before: &[String]) -> String {
    let parents =
        disks.iter().flat_map(Disk::folders).filter_map(|folder| Path::new(folder.as_str()).parent()?.to_str());
    format!(
        "[Unit]\n\
         Description=Prepare and mount nodeboot's data disks\n\
         DefaultDependencies=no\n\
         After=local-fs-pre.target systemd-remount-fs.service systemd-udevd.service systemd-udev-trigger.service\n\
         Before={}\n\
         RequiresMountsFor={}\n\n\
         [Service]\n\
         Type=oneshot\n\
         RemainAfterExit=yes\n\
         ExecStart={agent} mount-disks\n\n\
         [Install]\n\
         WantedBy=local-fs.target\n",
        join_distinct(["local-fs.target"].into_iter().chain(before.iter().map(String::as_str))),
        join_distinct([agent].into_iter().chain(parents)),
    )
}

/// How many disks `instanceStore: mount` has is known only on the node, which writes those units itself.
fn mount_units(disk: &Disk) -> Vec<(&str, String)> {
    let Some(mount) = &disk.mount else { return Vec::new() };
    if disk.instance_store == Some(InstanceStore::Mount) {
        return Vec::new();
    }
    let bound = disk.bind.iter().map(|folder| {
        let what = format!("{mount}/{}", last_name(folder));
        let description = format!("{folder} on the disk {}", disk.name);
        (folder.as_str(), mount_unit(&description, &disk.name, [&what, folder.as_str(), "none", "bind"]))
    });
    let filesystem = filesystem_unit(disk, &format!("The disk {}", disk.name), &disk.name, mount.as_str());
    [(mount.as_str(), filesystem)].into_iter().chain(bound).collect()
}

/// `link` is the device's name in `LINKS`.
pub fn filesystem_unit(disk: &Disk, description: &str, link: &str, folder: &str) -> String {
    mount_unit(description, link, [&format!("{LINKS}/{link}"), folder, disk.format.name(), &options(disk)])
}

pub fn options(disk: &Disk) -> String {
    if disk.options.is_empty() { "defaults".into() } else { disk.options.join(",") }
}

/// Once the service has succeeded, only an instance type without an instance store lacks the link.
fn mount_unit(description: &str, link: &str, [what, folder, kind, options]: [&str; 4]) -> String {
    format!(
        "[Unit]\nDescription={description}\nRequires={SERVICE}\nAfter={SERVICE}\nConditionPathExists={LINKS}/{link}\n\n\
         [Mount]\nWhat={what}\nWhere={folder}\nType={kind}\nOptions={options}\n"
    )
}

pub fn unit_path(folder: &str) -> String {
    format!("{UNIT_DIRECTORY}/{}", unit_name(folder))
}

/// As `systemd-escape --path --suffix=mount`.
fn unit_name(folder: &str) -> String {
    let mut name = String::new();
    for (index, byte) in folder.trim_start_matches('/').bytes().enumerate() {
        match byte {
            b'/' => name.push('-'),
            b'.' if index > 0 => name.push('.'),
            _ if byte.is_ascii_alphanumeric() || byte == b'_' => name.push(byte.into()),
            _ => drop(write!(name, "\\x{byte:02x}")),
        }
    }
    name + ".mount"
}

fn join_distinct<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let distinct: indexmap::IndexSet<_> = words.collect();
    Vec::from_iter(distinct).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_named_after_its_folder() {
        assert_eq!(unit_name("/mnt/k8s-disks/0"), r"mnt-k8s\x2ddisks-0.mount");
        assert_eq!(unit_name("/.a/b_c.d"), r"\x2ea-b_c.d.mount");
    }
}
