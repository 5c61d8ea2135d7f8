//! Compares the node with what it should be, and changes it.

#[cfg(target_os = "linux")]
pub mod activate;
pub mod changes;
#[cfg(target_os = "linux")]
pub mod commit;
#[cfg(target_os = "linux")]
pub mod disks;
pub mod edits;
pub mod encoding;
pub mod manifest;
#[cfg(target_os = "linux")]
pub mod undo;
