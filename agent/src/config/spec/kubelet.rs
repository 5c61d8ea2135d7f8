//! kubelet's settings.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Fact, FactSource};
use super::field::{Entries, Entry, Field, Located, Merge, TextMap, is_default, pairs};
use super::hook::{Hook, check_command};
use super::settings::JsonSettings;
use super::template::{FactOrVar, fill, fill_flag, record_problems, references};
use super::value::Timeout;
use super::{labels, pods_expression};
use crate::base::error::Result;
use crate::base::problem::{Place, Problems};

/// The key in KubeletConfiguration.
const TAINTS: &str = "registerWithTaints";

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
    /// How long kubelet may take to get there, and `run` to end. The default is 5m.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub timeout: Field<Timeout>,
    /// A command that configures and starts kubelet, such as `kubeadm join`. It runs once, like a hook.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub run: Field<String>,
    /// For `run`, as a hook's.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub interpreter: Field<Vec<String>>,
    /// On EKS, the most pods, as CEL over `default_enis`, `ips_per_eni` and `max_pods`.
    #[serde(skip_serializing_if = "Field::is_unset")]
    pub max_pods_expression: Field<String>,
    /// Flags that add up, as a repeated one does on a command line. They come before `flags`, and hold no facts.
    #[serde(skip)]
    pub repeatable: Vec<Located<Flag>>,
    /// The instance type's limit is not set as `maxPods`.
    #[serde(skip)]
    pub leaves_max_pods: bool,
    /// It is from a NodeConfig or a call of bootstrap.sh.
    #[serde(skip)]
    pub is_foreign: bool,
    /// Filled in as layers merge.
    #[serde(skip)]
    pub origins: Origins,
}

/// Where each outermost field of `config`, each `--flag` and `maxPodsExpression` was last given, and whether that
/// document is a native one.
pub type Origins = HashMap<String, (Place, bool)>;

#[derive(Clone, Debug)]
pub struct Flag {
    /// Without its dashes.
    pub name: String,
    pub value: Option<String>,
}

impl Flag {
    pub const LABELS: &str = "node-labels";
    pub const TAINTS: &str = "register-with-taints";

    /// kubelet reads `_` in a flag's name as `-`.
    pub fn plain_name(written: &str) -> String {
        written.trim_start_matches('-').replace('_', "-")
    }

    /// The items of a value that is a list with commas.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|item| !item.is_empty())
    }
}

