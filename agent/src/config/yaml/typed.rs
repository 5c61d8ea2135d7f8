//! A tree → any `Deserialize` type.
//!
//! serde stops at the first error. To report all of them, the offending value is set aside and
//! the reading starts again, at most `limits::PROBLEMS` times.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::scalar;
use super::tree::{Node, Tree, Value};
use crate::base::limits;
use crate::base::problem::{Problem, Problems, Severity, suggest};

/// A newtype struct of this name is handed the sequence: origin, line, column, value.
pub const LOCATED: &str = "$located";
/// A struct of this name may also be written as `true` or `false`.
pub const MAP_OR_BOOLEAN: &str = "$map-or-boolean";
/// A newtype of this name gets a map as its contents, and anything else as the text that was written.
pub const TEXT_OR_MAP: &str = "$text or map";

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Unknown and repeated keys are errors, and any scalar can be text.
    Native,
    /// Unknown and repeated keys are no errors, and a bare number or boolean is not text.
    Nodeadm,
}

/// As much of the tree as is right, with what is wrong added to `problems`.
pub fn read<T: DeserializeOwned>(tree: &Tree, dialect: Dialect, problems: &mut Problems) -> Option<T> {
    let mut pass = Pass { dialect, set_aside: HashSet::new(), remarks: RefCell::default() };
    for key in &tree.repeated_keys {
        pass.remark(key, Severity::Warning, |name| format!("the key `{name}` is repeated; keep one"));
    }
    let mut value = None;
    while value.is_none() && pass.set_aside.len() < limits::PROBLEMS {
        match (NodeReader { node: &tree.root, name: "the document", pass: &pass }).feed(std::marker::PhantomData) {
            Ok(read) => value = Some(read),
            Err(error) => {
                let node = error.node.unwrap_or_else(|| tree.root.clone());
                // A required field that was set aside is not missing.
                if error.missing.is_none_or(|field| node.get(field).is_none()) {
                    problems.error(&node.place, error.message);
                }
                if Arc::ptr_eq(&node.value, &tree.root.value) {
                    break;
                }
                pass.set_aside.insert(Arc::as_ptr(&node.value));
            }
        }
    }
    problems.extend(pass.remarks.into_inner());
    value
}

/// What is kept from one attempt at reading to the next.
struct Pass {
    dialect: Dialect,
    set_aside: HashSet<*const Value>,
    remarks: RefCell<indexmap::IndexSet<Problem>>,
}

impl Pass {
    fn keeps(&self, node: &Node) -> bool {
        !self.set_aside.contains(&Arc::as_ptr(&node.value))
    }

    /// Notes a problem with a key. It has `severity` in nodeadm's dialect, and is always an error in the native one.
    fn remark(&self, key: &Node, severity: Severity, message: impl FnOnce(&str) -> String) {
        let mut remarks = self.remarks.borrow_mut();
        if remarks.len() < limits::PROBLEMS {
            let message = message(key.text().unwrap_or_default());
            remarks.insert(match self.dialect {
                Dialect::Native => Problem::error(&key.place, message),
                Dialect::Nodeadm => Problem { severity, ..Problem::error(&key.place, message) },
            });
        }
    }
}

#[derive(Clone, Copy)]
struct NodeReader<'a> {
    node: &'a Node,
    /// The key that the value stands under.
    name: &'a str,
    pass: &'a Pass,
}

impl<'a> NodeReader<'a> {
    fn feed<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, ReadError> {
        seed.deserialize(self).map_err(|error| self.blame(error))
    }

    /// The innermost value that an error passes through is the one at fault.
    fn blame(self, error: ReadError) -> ReadError {
        match error.node {
            Some(_) => error,
            None => ReadError {
                node: Some(self.node.clone()),
                message: format!("{}: {}", self.name, error.message),
                ..error
            },
        }
    }

    /// Names the kind of value and not the value, which may be a secret.
    fn expected(self, wanted: &str) -> ReadError {
        let found = match (&*self.node.value, self.node.plain_text()) {
            (Value::List(_), _) => "a list",
            (Value::Map(_), _) => "a map",
            (_, Some(text)) if scalar::is_null(text) => "nothing",
            (_, Some(text)) if scalar::boolean(text).is_some() => "a boolean",
            (_, Some(text)) if scalar::number(text).is_some() => "a number",
            _ => "text",
        };
        de::Error::custom(format!("expected {wanted}, found {found}"))
    }

    fn entries(self, fields: Option<&[&str]>) -> Result<MapEntries<'a>, ReadError> {
        let Value::Map(entries) = &*self.node.value else { return Err(self.expected("a map of `key: value`")) };
        let wanted = entries.iter().filter(|(key, value)| match fields {
            Some(fields) if !fields.contains(&key.text().unwrap_or_default()) => {
                let is_empty = value.is_null() || value.entries().is_some_and(<[_]>::is_empty);
                let severity = if is_empty { Severity::Warning } else { Severity::Shortfall };
                self.pass
                    .remark(key, severity, |name| format!("unknown field{}; {}", quoted(name), suggest(name, fields)));
                false
            }
            _ => self.pass.keeps(key) && self.pass.keeps(value),
        });
        let reader = |(key, node): &'a (Node, Node)| NodeReader { node, name: key.text().unwrap_or_default(), ..self };
        Ok(MapEntries { readers: Vec::from_iter(wanted.map(reader)).into_iter(), value: None })
    }
}

