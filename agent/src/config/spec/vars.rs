//! `vars`: values that a configuration names once, and uses anywhere a fact may stand.

use std::str::FromStr;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::facts::{Fact, FactSource};
use super::field::{Field, Located, Merge, is_default};
use super::headers::Headers;
use super::marks::{Opened, mark};
use super::secrets::Kms;
use super::source::Source;
use super::value::{Sha256, Sha512};
use crate::base::error::Result;
use crate::base::problem::{Place, Problems, suggest};
use crate::config::yaml::TextOrMap;
use crate::config::yaml::key::Key;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Vars(pub(super) IndexMap<String, Field<Var>>);

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Var {
    Text(#[schemars(extend("type" = ["string", "number", "boolean"]))] String),
    Secret(Box<SecretVar>),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "A value that the node fetches. It is a secret, and so is whatever it fills.")]
pub struct SecretVar {
    /// A URL, or a path relative to this document.
    pub source: Source,
    /// Of JSON, YAML or a SOPS file, the one value to take. `a.b` descends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    /// The hash of the bytes as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    /// The hash of the bytes as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha512: Option<Sha512>,
    /// Sent with an http or https request.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub headers: Headers,
    /// The bytes are a KMS ciphertext, a sealed file or a SOPS file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub encrypted: bool,
    /// Overrides the document's `kms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kms: Option<Box<Kms>>,
    /// As a file's.
    #[serde(skip)]
    pub is_beside_document: bool,
}

impl Vars {
    pub fn find(&self, name: &str) -> Option<&Located<Var>> {
        self.0.get(name)?.located()
    }

    /// The value of a var that is no secret.
    pub fn get(&self, name: &str) -> Option<&str> {
        let Var::Text(text) = &self.find(name)?.value else { return None };
        Some(text)
    }

    pub fn secret(&self, name: &str) -> Option<&SecretVar> {
        let Var::Secret(secret) = &self.find(name)?.value else { return None };
        Some(secret)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn has_secrets(&self) -> bool {
        self.names().any(|name| self.secret(name).is_some())
    }

    pub fn only(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let found = names.into_iter().filter_map(|name| self.0.get_key_value(name.as_ref()));
        Self(found.map(|(name, var)| (name.clone(), var.clone())).collect())
    }

    /// Whether it sets or drops this var.
    pub fn mentions(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.0.retain(|name, _| keeps(name));
    }

    pub(super) fn inherit(&mut self, kms: &Kms) {
        for var in self.0.values_mut().filter_map(Field::get_mut) {
            if let Var::Secret(secret) = var {
                secret.kms = Some(kms.overridden_by(secret.kms.as_deref()).into());
            }
        }
    }

    pub fn check(&self, problems: &mut Problems) {
        for (name, var) in self.0.iter().filter_map(|(name, var)| Some((name, var.located()?))) {
            problems.check(&var.place, check_var_name(name));
            if self.get(name).is_some_and(|text| text.contains('\0')) {
                problems.error(&var.place, format!("the var `{name}` has a NUL character; remove it"));
            }
        }
    }

    fn unknown(&self, name: &str) -> String {
        let known: Vec<_> = self.0.keys().take(100).map(String::as_str).collect();
        let nearest = if known.is_empty() { String::new() } else { format!("; {}", suggest(name, &known)) };
        format!("unknown var `{name}`: give it under `vars`, or with --set{nearest}")
    }
}

impl FromIterator<(String, Var)> for Vars {
    fn from_iter<I: IntoIterator<Item = (String, Var)>>(vars: I) -> Self {
        Self(vars.into_iter().map(|(name, var)| (name, Field::new(var, &Place::default()))).collect())
    }
}

/// A var is replaced whole.
impl Merge for Vars {
    fn merge(&mut self, later: Self) {
        self.0.extend(later.0);
    }
}

impl<'de> Deserialize<'de> for Var {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(deserializer)
    }
}

impl TextOrMap for Var {
    const EXPECTED: &str = "text, or a map with a `source`";

    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self::Text(text.into()))
    }

    fn from_map<'de, D: Deserializer<'de>>(map: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(map).map(Self::Secret)
    }
}

pub fn check_var_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_plain && (1..=100).contains(&name.len()) {
        return Ok(());
    }
    Err(format!("`{}` is not a var's name; use up to 100 letters, digits, _ and -", name.escape_debug()))
}

/// All that may stand in `{{ … }}` or in an `if`.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub facts: &'a dyn FactSource,
    pub vars: &'a Vars,
    /// A layer that is not at hand may give more vars, so an unknown one is no error.
    pub is_partial: bool,
    secrets: SecretFilling<'a>,
}

/// What stands for a var with a source.
#[derive(Clone, Copy)]
pub enum SecretFilling<'a> {
    Refused,
    /// For a template that is only tried.
    Example,
    /// See `marks`.
    Marked,
    Opened(&'a Opened),
}

impl<'a> Scope<'a> {
    pub fn new(facts: &'a dyn FactSource, vars: &'a Vars) -> Self {
        Self { facts, vars, is_partial: false, secrets: SecretFilling::Refused }
    }

    pub fn partial(self, is_partial: bool) -> Self {
        Self { is_partial, ..self }
    }

    pub fn with(self, secrets: SecretFilling<'a>) -> Self {
        Self { secrets, ..self }
    }

    /// Whether a var is unknown, and may yet come.
    pub fn awaits(&self, name: &str) -> bool {
        self.is_partial && self.vars.find(name).is_none()
    }
}

impl FactSource for Scope<'_> {
    fn fact(&self, fact: &Fact) -> Result<Option<String>> {
        self.facts.fact(fact)
    }

    fn lacks_var(&self, name: &str) -> bool {
        !self.is_partial && self.vars.find(name).is_none()
    }

    fn var(&self, name: &str) -> Result<String, String> {
        let refusal = || {
            format!(
                "the var `{name}` has a `source`, and so is a secret, which cannot stand here; it may fill \
                 a file, a hook's `env`, a service's `environment`, a registry's login, a webhook, the `headers` of \
                 a source that is no var's, and the values of kubelet.config and containerd.config"
            )
        };
        match (self.vars.find(name).map(|var| &var.value), self.secrets) {
            (Some(Var::Text(text)), _) => Ok(text.clone()),
            (None, _) if !self.is_partial => Err(self.vars.unknown(name)),
            (None, _) | (_, SecretFilling::Example) => Ok("var".into()),
            (_, SecretFilling::Refused) => Err(refusal()),
            (_, SecretFilling::Marked) => Ok(mark(name)),
            (_, SecretFilling::Opened(all)) => {
                all.get(name).map(|value| value.expose_text().into()).ok_or_else(refusal)
            }
        }
    }
}

/// `--set NAME=VALUE`.
#[derive(Clone)]
pub struct Assignment {
    pub name: String,
    pub value: String,
}

impl FromStr for Assignment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
        check_var_name(name)?;
        Ok(Self { name: name.into(), value: value.into() })
    }
}
