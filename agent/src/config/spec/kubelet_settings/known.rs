//! The settings that kubelet has, and what each takes.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::{names, values};

pub static FIELDS: LazyLock<Vec<KnownField>> = LazyLock::new(|| {
    let row = |line: &'static str| {
        let mut words = line.split(' ');
        Some(KnownField { field: words.next()?, flag: words.next()?, kind: SettingKind::named(words.next()?) })
    };
    include_str!("fields.txt").lines().filter(|line| !line.starts_with('#')).filter_map(row).collect()
});

pub struct KnownField {
    /// The keys that lead to it, joined by dots.
    pub field: &'static str,
    pub flag: &'static str,
    pub kind: SettingKind,
}

#[derive(Clone)]
pub enum SettingKind {
    Bool,
    /// With the values that kubelet allows.
    Int32(RangeInclusive<i64>),
    Int64,
    Number,
    Duration,
    /// A duration, or in a field also a number of nanoseconds.
    Period,
    Quantity,
    Address,
    Text,
    Choice(&'static str),
    Texts,
    TextMap,
    /// A map of texts whose flag has `<` in place of `=`.
    Thresholds,
    BoolMap,
    QuantityMap,
    Headers,
    /// Of maps.
    List,
    Map,
}

/// What a flag's text stands for in KubeletConfiguration. `None` if kubelet refuses it.
pub fn read_flag(name: &str, text: Option<&str>) -> Option<Value> {
    match name {
        "reserved-memory" => items(text?, ';').map(memory_reservation).collect(),
        "vmodule" => items(text?, ',').map(module_verbosity).collect(),
        _ => SettingKind::of_flag(name).read(text),
    }
}

pub fn describe_flag(name: &str) -> &'static str {
    match (name, SettingKind::of_flag(name)) {
        ("reserved-memory", _) => "a NUMA node and its amounts, such as 0:memory=1Gi;1:memory=1Gi",
        ("vmodule", _) => "PATTERN=LEVEL pairs, joined by commas",
        (_, SettingKind::Bool) => "true or false",
        (_, SettingKind::Int32(_) | SettingKind::Int64) => "a whole number",
        (_, SettingKind::Address) => "an IP address",
        (_, SettingKind::Text | SettingKind::Choice(_) | SettingKind::Texts | SettingKind::List) => "a value",
        (_, SettingKind::TextMap) => "NAME=VALUE pairs, joined by commas",
        (_, SettingKind::Thresholds) => "SIGNAL<AMOUNT pairs, with < and not =, joined by commas",
        (_, SettingKind::BoolMap) => "NAME=true or NAME=false, joined by commas",
        (_, SettingKind::Headers) => "NAME:VALUE pairs, joined by commas",
        (_, kind) => kind.describe(),
    }
}

fn items(text: &str, separator: char) -> impl Iterator<Item = &str> {
    text.split(separator).filter(|item| !item.is_empty())
}

fn pairs(text: &str, separator: char) -> Option<Map<String, Value>> {
    let pair = |item: &str| item.split_once(separator).map(|(key, value)| (key.trim().into(), value.trim().into()));
    items(text, ',').map(pair).collect()
}

fn memory_reservation(item: &str) -> Option<Value> {
    let (node, limits) = item.split_once(':')?;
    let limits = Value::Object(pairs(limits, '=')?);
    SettingKind::QuantityMap.fits(&limits).then_some(json!({"numaNode": node.parse::<i32>().ok()?, "limits": limits}))
}

fn module_verbosity(item: &str) -> Option<Value> {
    let (pattern, level) = item.split_once('=').filter(|(pattern, _)| !pattern.is_empty())?;
    Some(json!({"filePattern": pattern, "verbosity": level.parse::<u32>().ok()?}))
}

