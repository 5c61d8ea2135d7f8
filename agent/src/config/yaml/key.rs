//! `key`: one value out of a JSON or YAML text.
//!
//! The text is usually a secret, so no message quotes any of it, not even the names of its keys.

use std::fmt;
use std::str::FromStr;

pub use super::tree::MergeKeys;
use super::tree::{Node, Tree, Value, build};
use super::typed::{Dialect, read};
use crate::base::document::Document;
use crate::base::limits::Budget;
use crate::base::problem::Problems;

/// How each value starts that SOPS has encrypted.
pub const SOPS_MARK: &str = "ENC[AES256_GCM,data:";

/// Names joined by dots. A name may hold dots itself, as `tls.crt` does, and a number picks from a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key(String);

impl Key {
    /// Text comes as it was written, and a map or a list as JSON. The error is a sentence about the source.
    pub fn take(&self, bytes: &[u8]) -> Result<String, String> {
        let value = self.value_in(&parse_secret(bytes, MergeKeys::Apply)?.root)?;
        if value.contains(SOPS_MARK) {
            return Err(format!("its `{self}` is still as SOPS encrypted it; add `encrypted: true`"));
        }
        Ok(value)
    }

    pub fn value_in(&self, root: &Node) -> Result<String, String> {
        let found = find(root, &self.0).ok_or_else(|| match root.text() {
            Some(_) => format!("it is plain text, not a JSON or YAML map, and so has no `{self}`; remove `key`"),
            None => format!("it has no `{self}`; correct `key`, or add the value"),
        })?;
        if found.is_null() {
            return Err(format!("its `{self}` is null; give it a value"));
        }
        match found.text() {
            Some(text) => Ok(text.into()),
            None => {
                let tree = Tree { root: found.clone(), repeated_keys: Vec::new() };
                let json = read::<serde_json::Value>(&tree, Dialect::Native, &mut Problems::default());
                json.map(|json| json.to_string()).ok_or_else(|| format!("its `{self}` cannot be written as JSON"))
            }
        }
    }
}

/// The one document in a text that may be a secret.
pub fn parse_secret(bytes: &[u8], merge_keys: MergeKeys) -> Result<Tree, String> {
    let text = str::from_utf8(bytes).map_err(|_| "it is not UTF-8 text; save it as UTF-8, or remove `key`")?;
    let document = Document::new("", text.trim_start_matches('\u{FEFF}'));
    let mut trees = build(&document, &Budget::default(), merge_keys).map_err(|problem| {
        format!("its line {} is neither JSON nor YAML; correct it, or remove `key`", problem.place.line)
    })?;
    let tree = trees.pop().ok_or("it is empty; store the value again")?;
    if !trees.is_empty() {
        return Err("it holds several YAML documents; keep one".into());
    }
    match tree.repeated_keys.first() {
        Some(key) => Err(format!("its line {} repeats a key; keep one", key.place.line)),
        None => Ok(tree),
    }
}

/// Where several names fit, the longest is tried first.
fn find<'a>(node: &'a Node, path: &str) -> Option<&'a Node> {
    let child = |name: &str| match &*node.value {
        Value::List(items) => items.get(name.parse::<usize>().ok()?),
        _ => node.get(name),
    };
    let split_at_dot = |dot: usize| {
        let name = path.get(..dot)?;
        let rest = path.get(dot + 1..)?;
        find(child(name)?, rest)
    };
    child(path).or_else(|| path.rmatch_indices('.').find_map(|(dot, _)| split_at_dot(dot)))
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.len() {
            1..=255 if !text.contains(char::is_control) => Ok(Self(text.into())),
            _ => Err("expected one line of 1 to 255 bytes, such as `password` or `database.password`".into()),
        }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(key: &str, text: impl AsRef<[u8]>) -> Result<String, String> {
        key.parse::<Key>()?.take(text.as_ref())
    }

    #[test]
    fn a_value_comes_as_it_was_written() {
        let yaml = "pin: 0123\nversion: 1.10\non: no\npem: |\n  a\n  b\ndb: {hosts: [x, z], tls.crt: c, port: 5432}\n";
        for text in [yaml.into(), format!("\u{FEFF}{}", yaml.replace('\n', "\r\n"))] {
            for (key, expected) in [
                ("pin", "0123"),
                ("version", "1.10"),
                ("on", "no"),
                ("pem", "a\nb\n"),
                ("db.hosts.1", "z"),
                ("db.tls.crt", "c"),
                ("db", r#"{"hosts":["x","z"],"tls.crt":"c","port":5432}"#),
            ] {
                assert_eq!(take(key, &text).as_deref(), Ok(expected), "{key}");
            }
        }
    }

    #[test]
    fn json_is_read_as_json_would_be() {
        let json =
            "{\n\t\"a\":\"\\ud83d\\ude00\\/\\u0000\\\"\\n é\u{85}\u{2028}\",\n\t\"b\":{\"c\":\"\"},\"b.d\":\"null\"}";
        assert_eq!(take("a", json).unwrap(), "😀/\0\"\n é\u{85}\u{2028}");
        assert_eq!(take("b.c", json).unwrap(), "");
        assert_eq!(take("b.d", json).unwrap(), "null");
    }

    #[test]
    fn a_refusal_names_its_cause_and_nothing_of_the_text() {
        for (text, cause) in [
            (&b"hunter2"[..], "plain text"),
            (b"hunter2: x", "has no `a`"),
            (b"a: null\nb: hunter2", "is null"),
            (b"b: 1\na: !hunter2 x", "line 2 is neither"),
            (b"a: hunter2\na: hunter2", "line 2 repeats"),
            (b"a: hunter2\n---\na: 2", "several"),
            (b"\xFF\xFEa\0", "UTF-8"),
            (b"\n", "empty"),
            (b"a: ENC[AES256_GCM,data:hunter2,type:str]", "add `encrypted: true`"),
            (b"a:\n  b: ENC[AES256_GCM,data:hunter2,type:str]", "add `encrypted: true`"),
        ] {
            let why = take("a", text).unwrap_err();
            assert!(why.contains(cause) && !why.contains("hunter2"), "{why}");
        }
    }
}
