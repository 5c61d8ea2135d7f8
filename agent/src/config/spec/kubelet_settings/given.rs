//! One of kubelet's settings, whether the user wrote it as a flag or in `config`.

use serde_json::Value;

use super::known::{FIELDS, Kind};
use crate::base::problem::Place;
use crate::config::spec::kubelet::Kubelet;

pub struct Setting<'a> {
    /// As the user wrote it.
    pub name: String,
    /// In KubeletConfiguration's form.
    pub value: Value,
    pub place: &'a Place,
    /// A flag replaces a whole map of the configuration's, where `config` replaces only the keys that it names.
    pub is_flag: bool,
}

impl Kubelet {
    /// What kubelet takes for a field of KubeletConfiguration, if the user has set it. A flag wins.
    pub fn setting(&self, field: &str) -> Option<Setting<'_>> {
        let known = FIELDS.iter().find(|known| known.field == field)?;
        let flags = Vec::from_iter(self.flags.iter().filter(|flag| flag.name == known.flag));
        if let Some(last) = flags.last() {
            let value = match known.kind {
                Kind::Texts | Kind::TextMap | Kind::BoolMap => {
                    known.kind.read_flag(Some(&Vec::from_iter(flags.iter().flat_map(|flag| flag.items())).join(",")))
                }
                _ => known.kind.read_flag(last.value.value.as_deref()),
            };
            return Some(Setting {
                name: format!("--{}", known.flag),
                value: value?,
                place: &last.place,
                is_flag: true,
            });
        }
        let mut keys = field.split('.');
        let outer = self.config.values.get(keys.next()?)?;
        let value = keys.try_fold(outer, |map, key| map.get(key))?;
        (!value.is_null() && known.kind.fits(value)).then(|| Setting {
            name: format!("kubelet.config.{field}"),
            value: value.clone(),
            place: &self.config_place,
            is_flag: false,
        })
    }

    /// The same, where empty text or an empty list means that it is not set.
    pub fn filled_setting(&self, field: &str) -> Option<Setting<'_>> {
        self.setting(field).filter(|setting| setting.value != "" && setting.value.as_array() != Some(&Vec::new()))
    }
}

impl Setting<'_> {
    pub fn text(&self) -> &str {
        self.value.as_str().unwrap_or_default()
    }

    /// Of a map of texts.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.value.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }
}
