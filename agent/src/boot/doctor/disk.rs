//! The disk: room for kubelet, and the agent's own files.

use std::time::Instant;

use super::patient::{CheckResult, Patient, SHORT_TIMEOUT, failed, skipped};
use crate::boot::report::progress::count;
use crate::boot::state::read_manifest;
use crate::config::spec::NodePath;
use crate::desired::model::Author;
use crate::write::manifest::{Look, Record};

/// Below these shares, in percent, kubelet by default evicts pods.
const LEAST_SPACE: u64 = 10;
const LEAST_INODES: u64 = 5;
const NAMED_PATHS: usize = 5;

pub fn free_space(patient: &Patient) -> CheckResult {
    patient.require_live()?;
    let mut found = Vec::new();
    for folder in ["/var/lib", &patient.startup.pull_settings.folder, "/var/lib/containerd"] {
        let Ok(disk) = rustix::fs::statvfs(folder) else { continue };
        // A file system with no limit has a total of 0.
        let share = |free: u64, total: u64| free.saturating_mul(100).checked_div(total).unwrap_or(100);
        let space = share(disk.f_bavail, disk.f_blocks);
        let inodes = share(disk.f_favail, disk.f_files);
        if space < LEAST_SPACE || inodes < LEAST_INODES {
            return Err(failed(format!(
                "{folder} has {space}% of its space and {inodes}% of its inodes free, so kubelet evicts pods; \
                 give it a larger volume"
            )));
        }
        found.push(format!("{folder} {space}%"));
    }
    if found.is_empty() { Err(skipped("no disk could be measured")) } else { Ok(found.join(", ")) }
}

/// By the manifest alone. `plan --check` also compares with the documents as they are now.
pub fn drift(patient: &Patient) -> CheckResult {
    if !patient.is_configured.clone()? {
        return Err(skipped("the node has no state"));
    }
    let manifest = read_manifest(&patient.root)?;
    if manifest.unsettled_since.is_some() {
        return Err(skipped("the boot's scripts and hooks may still edit the files"));
    }
    if manifest.is_incomplete && manifest.paths.is_empty() {
        return Err(skipped("the record of what the agent wrote is lost; `nodeboot plan --check` can still tell"));
    }
    let mut compared = 0;
    let mut drifted = Vec::new();
    for (path, record) in manifest.paths.iter().filter(|(path, record)| can_be_judged(path, record)) {
        if Instant::now() + SHORT_TIMEOUT > patient.deadline {
            return Err(skipped("there are too many files for the time; use `nodeboot plan --check`"));
        }
        compared += 1;
        let is_as_left =
            |look: Look| record.edits.look.as_ref().map_or_else(|| record.is_intact(&look), |edit| *edit == look);
        if !Look::at(&patient.root, path).is_ok_and(is_as_left) {
            drifted.push(path.as_str());
        }
    }
    if drifted.is_empty() {
        return Ok(format!("{} as the boot left them", count(compared, "path")));
    }
    let number = count(drifted.len(), "path");
    drifted.truncate(NAMED_PATHS);
    Err(failed(format!(
        "{number} changed since the boot, such as {}; `nodeboot plan` shows how, and `nodeboot apply` undoes it",
        drifted.join(", ")
    )))
}

/// Not a file that others write to as well, nor one under /run, which a failed boot may not have put back.
fn can_be_judged(path: &str, record: &Record) -> bool {
    !matches!(record.author, Author::Shared | Author::Internal)
        && record.additions.is_empty()
        && !NodePath::trusted(path).is_volatile()
}
