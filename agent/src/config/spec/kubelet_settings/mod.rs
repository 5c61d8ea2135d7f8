//! What kubelet refuses or passes over in its flags and its configuration.
//!
//! An error is for what stops every kubelet. A name that this one does not know may be a later one's, so it is a warning.
//! A message quotes no value from `config`, which may hold a secret.

mod given;
mod known;
mod rules;
pub mod values;

pub use known::removed_in;
use known::{FIELDS, Kind};
use serde_json::{Map, Value};

use super::facts::TypicalFacts;
use super::kubelet::Kubelet;
use crate::base::problem::{Place, Problems, suggest};

/// `has_examples` says that typical values were filled in for the facts.
pub fn check(kubelet: &Kubelet, has_examples: bool, problems: &mut Problems) {
    let kubelet = &if has_examples { without_examples(kubelet.clone()) } else { kubelet.clone() };
    check_config(&kubelet.config.values, "kubelet.config.", &kubelet.config_place, problems);
    check_flags(kubelet, problems);
    rules::check(kubelet, problems);
}

/// A tag, or a var that is yet to come, may hold anything.
fn without_examples(mut kubelet: Kubelet) -> Kubelet {
    let is_example = |text: &str| text.contains(TypicalFacts::TAG) || text.contains("{{");
    kubelet.flags.retain(|flag| !flag.value.value.as_deref().is_some_and(is_example));
    let mut values = Vec::from_iter(kubelet.config.values.values_mut());
    while let Some(value) = values.pop() {
        match value {
            Value::Object(map) => values.extend(map.values_mut()),
            Value::Array(list) => values.extend(list),
            _ if value.as_str().is_some_and(is_example) => *value = Value::Null,
            _ => {}
        }
    }
    kubelet
}

/// The names and types in a KubeletConfiguration. Messages put `prefix` before a field's name.
pub fn check_config(config: &Map<String, Value>, prefix: &str, place: &Place, problems: &mut Problems) {
    let mut maps = vec![(String::new(), config)];
    while let Some((parents, map)) = maps.pop() {
        let below = FIELDS.iter().filter_map(|known| known.field.strip_prefix(&parents)?.split('.').next());
        let names = Vec::from_iter(below);
        for (key, value) in map {
            let field = format!("{parents}{}", key.escape_debug());
            if !names.contains(&key.as_str()) {
                let of_flag = FIELDS.iter().find(|known| known.flag == key.trim_start_matches('-'));
                let advice = nearest(key, of_flag.map(|known| known.field), &names);
                problems.warn(place, format!("{prefix}{field} is not a known setting of kubelet's; {advice}"));
                continue;
            }
            let kind = FIELDS.iter().find(|known| known.field == field).map(|known| &known.kind);
            match (kind, value) {
                (None, Value::Object(inner)) => maps.push((format!("{field}."), inner)),
                _ if kind.unwrap_or(&Kind::Map).fits(value) => {}
                _ => {
                    let wanted = kind.unwrap_or(&Kind::Map).describe(false);
                    problems.error(place, format!("kubelet refuses this {prefix}{field}; write {wanted}"));
                }
            }
        }
    }
}

fn check_flags(kubelet: &Kubelet, problems: &mut Problems) {
    let names = Vec::from_iter(known::flags());
    for flag in &kubelet.flags {
        let name = flag.name.escape_debug();
        if let Some(known) = FIELDS.iter().find(|known| known.flag == flag.name) {
            if known.kind.read_flag(flag.value.value.as_deref()).is_none() {
                let message = format!("kubelet refuses this --{name}; give it {}", known.kind.describe(true));
                problems.error(&flag.place, message);
            }
        } else if !names.contains(&flag.name.as_str()) {
            let of_field = FIELDS.iter().find(|known| known.field == flag.name && known.flag != "-");
            let advice = match removed_in(&flag.name) {
                Some(minor) => format!("it was removed in 1.{minor}"),
                None => nearest(&flag.name, of_field.map(|known| known.flag), &names),
            };
            problems.warn(&flag.place, format!("--{name} is not a known flag, and would stop kubelet; {advice}"));
        }
    }
}

/// `other_form` is the name that was meant, where a flag's name was taken for its field's, or the reverse.
fn nearest(name: &str, other_form: Option<&str>, known: &[&str]) -> String {
    let suggestion = other_form.map_or_else(|| suggest(name, known), |meant| format!("did you mean `{meant}`?"));
    if suggestion.ends_with('?') { suggestion } else { "remove it, unless your kubelet's reference has it".into() }
}
