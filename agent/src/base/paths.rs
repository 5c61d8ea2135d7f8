//! Where the agent keeps its own files.

use crate::base::digest::digest;

/// Survives a reboot.
pub const STATE_DIRECTORY: &str = "/var/lib/nodeboot";
pub const STATUS: &str = "/var/lib/nodeboot/status.json";
pub const STATE: &str = "/var/lib/nodeboot/state.json";
/// What has been done since a state with many hooks was saved.
pub const DONE: &str = "/var/lib/nodeboot/done";
pub const MANIFEST: &str = "/var/lib/nodeboot/manifest.json";
/// While a change is under way: what takes it back.
pub const UNDO: &str = "/var/lib/nodeboot/undo";
/// How the last `apply` ended, and those that failed.
pub const ATTEMPTS: &str = "/var/lib/nodeboot/attempts.json";
/// The highest serial that the node has seen of each channel.
pub const SERIALS: &str = "/var/lib/nodeboot/channels.json";
/// The revisions' documents and local sources, each named by its hash.
pub const DOCUMENTS: &str = "/var/lib/nodeboot/documents";
/// Files as they were before the agent replaced them, and as scripts and hooks left them.
pub const KEPT: &str = "/var/lib/nodeboot/kept";
/// What it takes to put the files under /run back after a reboot.
pub const COPIES: &str = "/var/lib/nodeboot/run";
/// The cluster's CA, where it was discovered.
pub const CLUSTER_CA: &str = "/var/lib/nodeboot/cluster-ca.crt";
/// An empty file for each EBS volume that has been mounted, named after its ID.
pub const VOLUMES: &str = "/var/lib/nodeboot/volumes";
pub const STAGING: &str = "/var/lib/nodeboot/staging";

/// Lasts for one boot.
pub const RUN_DIRECTORY: &str = "/run/nodeboot";
pub const SESSION: &str = "/run/nodeboot/session.json";
/// kubelet does not start while this exists.
pub const HOLD: &str = "/run/nodeboot/hold";
/// The loader has not installed the agent yet. It holds the cause of its last failure.
pub const LOADING: &str = "/run/nodeboot/loading";
/// The loader's copy of /proc/uptime, from when it began.
pub const LOADER_BEGAN: &str = "/run/nodeboot/loader-began";
/// Held by whichever process is doing the work.
pub const WORK_LOCK: &str = "/run/nodeboot/lock";
/// Held for as long as the unit's process lives.
pub const UNIT_LOCK: &str = "/run/nodeboot/unit.lock";
/// cloud-init has come to the stub among its scripts.
pub const STUB_REACHED: &str = "/run/nodeboot/stub-reached";
/// Has a line for each of cloud-init's calls of the agent that failed.
pub const FAILED_CALLS: &str = "/run/nodeboot/failed-calls";
/// The mark of the hook that is running.
pub const HOOK: &str = "/run/nodeboot/hook";
/// Shared by every run for as long as it lives, which tells a boot that is running from one that was killed.
pub const ALIVE_LOCK: &str = "/run/nodeboot/alive.lock";
/// The status, where the disk is full or read-only.
pub const SPARE_STATUS: &str = "/run/nodeboot/status.json";
pub const SCRIPT: &str = "/run/nodeboot/script";

/// The files that are replaced only by the holder of `WORK_LOCK`.
pub const RECORDS: [&str; 7] = [STATE, DONE, MANIFEST, ATTEMPTS, SERIALS, CLUSTER_CA, SESSION];

pub fn document(name: &str) -> String {
    format!("{DOCUMENTS}/{name}")
}

pub fn original(path: &str) -> String {
    format!("{KEPT}/{}", digest(["original", path]))
}

pub fn edited(path: &str) -> String {
    format!("{KEPT}/{}", digest(["edited", path]))
}

/// How the name of a `written_marker` begins.
pub const WRITTEN: &str = "written-";

/// A write step has been completed on this instance.
pub fn written_marker(instance: Option<&str>) -> String {
    format!("{STATE_DIRECTORY}/{WRITTEN}{}", file_name(instance))
}

/// The record of a call of bootstrap.sh. An image made from this node must not inherit it.
pub fn call(instance: Option<&str>) -> String {
    format!("{STATE_DIRECTORY}/bootstrap-{}.json", file_name(instance))
}

fn file_name(instance: Option<&str>) -> String {
    instance.unwrap_or("none").replace('/', "_")
}
