//! The one model of a node: layers, how they merge, and the rules that the result must meet.
//!
//! Every format is read into a `Layer`. Layers merge into one, which becomes a `Spec`.
//! Nothing past this module knows which format a thing came from.

mod cluster;
mod condition;
mod facts;
mod field;
mod file;
mod filling;
mod hook;
mod image;
mod kernel;
mod kubelet;
pub mod kubelet_settings;
pub mod labels;
mod layer;
pub mod marks;
mod network;
pub mod pods_expression;
mod proxy;
mod registry;
mod report;
mod secrets;
mod services;
mod settings;
mod source;
mod sourced;
mod stack;
pub mod template;
mod trust;
mod unit;
mod user;
mod value;
mod vars;
mod wait;
mod whole;
mod written;

pub use cluster::*;
pub use condition::*;
pub use facts::*;
pub use field::*;
pub use file::*;
pub use filling::{Filling, fill_unit};
pub use hook::*;
pub use image::*;
pub use kernel::*;
pub use kubelet::*;
pub use layer::*;
pub use marks::Opened;
pub use network::*;
pub use proxy::*;
pub use registry::*;
pub use report::*;
pub use secrets::*;
pub use services::*;
pub use settings::*;
pub use source::*;
pub use stack::merge_all;
pub use trust::*;
pub use unit::*;
pub use user::*;
pub use value::*;
pub use vars::*;
pub use wait::*;
pub use whole::*;
pub use written::*;
