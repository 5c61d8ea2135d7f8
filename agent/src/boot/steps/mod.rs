//! The steps. Each takes what it reads, and returns what it made.

pub mod authority;
pub mod checks;
pub mod cluster;
pub mod cri;
mod daemons;
pub mod degraded;
pub mod discovery;
pub mod disks;
pub mod fetch;
pub mod going_back;
pub mod hooks;
pub mod images;
pub mod kubelet;
pub mod labels;
pub mod load;
pub mod pods;
pub mod pulls;
pub mod reboot;
pub mod registration;
pub mod reopen;
mod required;
pub mod tasks;
pub mod touched;
pub mod units;
pub mod warm_pool;
pub mod write;