impl SettingKind {
    fn named(name: &'static str) -> Self {
        if let Some((from, to)) = name.split_once("..") {
            return Self::Int32(from.parse().unwrap_or(i32::MIN.into())..=to.parse().unwrap_or(i32::MAX.into()));
        }
        match name {
            "bool" => Self::Bool,
            "int64" => Self::Int64,
            "number" => Self::Number,
            "duration" => Self::Duration,
            "period" => Self::Period,
            "quantity" => Self::Quantity,
            "address" => Self::Address,
            "text" => Self::Text,
            "texts" => Self::Texts,
            "text-map" => Self::TextMap,
            "thresholds" => Self::Thresholds,
            "bool-map" => Self::BoolMap,
            "quantity-map" => Self::QuantityMap,
            "headers" => Self::Headers,
            "list" => Self::List,
            choices => Self::Choice(choices),
        }
    }

    pub fn of_field(field: &str) -> Option<&'static Self> {
        FIELDS.iter().find(|known| known.field == field).map(|known| &known.kind)
    }

    fn of_flag(name: &str) -> Self {
        match (FIELDS.iter().find(|known| known.flag == name), names::flag_type(name)) {
            (Some(known), _) => known.kind.clone(),
            (_, Some("bool")) => Self::Bool,
            (_, Some("int32")) => Self::named(".."),
            (_, Some("int")) => Self::Int64,
            (_, Some("duration")) => Self::Duration,
            _ => Self::Text,
        }
    }

    /// Whether a repeated flag adds to the earlier ones.
    pub fn adds_up(&self) -> bool {
        matches!(self, Self::Texts | Self::TextMap | Self::Thresholds | Self::BoolMap)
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
            Self::Period => Self::Duration.fits(value) || Self::Int64.fits(value),
            Self::Quantity => values::amount(value).is_some(),
            Self::Text | Self::Address | Self::Choice(_) => value.is_string(),
            Self::Texts => is_list_of(Self::Text),
            Self::TextMap | Self::Thresholds => is_map_of(Self::Text),
            Self::BoolMap => is_map_of(Self::Bool),
            Self::QuantityMap => is_map_of(Self::Quantity),
            Self::Headers => is_map_of(Self::Texts),
            Self::List => is_list_of(Self::Map),
            Self::Map => value.is_object(),
        }
    }

    fn read(&self, text: Option<&str>) -> Option<Value> {
        let Some(text) = text else { return matches!(self, Self::Bool).then_some(true.into()) };
        let value = match self {
            Self::Bool => values::boolean(text)?.into(),
            Self::Int32(_) | Self::Int64 => values::integer(text)?.into(),
            Self::Address if !text.is_empty() => text.trim().parse::<IpAddr>().ok()?.to_string().into(),
            Self::Texts if text.is_empty() => json!([]),
            Self::Texts => text.split(',').collect(),
            Self::TextMap => pairs(text, '=')?.into(),
            Self::Thresholds => pairs(text, '<')?.into(),
            Self::BoolMap => {
                let read = |(name, value): (String, Value)| Some((name, values::boolean(value.as_str()?)?));
                pairs(text, '=')?.into_iter().map(read).collect::<Option<_>>()?
            }
            Self::Headers => pairs(text, ':')?.into_iter().map(|(name, value)| (name, json!([value]))).collect(),
            // Taints have a reader of their own.
            Self::List => Value::Null,
            _ => text.into(),
        };
        self.fits(&value).then_some(value)
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Self::Bool => "true or false, without quotes",
            Self::Int32(_) | Self::Int64 => "a whole number, without quotes",
            Self::Number => "a number, without quotes",
            Self::Duration | Self::Period => "a time in h, m or s, such as 1m30s",
            Self::Quantity => "a quantity such as 500m, 200Mi or 1Gi",
            Self::Text | Self::Address | Self::Choice(_) => "text, with quotes around a number",
            Self::Texts => "a list of texts",
            Self::TextMap | Self::Thresholds => "a map of texts, with quotes around a number",
            Self::BoolMap => "a map of true and false, without quotes",
            Self::QuantityMap => "a map of quantities such as 200Mi or 1Gi",
            Self::Headers => "a map of lists of texts",
            Self::List => "a list of maps",
            Self::Map => "a map",
        }
    }
}
