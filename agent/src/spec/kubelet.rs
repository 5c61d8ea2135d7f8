//! kubelet's settings.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::FactSource;
use super::field::{Entries, Entry, Field, Located, Merge, TextMap, is_default, pairs};
use super::labels;
use super::settings::JsonSettings;
use super::template::{fill, gather};
use super::value::Timeout;
use crate::error::Result;
use crate::problem::{Place, Problems};

/// The `kubelet` section of one layer.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(description = "kubelet's settings.")]
pub struct KubeletSection {
    #[serde(skip_serializing_if = "Field::is_unset")]
    #[schemars(with = "Option<IndexMap<String, serde_json::Value>>")]
    pub labels: Field<TextMap>,
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub taints: Field<Entries<Taint>>,
    /// Command-line flags, by name without the dashes.
    #[serde(skip_serializing_if = "Field::is_unset")]
    #[schemars(with = "Option<IndexMap<String, serde_json::Value>>")]
    pub flags: Field<TextMap>,
    /// Merged into KubeletConfiguration.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub config: Field<JsonSettings>,
    /// What counts as up. The default is `registered` with a cluster, and `healthy` without.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub ready: Field<Readiness>,
    /// How long kubelet may take to get there. The default is 5m.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub timeout: Field<Timeout>,
    /// Command-line words from the formats that have no map of flags. They add up, and come before `flags`.
    #[serde(skip)]
    pub words: Vec<Located<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Readiness {
    /// kubelet answers its health check.
    Healthy,
    /// The API server has this boot's Node.
    Registered,
    /// That Node is Ready.
    Ready,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    pub effect: Effect,
    /// Drops the inherited taint with this key and effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

/// As `--register-with-taints` takes it.
impl std::fmt::Display for Taint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.value.as_deref() {
            None | Some("") => write!(f, "{}:{:?}", self.key, self.effect),
            Some(value) => write!(f, "{}={value}:{:?}", self.key, self.effect),
        }
    }
}

impl Entry for Taint {
    fn key(&self) -> String {
        format!("{}:{:?}", self.key, self.effect)
    }

    fn is_skipped(&self) -> bool {
        self.skip
    }
}

impl Merge for KubeletSection {
    fn merge(&mut self, Self { labels, taints, mut flags, config, ready, timeout, words }: Self) {
        if let Some(flags) = flags.get_mut() {
            *flags = flags.drain(..).map(|(name, value)| (name.trim_start_matches('-').into(), value)).collect();
        }
        // Words come first on the command line, so they win over an inherited flag only if it goes.
        if let Some(inherited) = self.flags.get_mut() {
            let named: std::collections::HashSet<_> = flags_in(&words).map(|(name, ..)| name).collect();
            inherited.retain(|name, _| name == "node-labels" || !named.contains(name.as_str()));
        }
        self.labels.merge(labels);
        self.taints.merge(taints);
        self.flags.merge(flags);
        self.config.merge(config);
        self.ready.replace(ready);
        self.timeout.replace(timeout);
        self.words.extend(words);
    }
}

/// Each flag among command-line words, with its value, from `--name=value` and `--name value` alike.
pub fn flags_in(words: &[Located<String>]) -> impl Iterator<Item = (&str, &str, &Place)> {
    words.iter().enumerate().filter_map(|(index, word)| {
        let flag = word.strip_prefix("--")?;
        let next = words.get(index + 1).filter(|next| !next.starts_with('-')).map_or("", |next| next.as_str());
        let (name, value) = flag.split_once('=').unwrap_or((flag, next));
        Some((name, value, &word.place))
    })
}

/// The merged section, with facts filled in and checked.
#[derive(Clone, Debug)]
pub struct Kubelet {
    pub labels: IndexMap<String, Located<String>>,
    pub taints: Entries<Taint>,
    /// The user's whole command line: `words`, then each of `flags` as `--name=value`.
    pub words: Vec<Located<String>>,
    pub config: JsonSettings,
    pub ready: Readiness,
    pub timeout: Timeout,
}

impl Kubelet {
    pub const TIMEOUT: Timeout = Timeout::minutes(5);

    pub fn new(
        section: KubeletSection,
        ready: Readiness,
        facts: &dyn FactSource,
        problems: &mut Problems,
    ) -> Result<Self> {
        let mut filled = |text: &str, place: &Place| gather(fill(text, place, facts), problems);
        let (mut labels, mut taints, mut words) = (IndexMap::new(), Vec::new(), section.words);
        for (name, Located { value, place }) in pairs(section.labels.or_default()) {
            if let (Some(name), Some(value)) = (filled(&name, &place)?, filled(&value, &place)?) {
                labels.insert(name, Located { value, place });
            }
        }
        for Located { value: taint, place } in section.taints.or_default() {
            let value = filled(taint.value.as_deref().unwrap_or_default(), &place)?;
            if let (Some(key), Some(value)) = (filled(&taint.key, &place)?, value) {
                let value = Some(value).filter(|value| !value.is_empty());
                taints.push(Located { value: Taint { key, value, ..taint }, place });
            }
        }
        let mut wrong_names = Vec::new();
        for (name, Located { value, place }) in pairs(section.flags.or_default()) {
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
                wrong_names.push((place, name));
            } else if let Some(value) = filled(&value, &place)? {
                words.push(Located { value: format!("--{name}={value}"), place });
            }
        }
        for (place, name) in wrong_names {
            problems.error(&place, format!("`{name}` is not a flag's name; write each flag as `name: value`"));
        }
        if let Some(config) = section.config.located() {
            labels::check_configured_taints(config, problems);
        }
        let timeout = section.timeout.into_value().unwrap_or(Self::TIMEOUT);
        let kubelet = Self { labels, taints, words, config: section.config.or_default(), ready, timeout };
        labels::check(&kubelet, problems);
        Ok(kubelet)
    }

    /// The value that kubelet takes for a flag that the user set.
    pub fn flag(&self, name: &str) -> Option<&str> {
        flags_in(&self.words).filter(|flag| flag.0 == name).last().map(|flag| flag.1)
    }
}
