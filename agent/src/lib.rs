//! nodeboot turns a fresh EC2 instance into a Kubernetes node.
#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod base;
mod boot;
mod cli;
mod config;
mod desired;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod host;
mod remote;
mod tools;
mod write;

pub use cli::main;
