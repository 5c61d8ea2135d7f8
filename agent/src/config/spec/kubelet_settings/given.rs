//! One of kubelet's settings, whether the user wrote it as a flag or in `config`.

use serde_json::Value;

use super::known::{self, FIELDS};
use super::values;
use crate::base::problem::Place;
use crate::config::spec::kubelet::Kubelet;

pub struct Setting<'a> {
    /// As the user wrote it.
    pub name: String,
    /// In KubeletConfiguration's form.
    pub value: Value,
    pub place: &'a Place,
    pub form: Form,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// It replaces a whole map of the configuration's, where a field replaces only the keys that it names.
    Flag,
    Field,
    /// The agent's or kubelet's own.
    Default,
}

impl Kubelet {
    /// What kubelet takes for a field of KubeletConfiguration, if the user has set it. A flag wins.
    pub fn setting(&self, field: &str) -> Option<Setting<'_>> {
        let known = FIELDS.iter().find(|known| known.field == field)?;
        let flags = Vec::from_iter(self.flags.iter().filter(|flag| flag.name == known.flag));
        if let Some(last) = flags.last() {
            let counted = if known.kind.adds_up() { &flags[..] } else { std::slice::from_ref(last) };
            let texts = counted.iter().filter_map(|flag| flag.value.value.as_deref());
            let text = Vec::from_iter(texts.filter(|text| !text.is_empty())).join(",");
            let value = known::read_flag(known.flag, last.value.value.as_ref().map(|_| text.as_str()))?;
            return Some(Setting { name: format!("--{}", known.flag), value, place: &last.place, form: Form::Flag });
        }
        let mut keys = field.split('.');
        let outer = self.config.values.get(keys.next()?)?;
        let value = keys.try_fold(outer, |map, key| map.get(key))?;
        if value.is_null() || !known.kind.fits(value) {
            return None;
        }
        Some(Setting {
            name: format!("kubelet.config.{field}"),
            value: value.clone(),
            place: self.place_of(field),
            form: Form::Field,
        })
    }

    /// As `setting`, but an empty text, list or map counts as not set.
    pub fn filled_setting(&self, field: &str) -> Option<Setting<'_>> {
        self.setting(field).filter(Setting::is_filled)
    }
}

impl Setting<'_> {
    pub fn is_set_by_user(&self) -> bool {
        self.form != Form::Default
    }

    pub fn is_filled(&self) -> bool {
        match &self.value {
            Value::Null => false,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(entries) => !entries.is_empty(),
            _ => true,
        }
    }

    pub fn text(&self) -> &str {
        self.value.as_str().unwrap_or_default()
    }

    /// The length of a duration. One that is not set is zero.
    pub fn seconds(&self) -> f64 {
        values::duration(self.text()).unwrap_or_default()
    }

    pub fn items(&self) -> &[Value] {
        self.value.as_array().map_or(&[], Vec::as_slice)
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.items().iter().filter_map(Value::as_str)
    }

    /// The keys and values of a map of texts.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.value.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    /// For a message about one of its keys or items.
    pub fn name_of(&self, key: &str) -> String {
        format!("`{:.100}` in {}", key.escape_debug().to_string(), self.name)
    }
}
