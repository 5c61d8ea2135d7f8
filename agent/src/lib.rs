//! nodeboot turns a fresh EC2 instance into a Kubernetes node.
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod activation;
mod aws;
#[cfg(target_os = "linux")]
mod boot;
mod changes;
mod cli;
#[cfg(target_os = "linux")]
mod commit;
mod desired;
mod digest;
mod disks;
mod document;
mod error;
mod fetch;
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod host;
mod kube;
mod limits;
mod load;
mod net;
mod node;
mod pack;
mod parallel;
mod paths;
mod plan;
mod problem;
mod report;
mod resolve;
mod seal;
mod sops;
mod spec;
mod state;
mod task;
mod userdata;
mod warn;
mod yaml;

pub use cli::main;
