//! A boot, `apply` and `rollback`, and what they leave for the next run.

pub mod report;
pub mod state;
#[cfg(target_os = "linux")]
pub mod steps;
