//! Settings for kubelet: each field and flag by itself, each gate, and the groups that kubelet checks together.

use std::collections::BTreeSet;

use nodeboot_testkit::dice::Dice;
use nodeboot_testkit::repository;
use serde_json::{Map, Value, json};

use super::field_at;

pub fn table(name: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(repository("agent/src/config/spec").join(name)).unwrap();
    let rows = text.lines().filter(|line| !line.starts_with('#'));
    rows.map(|line| line.split(' ').map(String::from).collect()).collect()
}

/// The rows of fields.txt, less the fields of a list's items.
pub fn fields() -> Vec<Vec<String>> {
    let all = table("kubelet_settings/fields.txt");
    let is_in_list = |field: &str| all.iter().any(|row| row[2] == "list" && field.starts_with(&format!("{}.", row[0])));
    all.iter().filter(|row| !is_in_list(&row[0])).cloned().collect()
}

pub struct Generator {
    fields: Vec<Vec<String>>,
    names: Vec<Vec<String>>,
    /// kubelet-values.json: values by kind, those for one field or `--flag`, and the groups.
    samples: Value,
    subjects: Vec<String>,
}

impl Generator {
    pub fn new() -> Self {
        let samples = std::fs::read(repository("tests/peers/daemons/kubelet-values.json")).unwrap();
        let samples: Value = serde_json::from_slice(&samples).unwrap();
        let fields = fields();
        let names = table("kubelet_settings/names.txt");
        let mut subjects = BTreeSet::from_iter(fields.iter().map(|row| row[0].clone()));
        subjects.extend(names.iter().filter(|row| row[0] == "flag").map(|row| format!("--{}", row[1])));
        subjects.extend(samples["values"].as_object().unwrap().keys().cloned());
        Self { fields, names, samples, subjects: subjects.into_iter().collect() }
    }

    /// A document's `kubelet` section. Any 2,000 seeds in a row have every field and flag at least four times.
    pub fn section(&self, seed: u64, dice: &mut Dice) -> Value {
        let turn = usize::try_from(seed / 10 * 6 + seed % 10).unwrap();
        let chosen = match seed % 10 {
            // The stride spreads a short run over the whole table.
            0..6 => vec![self.subjects[turn * 1009 % self.subjects.len()].clone()],
            6 => {
                let gates = Vec::from_iter(self.names.iter().filter(|row| row[0] == "gate"));
                vec![format!("featureGates.{}", dice.pick(&gates)[1])]
            }
            _ => {
                let group = dice.pick(self.samples["groups"].as_array().unwrap());
                let members = group.as_array().unwrap().iter().filter(|_| dice.chance(80));
                members.map(|member| member.as_str().unwrap().into()).collect()
            }
        };
        let mut section = json!({"config": {}, "flags": {}});
        for subject in &chosen {
            self.add(subject, &mut section, dice);
        }
        section
    }

    fn add(&self, subject: &str, section: &mut Value, dice: &mut Dice) {
        if let Some(gate) = subject.strip_prefix("featureGates.") {
            let is_on = dice.chance(65);
            if dice.chance(50) {
                section["config"]["featureGates"][gate] = is_on.into();
            } else {
                let earlier = section["flags"]["feature-gates"].as_str().map(|earlier| format!("{earlier},"));
                section["flags"]["feature-gates"] = format!("{}{gate}={is_on}", earlier.unwrap_or_default()).into();
            }
            return;
        }
        let flag = subject.strip_prefix("--");
        let row = self.fields.iter().find(|row| row[0] == subject || Some(&*row[1]) == flag);
        let values = self.values(subject, row, dice.chance(50));
        let value = dice.pick(&values);
        let flag_of_field = match row {
            Some(row) if row[1] != "-" && dice.chance(30) => Some(&*row[1]),
            _ => None,
        };
        match flag.or(flag_of_field) {
            Some(flag) => section["flags"][flag] = as_flag(flag, &value).into(),
            None => *field_at(&mut section["config"], subject) = value,
        }
    }

    fn values(&self, subject: &str, row: Option<&Vec<String>>, takes_own: bool) -> Vec<Value> {
        let own = self.samples["values"].get(subject);
        let of_field = row.and_then(|row| self.samples["values"].get(&row[0]));
        if let Some(values) = if takes_own { own.or(of_field) } else { of_field.or(own) } {
            return values.as_array().unwrap().clone();
        }
        let of_flag = self.names.iter().find(|row| row[0] == "flag" && subject == format!("--{}", row[1]));
        let listed_kind = match row {
            Some(row) => &row[2],
            None => &of_flag.unwrap()[3],
        };
        let kind = match listed_kind.as_str() {
            kind if kind.contains('|') => return kind.split('|').chain(["Other", ""]).map(Value::from).collect(),
            kind if kind.contains("..") || kind == "int32" => "int",
            "string" => "text",
            kind => kind,
        };
        self.samples["kinds"].get(kind).unwrap_or(&self.samples["kinds"]["other"]).as_array().unwrap().clone()
    }
}

/// A field's value, as its flag takes it.
fn as_flag(flag: &str, value: &Value) -> String {
    let text = |value: &Value| as_flag("", value);
    let pairs = |map: &Map<String, Value>, sign: &str| {
        Vec::from_iter(map.iter().map(|(key, value)| format!("{key}{sign}{}", text(value)))).join(",")
    };
    match (flag, value) {
        (_, Value::String(text)) => text.clone(),
        (_, Value::Array(items)) => {
            let separator = if flag == "reserved-memory" { ";" } else { "," };
            Vec::from_iter(items.iter().map(|item| as_flag(flag, item))).join(separator)
        }
        ("eviction-hard" | "eviction-soft", Value::Object(map)) => pairs(map, "<"),
        ("manifest-url-header", Value::Object(map)) => pairs(map, ":"),
        ("reserved-memory", _) => format!("{}:{}", value["numaNode"], text(&value["limits"])),
        ("vmodule", _) => format!("{}={}", text(&value["filePattern"]), text(&value["verbosity"])),
        ("register-with-taints", _) => {
            let [key, value, effect] = ["key", "value", "effect"].map(|name| value[name].as_str().unwrap_or_default());
            format!("{key}={value}:{effect}")
        }
        (_, Value::Object(map)) => pairs(map, "="),
        _ => value.to_string(),
    }
}
