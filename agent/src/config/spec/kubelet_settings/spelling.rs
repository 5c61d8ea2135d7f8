//! The names of flags and fields, and the types of their values.

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::judge::Judge;
use super::known::{self, FIELDS, SettingKind};
use super::names::{self, Standing};
use crate::base::problem::{Place, Severity, is_slip_for, suggest};
use crate::config::spec::kubelet::Flag;

/// A name that kubelet lacks.
pub struct UnknownName {
    /// The end of a sentence about it.
    pub why: String,
    /// No kubelet that the node may have can be expected to know it.
    pub is_certain: bool,
}

pub fn check(judge: &mut Judge<'_>) {
    let kubelet = judge.setup.kubelet;
    let origin = |field: &str| (kubelet.place_of(field), Severity::of_ignored(kubelet.is_native(field)));
    check_fields(&kubelet.config.values, "kubelet.config.", &origin, judge);
    for flag in &kubelet.flags {
        check_flag(flag, &flag.place, judge);
    }
}

pub fn check_edited(config: &Value, judge: &mut Judge<'_>) {
    let place = judge.setup.place;
    if let Some(config) = config.as_object() {
        check_fields(config, "", &|_| (place, Severity::Shortfall), judge);
    }
}

/// `meant` is the right name, where a flag's name was taken for its field's, or the reverse.
pub fn unknown_name(kind: &str, name: &str, meant: Option<&str>, judge: &Judge<'_>) -> Option<UnknownName> {
    let why = match names::standing(kind, name, judge.minor) {
        Standing::Present(_) | Standing::Untold => return None,
        _ if judge.is_full() => return None,
        Standing::Removed(minor) => format!("it went in 1.{minor}, so remove it"),
        Standing::Coming(minor) => format!("it came in 1.{minor}, so remove it, or use a later kubelet"),
        Standing::Unknown => return Some(with_suggestion(name, meant, &names::all(kind), judge)),
    };
    Some(UnknownName { why, is_certain: true })
}

fn with_suggestion(name: &str, meant: Option<&str>, known: &[&str], judge: &Judge<'_>) -> UnknownName {
    let meant = meant.or_else(|| known.iter().copied().find(|known| is_slip_for(name, known)));
    let suggestion = meant.map_or_else(|| suggest(name, known), |meant| format!("did you mean `{meant}`?"));
    let is_certain = meant.is_some() || judge.setup.minor.is_some();
    let why = if suggestion.ends_with('?') {
        suggestion
    } else if is_certain {
        "remove it".into()
    } else {
        format!("remove it, unless your kubelet is later than 1.{} and has it", names::minors().end())
    };
    UnknownName { why, is_certain }
}

fn check_flag(flag: &Flag, place: &Place, judge: &mut Judge<'_>) {
    let name = format!("--{:.100}", flag.name.escape_debug().to_string());
    let value = flag.value.as_deref();
    let meant = FIELDS.iter().find(|known| known.field == flag.name && known.flag != "-").map(|known| known.flag);
    if let Some(UnknownName { why, is_certain }) = unknown_name("flag", &flag.name, meant, judge) {
        let severity = if is_certain { Severity::Error } else { Severity::Warning };
        judge.note(&name, severity, place, format!("{name} is not a known flag, and would stop kubelet; {why}"));
    } else if ["help", "version"].contains(&flag.name.as_str()) {
        if value != Some("false") {
            judge.note(&name, Severity::Error, place, format!("with {name}, kubelet exits at once; remove it"));
        }
    } else if names::flag_type(&flag.name).is_some() && known::read_flag(&flag.name, value).is_none() {
        let message = format!("kubelet refuses this {name}; give it {}", known::describe_flag(&flag.name));
        judge.note(&name, Severity::Error, place, message);
    }
}

/// `origin` says where a field was written, and what it costs there if kubelet ignores it.
fn check_fields<'p>(
    config: &Map<String, Value>,
    prefix: &str,
    origin: &dyn Fn(&str) -> (&'p Place, Severity),
    judge: &mut Judge<'_>,
) {
    let mut maps = vec![(String::new(), config)];
    while let Some((parents, map)) = maps.pop() {
        let below = FIELDS.iter().filter_map(|known| known.field.strip_prefix(&parents)?.split('.').next());
        let siblings = Vec::from_iter(below);
        for (key, value) in map {
            let field = format!("{parents}{:.100}", key.escape_debug().to_string());
            let name = format!("{prefix}{field}");
            let (place, severity_if_ignored) = origin(&field);
            if let Some(UnknownName { why, is_certain }) = unknown_field(key, parents.is_empty(), &siblings, judge) {
                let severity = if is_certain { severity_if_ignored } else { Severity::Warning };
                judge.note(&name, severity, place, format!("{name} is not a known setting of kubelet's; {why}"));
                continue;
            }
            if !siblings.contains(&key.as_str()) {
                continue;
            }
            let kind = SettingKind::of_field(&field).unwrap_or(&SettingKind::Map);
            if !kind.fits(value) {
                let message = format!("kubelet refuses this {name}; write {}", kind.describe());
                judge.note(&name, Severity::Error, place, message);
            } else if matches!(kind, SettingKind::Map | SettingKind::List) {
                let inner = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                maps.extend(inner.iter().filter_map(Value::as_object).map(|inner| (format!("{field}."), inner)));
            }
        }
    }
}

fn unknown_field(key: &str, is_outermost: bool, siblings: &[&str], judge: &Judge<'_>) -> Option<UnknownName> {
    if is_outermost {
        let of_flag = FIELDS.iter().find(|known| known.flag == key.trim_start_matches('-'));
        return unknown_name("field", key, of_flag.map(|known| known.field), judge);
    }
    let is_unknown = !siblings.contains(&key) && judge.minor <= *names::minors().end() && !judge.is_full();
    is_unknown.then(|| with_suggestion(key, None, siblings, judge))
}

/// Corrects the letter case of fields' names. In a drop-in, kubelet reads a name in any case, but the same field in
/// the right case would hide it.
pub fn mend_case(config: &mut Map<String, Value>, parents: &str, mended: &mut Vec<String>) {
    let below = FIELDS.iter().filter_map(|known| known.field.strip_prefix(parents)?.split('.').next());
    for right in IndexSet::<_>::from_iter(below) {
        let written = config.keys().find(|key| key.eq_ignore_ascii_case(right)).cloned();
        if let Some(written) = written
            && !config.contains_key(right)
            && let Some(value) = config.remove(&written)
        {
            config.insert(right.into(), value);
            mended.push(format!("{parents}{written} is read as `{right}`; write it so"));
        }
        if let Some(Value::Object(inner)) = config.get_mut(right) {
            mend_case(inner, &format!("{parents}{right}."), mended);
        }
    }
}
