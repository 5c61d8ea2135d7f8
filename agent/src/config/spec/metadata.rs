//! What a configuration is called, in a node's history and its status.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Field, merge_by_field};
use super::value::written_as_text;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Metadata {
    /// The group of nodes that the configuration is for.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub name: Field<Designation>,
    /// Which version of it this is. A stub that has one takes the place of a node's own.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub revision: Field<Designation>,
}

merge_by_field!(Metadata { name: replace, revision: replace });

/// A name or a revision. It is one word wherever it is printed, and can be part of a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Designation(String);

written_as_text!(Designation, {"type": ["string", "number"], "pattern": "^[A-Za-z0-9][A-Za-z0-9._+-]{0,127}$"});

impl Designation {
    const LENGTH: usize = 128;
    const HASH_DIGITS: usize = 12;

    /// The revision of contents with this hash, which is in hex.
    pub fn of_hash(hash: &str) -> Self {
        Self(hash.chars().take(Self::HASH_DIGITS).collect())
    }

    /// With `-` for each character that a name cannot have. `None` if nothing is left.
    pub fn like(text: &str) -> Option<Self> {
        let text = text.trim_start_matches(|c: char| !c.is_ascii_alphanumeric());
        let kept: String = text.chars().map(|c| if is_allowed(c) { c } else { '-' }).take(Self::LENGTH).collect();
        kept.parse().ok()
    }
}

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || "._+-".contains(character)
}

impl FromStr for Designation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let starts_well = text.starts_with(|c: char| c.is_ascii_alphanumeric());
        if starts_well && text.len() <= Self::LENGTH && text.chars().all(is_allowed) {
            return Ok(Self(text.into()));
        }
        Err(format!("write a letter or a digit, and then more of them or any of `._+-`, up to {} in all", Self::LENGTH))
    }
}

impl fmt::Display for Designation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
