//! The commands that change no node.

pub mod fleet;
pub mod history;
pub mod pack;
pub mod plan;
pub mod seal;
pub mod search;
pub mod show;
