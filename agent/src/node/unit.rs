//! Finds a unit and its drop-ins as systemd would.

use std::collections::BTreeMap;

use super::disk::Disk;
use crate::error::Result;
use crate::kube::UnitFile;

/// An earlier folder's file hides a later one's of the same name.
const FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

pub fn files(disk: &Disk, name: &str) -> Result<Vec<UnitFile>> {
    let unit = FOLDERS.iter().map(|folder| format!("{folder}/{name}")).find(|path| disk.has(path));
    let mut dropins = BTreeMap::new();
    for folder in FOLDERS.map(|folder| format!("{folder}/{name}.d/")) {
        let delivered = disk.delivered.keys().filter_map(|path| path.strip_prefix(&folder)).map(String::from);
        for name in delivered.chain(disk.root.list(&folder)?).filter(|name| name.ends_with(".conf")) {
            let path = format!("{folder}{name}");
            dropins.entry(name).or_insert(path);
        }
    }
    let read = |path: String| {
        Ok(UnitFile { text: disk.text(&path)?, is_delivered: disk.delivered.contains_key(&*path), path })
    };
    unit.into_iter().chain(dropins.into_values()).map(read).collect()
}
