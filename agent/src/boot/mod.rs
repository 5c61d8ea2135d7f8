//! A boot, `apply` and `rollback`, and what they leave for the next run. All three take the one way in `run`.

pub mod order;
pub mod reach;
pub mod report;
pub mod state;

#[cfg(target_os = "linux")]
pub mod apply;
#[cfg(target_os = "linux")]
mod candidate;
#[cfg(target_os = "linux")]
pub mod clean;
#[cfg(target_os = "linux")]
pub mod deliver;
#[cfg(target_os = "linux")]
pub mod doctor;
#[cfg(target_os = "linux")]
pub mod entry;
#[cfg(target_os = "linux")]
pub mod follow;
#[cfg(target_os = "linux")]
pub mod machine;
#[cfg(target_os = "linux")]
mod masking;
#[cfg(target_os = "linux")]
mod perform;
#[cfg(target_os = "linux")]
mod prepare;
#[cfg(target_os = "linux")]
mod reread;
#[cfg(target_os = "linux")]
mod resume;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
pub mod start;
#[cfg(target_os = "linux")]
mod steps;
#[cfg(target_os = "linux")]
mod terms;
#[cfg(target_os = "linux")]
mod verdict;
