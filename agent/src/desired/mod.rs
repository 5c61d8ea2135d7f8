//! Documents → what the node should be. It fetches and looks, and changes nothing.

pub mod activation;
pub mod disks;
pub mod given;
pub mod kube;
pub mod model;
pub mod node;
pub mod resolve;
pub mod static_pod;
pub mod task;
pub mod unit_links;
