//! The commands that do not change the machine on which they run.

pub mod fleet;
pub mod history;
pub mod pack;
pub mod plan;
pub mod rollout;
pub mod seal;
pub mod search;
pub mod show;
