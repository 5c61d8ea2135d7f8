//! YAML and JSON → typed values, with the place of each and every problem at once.
//!
//! Scalars stay as they were written until a field asks for a type. That is what keeps
//! `mode: 0644` octal and the label `1.10` from becoming `1.1`.

mod edit;
pub mod key;
mod placeholder;
mod scalar;
mod text_or_map;
mod tree;
mod typed;
mod write;

pub use placeholder::{first_placeholder, unfilled};
pub use text_or_map::TextOrMap;
pub use tree::{Node, Tree, find_placeholders, parse, parse_within};
pub use typed::{Dialect, LOCATED, MAP_OR_BOOLEAN, read};
pub use write::{escape, needs_escape, write};

/// Another program's file, which may be a secret. `None` unless it is one document of YAML or JSON.
pub fn value_of(bytes: &[u8]) -> Option<serde_json::Value> {
    read(&key::parse_secret(bytes, key::MergeKeys::Apply).ok()?, Dialect::Nodeadm, &mut Default::default())
}