/// A mistyped word is quoted, after a space. A URL is not: that of a webhook is a secret.
fn quoted(text: &str) -> String {
    if text.contains("://") { String::new() } else { format!(" `{text}`") }
}

struct MapEntries<'a> {
    readers: std::vec::IntoIter<NodeReader<'a>>,
    value: Option<NodeReader<'a>>,
}

impl<'de> de::MapAccess<'de> for MapEntries<'_> {
    type Error = ReadError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ReadError> {
        let Some(reader) = self.readers.next() else { return Ok(None) };
        self.value = Some(reader);
        seed.deserialize(reader.name.into_deserializer()).map(Some).map_err(|error| reader.blame(error))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, ReadError> {
        self.value.take().ok_or_else(|| de::Error::custom("a value has no key"))?.feed(seed)
    }
}

struct ListItems<I>(I);

impl<'de, 'a, I: Iterator<Item = NodeReader<'a>>> de::SeqAccess<'de> for ListItems<I> {
    type Error = ReadError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ReadError> {
        self.0.next().map(|reader| reader.feed(seed)).transpose()
    }
}

/// The four items promised by `LOCATED`.
struct Positioned<'a> {
    reader: NodeReader<'a>,
    items_given: u8,
}

impl<'de> de::SeqAccess<'de> for Positioned<'_> {
    type Error = ReadError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, ReadError> {
        let place = &self.reader.node.place;
        self.items_given += 1;
        match self.items_given {
            1 => seed.deserialize((*place.origin).into_deserializer()),
            2 => seed.deserialize(place.line.into_deserializer()),
            3 => seed.deserialize(place.column.into_deserializer()),
            _ => seed.deserialize(self.reader),
        }
        .map(Some)
    }
}

impl<'de> Deserializer<'de> for NodeReader<'_> {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match &*self.node.value {
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => visitor.visit_map(self.entries(None)?),
            Value::Scalar { text, plain: false } => visitor.visit_str(text),
            Value::Scalar { text, .. } if scalar::is_null(text) => visitor.visit_unit(),
            Value::Scalar { text, .. } => match (scalar::boolean(text), scalar::number(text)) {
                (Some(boolean), _) => visitor.visit_bool(boolean),
                (_, Some(number)) => number.deserialize_any(visitor).map_err(de::Error::custom),
                _ => visitor.visit_str(text),
            },
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        let text = match self.pass.dialect {
            Dialect::Native => self.node.text(),
            Dialect::Nodeadm => self.node.plain_text(),
        };
        match text.and_then(scalar::boolean) {
            Some(boolean) => visitor.visit_bool(boolean),
            None => Err(self.expected("true or false")),
        }
    }

    fn deserialize_u32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.node.text().and_then(|text| text.parse().ok()) {
            Some(number) => visitor.visit_u32(number),
            None => Err(self.expected("a whole number from 0")),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        let is_typed = |text| scalar::boolean(text).is_some() || scalar::number(text).is_some();
        if self.pass.dialect == Dialect::Nodeadm && self.node.plain_text().is_some_and(is_typed) {
            return Err(self.expected("text in quotes"));
        }
        match self.node.text() {
            Some(text) if !self.node.is_null() => visitor.visit_str(text),
            _ => Err(self.expected("text")),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.node.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, ReadError> {
        match name {
            LOCATED => visitor.visit_seq(Positioned { reader: self, items_given: 0 }),
            TEXT_OR_MAP if self.node.entries().is_none() => self.deserialize_str(visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        let Value::List(items) = &*self.node.value else { return Err(self.expected("a list, such as [a, b]")) };
        let kept = items.iter().filter(|node| self.pass.keeps(node));
        visitor.visit_seq(ListItems(kept.map(|node| NodeReader { node, ..self })))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ReadError> {
        visitor.visit_map(self.entries(None)?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, ReadError> {
        if name == MAP_OR_BOOLEAN
            && let Some(boolean) = self.node.text().and_then(scalar::boolean)
        {
            return visitor.visit_bool(boolean);
        }
        visitor.visit_map(self.entries(Some(fields))?)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&str], visitor: V) -> Result<V::Value, ReadError> {
        match self.node.text() {
            Some(text) if variants.contains(&text) => visitor.visit_enum(text.into_deserializer()),
            Some(text) => Err(de::Error::custom(format!("unknown value{}; {}", quoted(text), suggest(text, variants)))),
            None => Err(self.expected(&format!("one of {}", variants.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct ReadError {
    message: String,
    missing: Option<&'static str>,
    node: Option<Node>,
}

impl de::Error for ReadError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), missing: None, node: None }
    }

    fn missing_field(field: &'static str) -> Self {
        Self { missing: Some(field), ..Self::custom(format!("the field `{field}` is missing; add it")) }
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ReadError {}
