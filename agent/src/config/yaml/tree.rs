//! The parser's events → a tree, within the limits on nesting and aliases.

use std::collections::HashMap;
use std::sync::Arc;

use granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, Tag};
use indexmap::IndexMap;

use super::placeholder::{self, first_placeholder, unfilled, unfilled_in_secret};
use super::scalar;
use crate::base::document::Document;
use crate::base::limits::{self, Budget};
use crate::base::problem::{Place, Problem, Problems};

/// One YAML document.
pub struct Tree {
    pub root: Node,
    /// Keys that stood twice in a map. The last value was kept.
    pub repeated_keys: Vec<Node>,
}

/// Cheap to clone, so an alias shares what it names.
#[derive(Clone)]
pub struct Node {
    pub place: Place,
    pub(super) value: Arc<Value>,
}

pub(super) enum Value {
    Scalar { text: Box<str>, plain: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &*self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        match &*self.value {
            Value::Map(entries) => entries.iter().find(|(k, _)| k.text() == Some(key)).map(|(_, v)| v),
            _ => None,
        }
    }

    /// Applies the `<<` keys that `MergeKeys::Keep` has left.
    pub fn merged(&self) -> Result<Node, Problem> {
        Ok(match &*self.value {
            Value::Scalar { .. } => self.clone(),
            Value::List(items) => self.with_items(items.iter().map(Node::merged).collect::<Result<_, _>>()?),
            Value::Map(entries) => {
                let children = entries.iter().flat_map(|(key, value)| [key, value]).map(Node::merged);
                let children: Vec<_> = children.collect::<Result<_, _>>()?;
                self.with_entries(pair_up(&children, MergeKeys::Apply, &mut Vec::new())?)
            }
        })
    }

    pub fn is_null(&self) -> bool {
        self.plain_text().is_some_and(scalar::is_null)
    }

    /// The text of an unquoted scalar, which may stand for a number, a boolean or null.
    pub fn plain_text(&self) -> Option<&str> {
        match &*self.value {
            Value::Scalar { text, plain: true } => Some(text),
            _ => None,
        }
    }
}

/// The documents in a text, less the empty ones.
pub fn parse(document: &Document) -> Result<Vec<Tree>, Problem> {
    parse_within(document, &Budget::default())
}

pub fn parse_within(document: &Document, budget: &Budget) -> Result<Vec<Tree>, Problem> {
    build(document, budget, MergeKeys::Apply)
}

/// What becomes of `<<`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MergeKeys {
    Apply,
    /// As a key like any other, until `Node::merged`.
    Keep,
}

pub(super) fn build(document: &Document, budget: &Budget, merge_keys: MergeKeys) -> Result<Vec<Tree>, Problem> {
    let place = |at: &Marker| document.place(at.line(), at.col() + 1);
    let mut builder = TreeBuilder {
        budget,
        merge_keys,
        open: Vec::new(),
        anchors: HashMap::new(),
        total: Weight::default(),
        repeated_keys: Vec::new(),
        trees: Vec::new(),
    };
    for event in Parser::new_from_str(&document.text) {
        let outcome = match event {
            Ok((event, span)) => builder.add_event(event, place(&span.start)),
            Err(error) => Err(Problem::error(&place(error.marker()), syntax_error(document, &error))),
        };
        outcome.map_err(|problem| placeholder::explain_syntax(document, problem))?;
    }
    Ok(builder.trees)
}

fn syntax_error(document: &Document, error: &ScanError) -> String {
    let mut nearby = document.text.lines().skip(error.marker().line().saturating_sub(2)).take(2);
    let advice = if nearby.any(|line| line.contains('\u{a0}')) {
        "; this line or the one before has a no-break space, as text from a web page may: make it a plain one"
    } else {
        ""
    };
    format!("not valid YAML: {}{advice}", error.info())
}

/// What a value costs once its aliases are expanded.
#[derive(Clone, Copy, Default)]
struct Weight {
    values: usize,
    bytes: usize,
    depth: usize,
}

/// A map or a list whose end has not come yet.
struct OpenCollection {
    place: Place,
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
    /// The builder's total when it began.
    before: Weight,
    depth: usize,
}

struct TreeBuilder<'a> {
    budget: &'a Budget,
    merge_keys: MergeKeys,
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, (Node, Weight)>,
    total: Weight,
    repeated_keys: Vec<Node>,
    trees: Vec<Tree>,
}

