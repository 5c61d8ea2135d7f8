//! Takes a tree apart, and builds another that keeps its places.

use std::sync::Arc;

use super::tree::{Node, Value};

impl Node {
    pub fn entries(&self) -> Option<&[(Node, Node)]> {
        match &*self.value {
            Value::Map(entries) => Some(entries),
            _ => None,
        }
    }

    pub fn items(&self) -> Option<&[Node]> {
        match &*self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        self.text().and_then(super::scalar::boolean) == Some(true)
    }

    pub fn with_entries(&self, entries: Vec<(Node, Node)>) -> Self {
        self.with(Value::Map(entries))
    }

    pub fn with_items(&self, items: Vec<Node>) -> Self {
        self.with(Value::List(items))
    }

    /// As if in quotes: whatever the text looks like, it is never a number, a boolean or null.
    pub fn with_text(&self, text: &str) -> Self {
        self.with(Value::Scalar { text: text.into(), plain: false })
    }

    /// As if without quotes.
    pub fn with_plain(&self, text: &str) -> Self {
        self.with(Value::Scalar { text: text.into(), plain: true })
    }

    fn with(&self, value: Value) -> Self {
        Self { place: self.place.clone(), value: Arc::new(value) }
    }
}

/// A tree may hold secrets.
impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the value at {}", self.place)
    }
}
