//! Settings that the agent merges and passes on without knowing their keys.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::field::{Field, Merge, merge_by_field};
use super::registry::Registries;
use super::value::written_as_text;

/// Maps merge by key, and anything else replaces.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct JsonSettings {
    #[serde(deserialize_with = "only_a_map")]
    pub values: Map<String, Value>,
    /// In a NodeConfig, `null` is passed on. Elsewhere it drops the inherited key.
    #[serde(skip)]
    pub keeps_null: bool,
}

fn only_a_map<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Map<String, Value>, D::Error> {
    Ok(indexmap::IndexMap::<String, Value>::deserialize(deserializer)?.into_iter().collect())
}

impl Merge for JsonSettings {
    fn merge(&mut self, later: Self) {
        merge_json(&mut self.values, later.values, later.keeps_null);
    }
}

fn merge_json(base: &mut Map<String, Value>, later: Map<String, Value>, keeps_null: bool) {
    let mut dropped = std::collections::HashSet::new();
    for (key, value) in later {
        match value {
            Value::Null if !keeps_null => {
                dropped.insert(key);
            }
            Value::Object(later) => {
                let slot = base.entry(key).or_insert(Value::Null);
                let mut merged = match slot.take() {
                    Value::Object(inherited) => inherited,
                    _ => Map::new(),
                };
                merge_json(&mut merged, later, keeps_null);
                *slot = merged.into();
            }
            value => {
                base.insert(key, value);
            }
        }
    }
    base.retain(|key, _| !dropped.contains(key));
}

/// Tables merge by key, and anything else replaces.
#[derive(Clone, Debug, Default)]
pub struct TomlSettings(pub toml::Table);

impl Merge for TomlSettings {
    fn merge(&mut self, later: Self) {
        merge_toml(&mut self.0, later.0);
    }
}

fn merge_toml(base: &mut toml::Table, later: toml::Table) {
    for (key, value) in later {
        match (base.get_mut(&key), value) {
            (Some(toml::Value::Table(inherited)), toml::Value::Table(later)) => merge_toml(inherited, later),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}

impl FromStr for TomlSettings {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The library's own report quotes the line, which may hold a registry's password.
        text.parse().map(Self).map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("not valid TOML, on its line {}: {}", before.matches('\n').count() + 1, error.message())
        })
    }
}

written_as_text!(TomlSettings, {"type": "string"}, |settings: &TomlSettings| settings.0.to_string());

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Containerd {
    /// TOML, merged into containerd's configuration.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub config: Field<TomlSettings>,
    /// Mirrors, authorities and logins, by the registry's name.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub registries: Field<Registries>,
    /// Merged into the OCI spec that every container's starts from.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub base_runtime_spec: Field<JsonSettings>,
    /// On EKS, pull images in parallel through the SOCI snapshotter, if the instance has 4 vCPUs and 7 GiB.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub fast_image_pull: Field<bool>,
    /// Set if a NodeConfig has given some of `config`.
    #[serde(skip)]
    pub is_foreign: Field<()>,
}

impl Containerd {
    pub fn has_settings(&self) -> bool {
        self.config.get().is_some_and(|config| !config.0.is_empty())
            || self.registries.get().is_some_and(|all| all.iter().next().is_some())
            || self.base_runtime_spec.get().is_some_and(|spec| !spec.values.is_empty())
            || self.fast_image_pull.get() == Some(&true)
    }

    pub fn is_native(&self) -> bool {
        self.is_foreign.get().is_none()
    }
}

merge_by_field!(Containerd {
    registries: merge,
    base_runtime_spec: merge,
    fast_image_pull: replace,
    config: merge,
    is_foreign: replace
});
