//! What stands between `{{` and `}}`: a name, and the filters after it.

use std::fmt;
use std::str::FromStr;

use super::facts::{Fact, FactSource};
use super::marks::has_mark;
use super::vars::check_var_name;
use crate::base::error::{Error, Result};
use crate::base::problem::Place;

const FORM: &str = r#"a name may be followed by | default("TEXT"), and then by | json"#;

/// A name that may stand in `{{ … }}` or in an `if`.
#[derive(Debug, PartialEq, Eq)]
pub enum FactOrVar {
    Fact(Fact),
    Var(String),
}

impl FactOrVar {
    pub fn var(&self) -> Option<&str> {
        match self {
            Self::Var(name) => Some(name),
            Self::Fact(_) => None,
        }
    }
}

impl FromStr for FactOrVar {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.strip_prefix("vars.").filter(|name| check_var_name(name).is_ok()) {
            Some(name) => Ok(Self::Var(name.into())),
            None => text.parse().map(Self::Fact),
        }
    }
}

impl fmt::Display for FactOrVar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fact(fact) => fact.fmt(f),
            Self::Var(name) => write!(f, "vars.{name}"),
        }
    }
}

pub struct Placeholder {
    pub reference: FactOrVar,
    /// Takes the place of a fact that the instance lacks, or of a var that no layer gives.
    default: Option<String>,
    /// The value is written as a JSON string, with its quotes.
    is_json: bool,
}

impl Placeholder {
    pub fn value(&self, place: &Place, facts: &dyn FactSource) -> Result<String> {
        let found = match (&self.reference, &self.default) {
            (FactOrVar::Fact(fact), default) => facts.fact(fact)?.or(default.clone()).ok_or_else(|| absent(fact)),
            (FactOrVar::Var(name), Some(default)) if facts.lacks_var(name) => Ok(default.clone()),
            (FactOrVar::Var(name), _) => facts.var(name),
        };
        let value = found.map_err(|why| Error::config(place, why))?;
        if !self.is_json {
            return Ok(value);
        }
        if has_mark(&value) {
            let name = &self.reference;
            let why = format!("`{name}` is a secret, which takes `| json` only in a file or a hook's `env`; remove it");
            return Err(Error::config(place, why));
        }
        Ok(serde_json::Value::String(value).to_string())
    }
}

impl FromStr for Placeholder {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, mut filters) = text.split_at(text.find('|').unwrap_or(text.len()));
        let reference: FactOrVar = name.trim().parse()?;
        let wrong = || format!("`{reference}` has a filter that is unknown or misspelt: {FORM}");
        let mut default = None;
        if let Some(arguments) = after_filter(filters, "default") {
            let (text, rest) = quoted_argument(arguments).ok_or_else(wrong)?;
            default = Some(text.to_owned());
            filters = rest;
        }
        let after_json = after_filter(filters, "json");
        if !after_json.unwrap_or(filters).trim().is_empty() {
            return Err(wrong());
        }
        Ok(Self { reference, default, is_json: after_json.is_some() })
    }
}

/// What follows `| NAME`, if the text starts with that.
fn after_filter<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.trim_start().strip_prefix('|')?.trim_start().strip_prefix(name)
}

/// Of `("TEXT")` or `('TEXT')`: the text, and what follows. There are no escapes.
fn quoted_argument(text: &str) -> Option<(&str, &str)> {
    let mut characters = text.trim_start().strip_prefix('(')?.trim_start().chars();
    let quote = characters.next().filter(|c| ['"', '\''].contains(c))?;
    let (argument, rest) = characters.as_str().split_once(quote)?;
    let is_plain = !argument.contains(|c: char| c.is_control() || "{}\\".contains(c));
    is_plain.then_some((argument, rest.trim_start().strip_prefix(')')?))
}

pub(super) fn absent(fact: &Fact) -> String {
    let advice = match fact {
        Fact::Tag(_) => "tag the instance at launch, correct the name, or add | default(\"TEXT\")",
        _ => "neither the metadata service nor --facts gives it",
    };
    format!("the fact `{fact}` has no value on this instance: {advice}")
}
