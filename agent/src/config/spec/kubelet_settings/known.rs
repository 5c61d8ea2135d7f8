//! The settings that kubelet has, and what each takes.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use serde_json::Value;

use super::values;

pub static FIELDS: LazyLock<Vec<Known>> = LazyLock::new(|| {
    let row = |line: &'static str| {
        let mut words = line.split(' ');
        Some(Known { field: words.next()?, flag: words.next()?, kind: Kind::named(words.next()?) })
    };
    include_str!("fields.txt").lines().filter(|line| !line.starts_with('#')).filter_map(row).collect()
});

/// Those with no field in KubeletConfiguration come last.
pub fn flags() -> impl Iterator<Item = &'static str> {
    let with_field = FIELDS.iter().map(|known| known.flag).filter(|flag| *flag != "-");
    with_field.chain(include_str!("other-flags.txt").split_whitespace())
}

/// The first minor version of kubelet that lacks a flag which older user data often has.
pub fn removed_in(flag: &str) -> Option<u32> {
    Some(match flag {
        "allow-privileged" => 15,
        "network-plugin" | "network-plugin-mtu" | "cni-bin-dir" | "cni-conf-dir" | "docker-endpoint" => 24,
        "image-pull-progress-deadline" | "non-masquerade-cidr" | "dynamic-config-dir" => 24,
        "logtostderr" | "alsologtostderr" | "log-dir" | "log-file" => 26,
        "container-runtime" => 27,
        "pod-infra-container-image" => 35,
        _ => return None,
    })
}

pub struct Known {
    /// The keys that lead to it, joined by dots.
    pub field: &'static str,
    pub flag: &'static str,
    pub kind: Kind,
}

pub enum Kind {
    Bool,
    /// With the values that kubelet allows.
    Int32(RangeInclusive<i64>),
    Int64,
    Number,
    Duration,
    Text,
    Choice(&'static str),
    Texts,
    TextMap,
    BoolMap,
    /// Of maps.
    List,
    Map,
    Any,
}

impl Kind {
    fn named(name: &'static str) -> Self {
        if let Some((from, to)) = name.split_once("..") {
            return Self::Int32(from.parse().unwrap_or(i32::MIN.into())..=to.parse().unwrap_or(i32::MAX.into()));
        }
        match name {
            "bool" => Self::Bool,
            "int64" => Self::Int64,
            "number" => Self::Number,
            "duration" => Self::Duration,
            "text" => Self::Text,
            "texts" => Self::Texts,
            "text-map" => Self::TextMap,
            "bool-map" => Self::BoolMap,
            "list" => Self::List,
            "map" => Self::Map,
            "any" => Self::Any,
            choices => Self::Choice(choices),
        }
    }

    /// Whether kubelet can decode it. `null` stands for the default anywhere.
    pub fn fits(&self, value: &Value) -> bool {
        let is_whole = |limit: f64| value.as_f64().is_some_and(|number| number.fract() == 0.0 && number.abs() <= limit);
        let is_list_of = |kind: Self| value.as_array().is_some_and(|all| all.iter().all(|item| kind.fits(item)));
        let is_map_of = |kind: Self| value.as_object().is_some_and(|all| all.values().all(|item| kind.fits(item)));
        match self {
            _ if value.is_null() => true,
            Self::Bool => value.is_boolean(),
            Self::Int32(_) => is_whole(i32::MAX.into()),
            Self::Int64 => is_whole(2_f64.powi(63)),
            Self::Number => value.is_number(),
            Self::Duration => value.as_str().and_then(values::duration).is_some(),
            Self::Text | Self::Choice(_) => value.is_string(),
            Self::Texts => is_list_of(Self::Text),
            Self::TextMap => is_map_of(Self::Text),
            Self::BoolMap => is_map_of(Self::Bool),
            Self::List => is_list_of(Self::Map),
            Self::Map => value.is_object(),
            Self::Any => true,
        }
    }

    /// What a flag's text stands for in KubeletConfiguration. `None` if kubelet refuses it.
    pub fn read_flag(&self, text: Option<&str>) -> Option<Value> {
        let items = || text.unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty());
        let pairs = || items().map(|item| item.split_once(['=', '<']).map(|(key, value)| (key.trim(), value.trim())));
        match self {
            Self::Bool => text.map_or(Some(true), values::boolean).map(Value::from),
            Self::Int32(_) | Self::Int64 => Some(values::integer(text?)?.into()).filter(|number| self.fits(number)),
            Self::Duration => Some(text?.into()).filter(|text| self.fits(text)),
            Self::Text | Self::Choice(_) => Some(text.unwrap_or_default().into()),
            Self::Texts => Some(items().collect()),
            Self::TextMap => pairs().collect(),
            Self::BoolMap => pairs().map(|pair| Some((pair?.0, values::boolean(pair?.1)?))).collect(),
            _ => Some(Value::Null),
        }
    }

    pub fn describe(&self, is_flag: bool) -> &'static str {
        match self {
            Self::Bool if is_flag => "true or false",
            Self::Int32(_) | Self::Int64 if is_flag => "a whole number",
            Self::TextMap if is_flag => "NAME=VALUE pairs (NAME<VALUE for evictions), joined by commas",
            Self::BoolMap if is_flag => "NAME=true or NAME=false, joined by commas",
            Self::Bool => "true or false, without quotes",
            Self::Int32(_) | Self::Int64 => "a whole number, without quotes",
            Self::Number => "a number, without quotes",
            Self::Duration => "a time in h, m or s, such as 1m30s",
            Self::Text | Self::Choice(_) => "text, with quotes around a number",
            Self::Texts => "a list of texts",
            Self::TextMap => "a map of texts, with quotes around a number",
            Self::BoolMap => "a map of true and false, without quotes",
            Self::List => "a list of maps",
            Self::Map | Self::Any => "a map",
        }
    }
}
