//! The machine: its files, accounts, programs and services. What only reads also works away from Linux.

mod accounts;
mod attributes;
mod root;
pub mod services;

pub use accounts::{Accounts, BARE_TABLES, Ids};
pub use attributes::{FileAttributes, is_privileged, is_small_and_public};
pub use root::{Coming, Root, if_present};

#[cfg(target_os = "linux")]
pub mod console;
#[cfg(target_os = "linux")]
pub mod install;
#[cfg(target_os = "linux")]
pub mod mounts;
#[cfg(target_os = "linux")]
pub mod poll;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
pub mod process_tree;
#[cfg(target_os = "linux")]
pub mod selinux;
#[cfg(target_os = "linux")]
mod staging;
#[cfg(target_os = "linux")]
pub mod store;
#[cfg(target_os = "linux")]
pub mod sync;
#[cfg(target_os = "linux")]
pub mod systemd;

#[cfg(target_os = "linux")]
pub use {staging::Staging, store::Store};

/// The kernel's ID for this boot of the machine.
pub fn boot_id() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().into())
}
