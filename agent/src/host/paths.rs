//! Where the agent keeps its own files.

/// Survives a reboot.
pub const STATE_DIRECTORY: &str = "/var/lib/nodeboot";
pub const STATUS: &str = "/var/lib/nodeboot/status.json";
pub const STATE: &str = "/var/lib/nodeboot/state.json";
pub const LEDGER: &str = "/var/lib/nodeboot/ledger.json";
/// What it takes to put the files under /run back after a reboot.
pub const COPIES: &str = "/var/lib/nodeboot/run";
pub const STAGING: &str = "/var/lib/nodeboot/staging";

/// Lasts for one boot.
pub const RUN_DIRECTORY: &str = "/run/nodeboot";
pub const SESSION: &str = "/run/nodeboot/session.json";
/// kubelet does not start while this exists.
pub const HOLD: &str = "/run/nodeboot/hold";
/// Held by whichever process is doing the work.
pub const WORK_LOCK: &str = "/run/nodeboot/lock";
/// Held for as long as the unit's process lives.
pub const UNIT_LOCK: &str = "/run/nodeboot/unit.lock";
/// cloud-init has come to the stub among its scripts.
pub const STUB_REACHED: &str = "/run/nodeboot/stub-reached";
pub const SCRIPT: &str = "/run/nodeboot/script";
