//! A tree as lines that can be compared.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;

use nodeboot_testkit::{Entry, Tree};

/// What is Ignition's own, or is there only to let it run.
const LEFT_OUT: [&str; 3] = ["/etc/selinux", "/etc/.ignition-result.json", "/etc/systemd/system-preset"];
/// The account tools' backups and logs.
const SCRATCH: [&str; 2] = ["-", ".lock"];

/// Each entry with its mode, owner and contents, and the first path that shares its inode.
pub fn snapshot(root: &Tree) -> BTreeSet<String> {
    let mut entries = root.node_entries();
    entries.retain(|path, _| {
        !LEFT_OUT.iter().any(|own| path.starts_with(own)) && !SCRATCH.iter().any(|end| path.ends_with(end))
    });
    for parent in ["/etc/systemd", "/etc"] {
        if !entries.keys().any(|path| path.starts_with(&format!("{parent}/"))) {
            entries.remove(parent);
        }
    }
    let mut inodes = HashMap::new();
    let line = |(path, entry): (String, Entry)| {
        let found = root.path(&path).symlink_metadata().unwrap();
        let what = match entry {
            Entry::File { mode, content } => format!("{mode:o} {:?}", String::from_utf8_lossy(&content)),
            Entry::Directory { mode } => format!("{mode:o} directory"),
            Entry::Link(target) => format!("-> {}", target.display()),
        };
        let first = inodes.entry(found.ino()).or_insert(path.clone());
        let shared = if *first == path { String::new() } else { format!(" = {first}") };
        format!("{path} {}:{} {what}{shared}", found.uid(), found.gid())
    };
    entries.into_iter().map(line).collect()
}
