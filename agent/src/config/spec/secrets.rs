//! Which files are decrypted, and with what.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::field::{Entry, Field, TextMap, merge_by_field};
use super::value::{Mode, NodePath, Owner, written_as_text};
use crate::config::yaml::TextOrMap;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kms {
    /// The key's ARN, ID or alias. Decryption then accepts no other key.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub key: Field<String>,
    /// The encryption context.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub context: Field<TextMap>,
    /// Needed only where neither the key's ARN nor the instance gives it.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub region: Field<String>,
}

impl Kms {
    pub fn new(key: Option<String>, context: BTreeMap<String, String>) -> Self {
        let place = crate::base::problem::Place::default();
        let context = context.into_iter().map(|(name, value)| (name, Field::new(value, &place))).collect();
        let key = Field::of(key, &place);
        Self { key, context: Field::new(context, &place), region: Field::Unset }
    }

    /// With a file's own settings on top. A context must match exactly, so it is taken whole.
    pub fn overridden_by(&self, overrides: Option<&Kms>) -> Kms {
        let mut kms = self.clone();
        if let Some(overrides) = overrides.cloned() {
            kms.key.replace(overrides.key);
            kms.context.replace(overrides.context);
            kms.region.replace(overrides.region);
        }
        kms
    }

    pub fn context(&self) -> BTreeMap<String, String> {
        let pairs = self.context.get().into_iter().flatten();
        pairs.filter_map(|(name, value)| Some((name.clone(), value.get()?.clone()))).collect()
    }
}

merge_by_field!(Kms { key: replace, context: merge, region: replace });

/// A glob for ciphertexts whose plaintext lands beside them, less `.enc`.
#[derive(Clone, Debug)]
pub struct DecryptPattern {
    text: NodePath,
    /// One for each name in the path: `*` never crosses a `/`.
    pub names: Vec<glob::Pattern>,
}

impl DecryptPattern {
    pub const SUFFIX: &str = ".enc";

    pub fn matches(&self, path: &str) -> bool {
        let names = || path.split('/').skip(1);
        names().count() == self.names.len()
            && names().zip(&self.names).all(|(name, pattern)| pattern.matches(name))
            && Self::plaintext_path(path).is_some()
    }

    pub fn plaintext_path(ciphertext: &str) -> Option<NodePath> {
        ciphertext.strip_suffix(Self::SUFFIX)?.parse().ok()
    }
}

impl FromStr for DecryptPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path: NodePath = text.parse()?;
        if !text.ends_with(Self::SUFFIX) && !text.ends_with('*') {
            return Err(format!("`{text}` must end in .enc: the plaintext lands beside the file, less .enc"));
        }
        if text.contains("**") {
            return Err(format!("`{text}`: ** is not supported; write a * for each level"));
        }
        let names: Result<_, _> = text.split('/').skip(1).map(glob::Pattern::new).collect();
        Ok(Self { text: path, names: names.map_err(|error| format!("`{text}` is not a pattern: {}", error.msg))? })
    }
}

impl std::fmt::Display for DecryptPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.text.fmt(f)
    }
}

written_as_text!(DecryptPattern, {"type": "string", "pattern": "^/"});

/// A pattern, or a map that also says whose the plaintexts are.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(remote = "Self", deny_unknown_fields)]
#[schemars(rename = "Decrypt", extend("type" = ["string", "object"]))]
pub struct Decrypt {
    pub pattern: DecryptPattern,
    /// USER or USER:GROUP. The default is the owner that `files` gives the ciphertext, or else root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// Octal. The default is 0600.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// It was written as the pattern alone, and is written so again.
    #[serde(skip)]
    is_bare: bool,
}

impl<'de> Deserialize<'de> for Decrypt {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(deserializer)
    }
}

impl TextOrMap for Decrypt {
    const EXPECTED: &str = "a pattern, or a map with a `pattern`";

    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self { pattern: text.parse()?, owner: None, mode: None, is_bare: true })
    }

    fn from_map<'de, D: Deserializer<'de>>(map: D) -> Result<Self, D::Error> {
        Decrypt::deserialize(map)
    }
}

impl Serialize for Decrypt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.is_bare { self.pattern.serialize(serializer) } else { Decrypt::serialize(self, serializer) }
    }
}

impl Entry for Decrypt {
    fn key(&self) -> String {
        self.pattern.to_string()
    }
}