impl TreeBuilder<'_> {
    fn add_event(&mut self, event: Event<'_>, place: Place) -> Result<(), Problem> {
        if let Some(tag) = event.tag().filter(|tag| !is_known(tag)) {
            let message = format!(
                "the YAML tag `{}` means nothing here; quote the value, or have your tool fill it in",
                tag.original()
            );
            return Err(Problem::error(&place, message));
        }
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_text = tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str"));
                let plain = matches!(style, ScalarStyle::Plain { .. }) && !is_text;
                let weight = Weight { values: 1, bytes: value.len(), depth: 0 };
                self.charge(weight, &place)?;
                let value = Arc::new(Value::Scalar { text: value.into(), plain });
                self.finish(Node { place, value }, anchor_id, weight);
            }
            Event::Alias { anchor_id, .. } => {
                let (node, weight) =
                    self.anchors.get(&anchor_id).cloned().ok_or_else(|| {
                        Problem::error(&place, "this alias is inside the value that it names; remove it")
                    })?;
                self.charge(weight, &place)?;
                self.finish(node, 0, weight);
            }
            Event::SequenceStart { anchor_id, .. } => self.begin(place, anchor_id, false)?,
            Event::MappingStart { anchor_id, .. } => self.begin(place, anchor_id, true)?,
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end()?,
            _ => {}
        }
        Ok(())
    }

    fn charge(&mut self, weight: Weight, place: &Place) -> Result<(), Problem> {
        self.total.values += weight.values;
        self.total.bytes += weight.bytes;
        let excess = if self.open.len() + weight.depth > limits::NESTING {
            format!("is nested past the limit of {} levels", limits::NESTING)
        } else if !self.budget.values.take(weight.values) {
            format!("has, with any others, more than the limit of {} values, aliases expanded", limits::VALUES)
        } else if !self.budget.text.take(weight.bytes) {
            format!("is, with any others, past the limit of {} MiB, aliases expanded", limits::DOCUMENT_BYTES >> 20)
        } else {
            return Ok(());
        };
        Err(Problem::error(place, format!("the document {excess}; make it simpler")))
    }

    fn begin(&mut self, place: Place, anchor: usize, is_map: bool) -> Result<(), Problem> {
        let before = self.total;
        self.charge(Weight { values: 1, bytes: 0, depth: 1 }, &place)?;
        self.open.push(OpenCollection { place, anchor, is_map, children: Vec::new(), before, depth: 1 });
        Ok(())
    }

    fn end(&mut self) -> Result<(), Problem> {
        let Some(open) = self.open.pop() else { return Ok(()) };
        let value = if open.is_map {
            Value::Map(pair_up(&open.children, self.merge_keys, &mut self.repeated_keys)?)
        } else {
            Value::List(open.children)
        };
        let weight = Weight {
            values: self.total.values - open.before.values,
            bytes: self.total.bytes - open.before.bytes,
            depth: open.depth,
        };
        self.finish(Node { place: open.place, value: Arc::new(value) }, open.anchor, weight);
        Ok(())
    }

    fn finish(&mut self, node: Node, anchor: usize, weight: Weight) {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), weight));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.depth = parent.depth.max(weight.depth + 1);
                parent.children.push(node);
            }
            None if node.is_null() => {}
            None => {
                let repeated_keys = std::mem::take(&mut self.repeated_keys);
                self.trees.push(Tree { root: node, repeated_keys });
            }
        }
    }
}

/// Keys and values in turn → entries.
fn pair_up(
    children: &[Node],
    merge_keys: MergeKeys,
    repeated_keys: &mut Vec<Node>,
) -> Result<Vec<(Node, Node)>, Problem> {
    let mut entries = IndexMap::new();
    let mut merged = Vec::new();
    for [key, value] in children.as_chunks().0 {
        let name = key.text().ok_or_else(|| {
            let message = "a key must be text; put quotes around a value that starts with `{{`";
            Problem::error(&key.place, message)
        })?;
        let merges = merge_keys == MergeKeys::Apply && key.plain_text() == Some("<<");
        match &*value.value {
            Value::List(maps) if merges => merged.extend(maps),
            _ if merges => merged.push(value),
            _ => {
                let is_repeated = entries.insert(name, (key, value)).is_some();
                if is_repeated {
                    repeated_keys.push(key.clone());
                }
            }
        }
    }
    for map in merged {
        let Value::Map(inherited) = &*map.value else {
            return Err(Problem::error(&map.place, "`<<` takes a map, or a list of maps"));
        };
        for (key, value) in inherited {
            entries.entry(key.text().unwrap_or_default()).or_insert((key, value));
        }
    }
    Ok(entries.into_values().map(|(key, value)| (key.clone(), value.clone())).collect())
}

fn is_known(tag: &Tag) -> bool {
    let name = tag.suffix_in_namespace("tag:yaml.org,2002:");
    matches!(name.as_deref(), Some("str" | "int" | "float" | "bool" | "null" | "map" | "seq" | "merge"))
}

/// Reports each `${name}`, except below the keys that hold scripts or file contents.
pub fn find_placeholders(node: &Node, exempt_keys: &[&str], is_secret_key: fn(&str) -> bool, problems: &mut Problems) {
    let mut waiting = vec![(node, false)];
    while let Some((node, is_secret)) = waiting.pop() {
        match &*node.value {
            Value::Scalar { text, .. } if text.starts_with("data:") => {}
            Value::Scalar { text, .. } => match first_placeholder(text) {
                Some(_) if is_secret => problems.push(unfilled_in_secret(&node.place)),
                Some(found) => problems.push(unfilled(&node.place, found)),
                None => {}
            },
            Value::List(items) => waiting.extend(items.iter().rev().map(|item| (item, is_secret))),
            Value::Map(entries) => {
                for (key, value) in entries.iter().rev() {
                    let name = key.text().unwrap_or_default();
                    if !exempt_keys.contains(&name) {
                        waiting.push((value, is_secret || is_secret_key(name)));
                    }
                    waiting.push((key, false));
                }
            }
        }
    }
}
