//! The wait for the API server.

use std::fmt;

use schemars::JsonSchema;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::field::{Field, Merge, merge_by_field};
use super::value::Timeout;
use crate::config::yaml::MAP_OR_BOOLEAN;

/// `false` for a node that is itself the API server.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum WaitSection {
    Switch(bool),
    Settings(Wait),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wait {
    /// The default is 5m.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub timeout: Field<Timeout>,
    /// A command in place of the built-in wait, run like a hook.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub run: Field<String>,
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub interpreter: Field<Vec<String>>,
}

impl Wait {
    pub fn timeout(&self) -> Timeout {
        self.timeout.get().copied().unwrap_or(Timeout::minutes(5))
    }
}

merge_by_field!(Wait { timeout: replace, run: replace, interpreter: replace });

impl WaitSection {
    /// `None` if there is to be no wait.
    pub fn settings(self) -> Option<Wait> {
        match self {
            Self::Switch(is_on) => is_on.then(Wait::default),
            Self::Settings(wait) => Some(wait),
        }
    }
}

impl Default for WaitSection {
    fn default() -> Self {
        Self::Switch(true)
    }
}

impl Merge for WaitSection {
    fn merge(&mut self, later: Self) {
        match (self, later) {
            (Self::Settings(inherited), Self::Settings(later)) => inherited.merge(later),
            (Self::Settings(_), Self::Switch(true)) => {}
            (inherited, later) => *inherited = later,
        }
    }
}

/// Not derived, since an untagged enum would lose the places and the advice of its map's errors.
impl<'de> Deserialize<'de> for WaitSection {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_struct(MAP_OR_BOOLEAN, &["timeout", "run", "interpreter"], WaitVisitor)
    }
}

struct WaitVisitor;

impl<'de> Visitor<'de> for WaitVisitor {
    type Value = WaitSection;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map, or false")
    }

    fn visit_bool<E>(self, is_on: bool) -> Result<WaitSection, E> {
        Ok(WaitSection::Switch(is_on))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<WaitSection, A::Error> {
        Wait::deserialize(de::value::MapAccessDeserializer::new(map)).map(WaitSection::Settings)
    }
}
