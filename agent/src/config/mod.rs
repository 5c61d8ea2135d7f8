//! Text → the one model of a node. Nothing here touches a network, a disk or a clock.

pub mod format;
pub mod spec;
pub mod userdata;
pub mod yaml;