impl std::fmt::Display for Flag {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "--{}", self.name)?;
        self.value.iter().try_for_each(|value| write!(f, "={value}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum NodeName {
    /// The name that EC2 gives the instance's address.
    PrivateDnsName,
    InstanceId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Readiness {
    /// kubelet answers its health check.
    #[default]
    Healthy,
    /// The API server has this boot's Node.
    Registered,
    /// That Node is Ready.
    Ready,
}

impl std::fmt::Display for Readiness {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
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

impl std::str::FromStr for Taint {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let (pair, effect) = word.split_once(':').unwrap_or((word, ""));
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        labels::check_pair("taint", key, value)?;
        let known = [Effect::NoSchedule, Effect::PreferNoSchedule, Effect::NoExecute];
        let effect = known.into_iter().find(|known| format!("{known:?}") == effect).ok_or_else(|| {
            format!("the taint `{key}` has the effect `{effect}`; use NoSchedule, PreferNoSchedule or NoExecute")
        })?;
        Ok(Self { key: key.into(), value: Some(value.into()), effect, skip: false })
    }
}

impl Taint {
    /// An item of KubeletConfiguration's `registerWithTaints`, where Karpenter puts them.
    pub fn configured(item: &serde_json::Value) -> Result<Self, String> {
        let text = |field: &str| item.get(field).and_then(|value| value.as_str()).unwrap_or_default();
        labels::check_pair("taint", text("key"), text("value"))?;
        format!("{}={}:{}", text("key"), text("value"), text("effect")).parse()
    }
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
    fn merge(&mut self, mut later: Self) {
        if let Some(flags) = later.flags.get_mut() {
            *flags = flags.drain(..).map(|(name, value)| (Flag::plain_name(&name), value)).collect();
        }
        self.make_way_for(&later);
        self.note_origins(&later);
        self.origins.extend(later.origins);
        self.labels.merge(later.labels);
        self.taints.merge(later.taints);
        self.flags.merge(later.flags);
        self.config.merge(later.config);
        self.ready.replace(later.ready);
        self.timeout.replace(later.timeout);
        self.run.replace(later.run);
        self.interpreter.replace(later.interpreter);
        self.max_pods_expression.replace(later.max_pods_expression);
        self.repeatable.extend(later.repeatable);
        self.leaves_max_pods |= later.leaves_max_pods;
    }
}

impl KubeletSection {
    /// Those of the fields that the agent would write into kubelet's files.
    pub fn given_settings(&self) -> impl Iterator<Item = &'static str> {
        let has_any =
            |map: &Field<TextMap>| map.get().is_some_and(|map| map.values().any(|value| value.get().is_some()));
        let all = [
            ("labels", has_any(&self.labels)),
            ("taints", self.taints.entries().iter().any(|taint| !taint.skip)),
            ("flags", has_any(&self.flags) || !self.repeatable.is_empty()),
            ("config", self.config.get().is_some_and(|config| !config.values.is_empty())),
        ];
        all.into_iter().filter(|(_, is_given)| *is_given).map(|(field, _)| field)
    }

    /// `run`, as a hook. That command configures kubelet, so settings that the agent would write are refused beside it.
    fn command(&self, problems: &mut Problems) -> Option<Located<Hook>> {
        let run = self.run.located()?;
        let interpreter = self.interpreter.get().cloned();
        let checked = check_command(run, interpreter.as_deref());
        problems.check(&run.place, checked.map_err(|why| format!("kubelet {why}")));
        for field in self.given_settings() {
            let advice = "give that to the command, and drop an inherited one with null";
            problems.error(&run.place, format!("with kubelet.run the agent cannot apply kubelet.{field}; {advice}"));
        }
        let timeout = Some(self.timeout.get().copied().unwrap_or(Kubelet::TIMEOUT));
        let hook = Hook { name: "kubelet.run".into(), run: run.value.clone(), interpreter, timeout, ..Hook::default() };
        Some(Located::new(hook, &run.place))
    }

    fn note_origins(&mut self, later: &Self) {
        let mut note = |name: String, place: &Place| self.origins.insert(name, (place.clone(), !later.is_foreign));
        if let Some(config) = later.config.located() {
            for field in config.values.keys() {
                note(field.clone(), &config.place);
            }
        }
        for flag in &later.repeatable {
            note(format!("--{}", flag.name), &flag.place);
        }
        if let Some(expression) = later.max_pods_expression.located() {
            note(Kubelet::EXPRESSION.into(), &expression.place);
        }
    }

    /// A setting can be written in several forms, and a later layer drops or replaces it in all of them.
    fn make_way_for(&mut self, later: &Self) {
        let is_null =
            |map: &Field<TextMap>, name: &str| matches!(map.get().and_then(|map| map.get(name)), Some(Field::Null));
        self.repeatable.retain(|flag| !is_null(&later.flags, &flag.name));
        // Repeatable flags come first on the command line, so an inherited flag of the same name would win over them.
        let repeated: HashSet<&str> = later.repeatable.iter().map(|flag| flag.name.as_str()).collect();
        if let Some(inherited) = self.flags.get_mut() {
            let adds_up = |name: &str| [Flag::LABELS, Flag::TAINTS].contains(&name);
            inherited.retain(|name, _| adds_up(name) || !repeated.contains(name.as_str()));
        }
        let skipped: HashSet<_> =
            later.taints.entries().iter().filter(|taint| taint.skip).map(|taint| taint.key()).collect();
        let is_skipped = |taint: Taint| skipped.contains(&taint.key());
        let repeatable = self.repeatable.iter_mut().map(|flag| (&flag.value.name, flag.value.value.as_mut()));
        let mapped = self.flags.get_mut().into_iter().flatten().map(|(name, value)| (name, value.get_mut()));
        for (name, list) in repeatable.chain(mapped).filter_map(|(name, list)| Some((name.as_str(), list?))) {
            let is_dropped = |item: &str| match name {
                Flag::LABELS => is_null(&later.labels, item.split('=').next().unwrap_or_default().trim()),
                Flag::TAINTS => item.trim().parse().is_ok_and(is_skipped),
                _ => false,
            };
            *list = Vec::from_iter(list.split(',').filter(|item| !is_dropped(item))).join(",");
        }
        if let Some(config) = self.config.get_mut()
            && let Some(serde_json::Value::Array(list)) = config.values.get_mut(TAINTS)
        {
            list.retain(|item| !Taint::configured(item).is_ok_and(is_skipped));
        }
    }
}

/// The merged section, with facts filled in and checked.
#[derive(Clone, Debug, Default)]
pub struct Kubelet {
    pub labels: IndexMap<String, Located<String>>,
    pub taints: Entries<Taint>,
    /// The user's whole command line, in order.
    pub flags: Vec<Located<Flag>>,
    pub max_pods_expression: Option<Located<String>>,
    pub leaves_max_pods: bool,
    pub config: JsonSettings,
    /// Of the last layer that has a `config`.
    pub config_place: Place,
    pub origins: Origins,
    /// The flags whose values are only examples, since they come from a tag and there is no instance.
    pub example_flags: HashSet<String>,
    pub ready: Readiness,
    pub timeout: Timeout,
    pub run: Option<Located<Hook>>,
}

impl Kubelet {
    pub const TIMEOUT: Timeout = Timeout::minutes(5);
    pub const EXPRESSION: &str = "maxPodsExpression";

    pub fn new(
        section: KubeletSection,
        ready: Readiness,
        facts: &dyn FactSource,
        problems: &mut Problems,
    ) -> Result<Self> {
        let run = section.command(problems);
        let mut filled = |text: &str, place: &Place| record_problems(fill(text, place, facts), problems);
        let mut labels = IndexMap::new();
        for (name, Located { value, place }) in pairs(section.labels.or_default()) {
            if let (Some(name), Some(value)) = (filled(&name, &place)?, filled(&value, &place)?) {
                labels.insert(name, Located { value, place });
            }
        }
        let mut taints = Vec::new();
        for Located { value: taint, place } in section.taints.or_default() {
            let value = filled(taint.value.as_deref().unwrap_or_default(), &place)?;
            if let (Some(key), Some(value)) = (filled(&taint.key, &place)?, value) {
                let value = if value.is_empty() { None } else { Some(value) };
                taints.push(Located { value: Taint { key, value, ..taint }, place });
            }
        }
        let mut flags = section.repeatable;
        let mut wrong_names = Vec::new();
        let mut example_flags = HashSet::new();
        for (name, Located { value, place }) in pairs(section.flags.or_default()) {
            if facts.is_typical() && references(&value).any(|found| matches!(found, FactOrVar::Fact(Fact::Tag(_)))) {
                example_flags.insert(name.clone());
            }
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
                wrong_names.push((place, name));
            } else if let Some(value) = record_problems(fill_flag(&value, &place, facts), problems)? {
                flags.push(Located { value: Flag { name, value: Some(value) }, place });
            }
        }
        for (place, name) in wrong_names {
            problems.error(&place, format!("`{name}` is not a flag's name; write each flag as `name: value`"));
        }
        if let Some(config) = section.config.located() {
            for item in config.values.get(TAINTS).and_then(|list| list.as_array()).into_iter().flatten() {
                problems.check(&config.place, Taint::configured(item));
            }
        }
        // In a NodeConfig, as under nodeadm, a wrong expression does not stop the boot. The native reader refuses one.
        let mut max_pods_expression = section.max_pods_expression.into_located();
        if let Some(expression) = &max_pods_expression
            && let Err(why) = pods_expression::check(expression)
        {
            if section.origins.get(Self::EXPRESSION).is_some_and(|(_, is_native)| !is_native) {
                let message = format!("maxPodsExpression {why}; using the instance type's limit");
                problems.shortfall(&expression.place, message);
            }
            max_pods_expression = None;
        }
        let kubelet = Self {
            labels,
            taints,
            flags,
            max_pods_expression,
            leaves_max_pods: section.leaves_max_pods,
            config_place: section.config.located().map(|config| config.place.clone()).unwrap_or_default(),
            config: section.config.or_default(),
            origins: section.origins,
            example_flags,
            ready,
            run,
            timeout: section.timeout.into_value().unwrap_or(Self::TIMEOUT),
        };
        kubelet.check(problems);
        Ok(kubelet)
    }

    pub fn has_settings(&self) -> bool {
        !(self.labels.is_empty() && self.taints.is_empty() && self.flags.is_empty() && self.config.values.is_empty())
    }

    /// `field` is the keys that lead to a field of `config`, joined by dots.
    pub fn place_of(&self, field: &str) -> &Place {
        self.origin(field).map_or(&self.config_place, |(place, _)| place)
    }

    /// Whether a native document has given such a field, a `--flag`, or `maxPodsExpression`.
    pub fn is_native(&self, name: &str) -> bool {
        self.origin(name).is_none_or(|(_, is_native)| *is_native)
    }

    fn origin(&self, name: &str) -> Option<&(Place, bool)> {
        self.origins.get(name).or_else(|| self.origins.get(name.split('.').next()?))
    }

    /// The value that kubelet takes for a flag that the user set.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.iter().rfind(|flag| flag.name == name).map(|flag| flag.value.value.as_deref().unwrap_or_default())
    }

    /// KubeletConfiguration's list of taints, and then each flag's. kubelet itself takes only the last list.
    pub fn taint_lists(&self) -> Vec<Located<Vec<Taint>>> {
        let configured = self.config.values.get(TAINTS).and_then(|list| list.as_array());
        let configured = configured.into_iter().flatten().flat_map(Taint::configured).collect();
        let flags = self.flags.iter().filter(|flag| flag.name == Flag::TAINTS);
        let in_flags = flags.map(|flag| Located::new(flag.items().flat_map(str::parse).collect(), &flag.place));
        [Located::new(configured, &self.config_place)].into_iter().chain(in_flags).collect()
    }

    /// The taints of every list, and then `taints`. Of two with the same key and effect, the later one counts.
    pub fn all_taints(&self) -> Vec<Taint> {
        let listed = self.taint_lists().into_iter().flat_map(|list| list.value);
        let all = listed.chain(self.taints.iter().map(|taint| taint.value.clone()));
        let by_key: IndexMap<_, _> = all.map(|taint| (taint.key(), taint)).collect();
        by_key.into_values().collect()
    }

    fn check(&self, problems: &mut Problems) {
        for (name, value) in &self.labels {
            problems.check(&value.place, labels::check(name, value));
        }
        for Located { value: taint, place } in &self.taints {
            problems.check(place, labels::check_pair("taint", &taint.key, taint.value.as_deref().unwrap_or_default()));
        }
        for Located { value: list, place } in self.taint_lists() {
            let mut values = HashMap::new();
            for taint in &list {
                if values.insert(taint.key(), &taint.value).is_some_and(|other| *other != taint.value) {
                    let message = format!("a Node cannot have the taint `{}` with two values; keep one", taint.key());
                    problems.error(&place, message);
                }
            }
        }
        for Located { value: flag, place } in &self.flags {
            if flag.to_string().contains(char::is_control) {
                problems.error(place, "a kubelet flag holds a line break or another control character; remove it");
            }
            for item in flag.items() {
                match flag.name.as_str() {
                    Flag::LABELS => {
                        problems.check(place, labels::parse(item));
                    }
                    Flag::TAINTS => {
                        problems.check(place, item.parse::<Taint>());
                    }
                    _ => break,
                }
            }
        }
    }
}
