//! The only code that changes the machine. `Root` and `paths` also work away from Linux, and only read.

pub mod paths;
mod root;

pub use root::{Root, if_present};

#[cfg(target_os = "linux")]
mod accounts;
#[cfg(target_os = "linux")]
pub mod console;
#[cfg(target_os = "linux")]
pub mod install;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
mod process_tree;
#[cfg(target_os = "linux")]
mod selinux;
#[cfg(target_os = "linux")]
pub mod ssh_keys;
#[cfg(target_os = "linux")]
mod staging;
#[cfg(target_os = "linux")]
pub mod store;
#[cfg(target_os = "linux")]
mod sync;
#[cfg(target_os = "linux")]
pub mod systemd;
#[cfg(target_os = "linux")]
pub mod users;
#[cfg(target_os = "linux")]
pub mod write;

#[cfg(target_os = "linux")]
pub use {staging::Staging, store::Store, sync::flush_everything};

/// The kernel's ID for this boot of the machine.
pub fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().into())
}
