//! Which files are decrypted, and with what.

use std::collections::BTreeMap;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Entry, Field, TextMap, merge_by_field};
use super::value::{NodePath, written_as_text};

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
    pub fn overridden_by(&self, own: Option<&Kms>) -> Kms {
        let mut kms = self.clone();
        if let Some(own) = own.cloned() {
            kms.key.replace(own.key);
            kms.context.replace(own.context);
            kms.region.replace(own.region);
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

impl Entry for DecryptPattern {
    fn key(&self) -> String {
        self.to_string()
    }
}
