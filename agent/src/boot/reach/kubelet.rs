//! kubelet's settings, read from its files as kubelet reads them, whichever format or script they came from.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::written::Written;
use crate::base::error::Result;
use crate::config::spec::{Flag, Taint};
use crate::config::yaml;
use crate::desired::kube::{KUBELET_UNIT, path};
use crate::host::services::Service;

/// kubelet reads these only as it registers.
const FOR_THE_NODE: [&str; 2] = [Flag::LABELS, Flag::TAINTS];

#[derive(Default)]
pub struct KubeletSetup {
    flags: Vec<Flag>,
    /// All else that the file of flags has.
    other_lines: Vec<String>,
    config: Map<String, Value>,
}

impl KubeletSetup {
    /// Before the change, and after it.
    pub fn around(written: &Written, services: &[Service]) -> Result<(Self, Self)> {
        let running = services.iter().find(|service| service.name == KUBELET_UNIT);
        let running = running.map_or(&[][..], |kubelet| &kubelet.arguments);
        let before = Self::read(written, running, &|path| Ok(written.before(path)))?;
        Ok((before, Self::read(written, running, &|path| written.after(path))?))
    }

    /// `running` are the process's arguments, which count where the agent writes no flags.
    fn read(written: &Written, running: &[String], file: &dyn Fn(&str) -> Result<Option<Vec<u8>>>) -> Result<Self> {
        let text = String::from_utf8_lossy(&file(path::FLAGS)?.unwrap_or_default()).into_owned();
        let (lists, other_lines): (Vec<_>, Vec<_>) =
            text.lines().map(String::from).partition(|line| line.starts_with("NODEADM_KUBELET_ARGS="));
        let words = lists.last().and_then(|line| shlex::split(line.split_once('=')?.1));
        let mut settings =
            Self { flags: flags_in(words.as_deref().unwrap_or(running)), other_lines, ..Self::default() };
        let mut paths = Vec::from_iter(settings.flag("config").map(String::from));
        if let Some(folder) = settings.flag("config-dir") {
            let present = written.changes.root.list(folder).unwrap_or_default().into_iter();
            let all = present
                .map(|name| format!("{folder}/{name}"))
                .chain(written.within(folder).map(|change| change.path.clone()));
            paths.extend(BTreeSet::from_iter(all.filter(|path| path.ends_with(".conf"))));
        }
        for path in paths {
            if let Some(Value::Object(fields)) = file(&path)?.and_then(|bytes| yaml::value_of(&bytes)) {
                settings.config.extend(fields);
            }
        }
        Ok(settings)
    }

    pub fn is_known(&self) -> bool {
        !self.config.is_empty()
    }

    pub fn flag(&self, name: &str) -> Option<&str> {
        self.flags.iter().rfind(|flag| flag.name == name)?.value.as_deref()
    }

    /// A flag wins over the configuration's field.
    pub fn get(&self, flag: &str, field: &str) -> Option<&str> {
        self.flag(flag).or_else(|| self.config.get(field)?.as_str()).filter(|value| !value.is_empty())
    }

    pub fn labels(&self) -> BTreeMap<&str, &str> {
        let lists = self.flags.iter().filter(|flag| flag.name == Flag::LABELS);
        lists.flat_map(Flag::items).filter_map(|label| label.split_once('=')).collect()
    }

    pub fn taints(&self) -> BTreeSet<String> {
        match self.flags.iter().rfind(|flag| flag.name == Flag::TAINTS) {
            Some(flag) => {
                flag.items().filter_map(|word| word.parse::<Taint>().ok()).map(|taint| taint.to_string()).collect()
            }
            None => taints_in(self.config.get("registerWithTaints")),
        }
    }

    /// Whether the flags differ, but in nothing that a restart would put in force.
    pub fn has_other_flags_only_for_the_node(&self, before: &Self) -> bool {
        let words = |settings: &Self, is_for_the_node: bool| {
            let flags = settings.flags.iter().filter(|flag| FOR_THE_NODE.contains(&&*flag.name) == is_for_the_node);
            Vec::from_iter(flags.map(Flag::to_string))
        };
        self.other_lines == before.other_lines
            && words(self, false) == words(before, false)
            && words(self, true) != words(before, true)
    }
}

/// The taints of a list in Kubernetes' own form, each written as on a command line.
pub fn taints_in(list: Option<&Value>) -> BTreeSet<String> {
    let word = |taint: &Value| {
        let field = |name: &str| taint.get(name).and_then(Value::as_str).unwrap_or_default();
        format!("{}={}:{}", field("key"), field("value"), field("effect")).parse::<Taint>().ok()
    };
    list.and_then(Value::as_array).into_iter().flatten().filter_map(word).map(|taint| taint.to_string()).collect()
}

fn flags_in(words: &[String]) -> Vec<Flag> {
    let mut flags: Vec<Flag> = Vec::new();
    for word in words {
        if word.starts_with('-') {
            let (name, value) = match word.split_once('=') {
                Some((name, value)) => (name, Some(value.into())),
                None => (word.as_str(), None),
            };
            flags.push(Flag { name: Flag::plain_name(name), value });
        } else if let Some(flag) = flags.last_mut() {
            flag.value = Some(match flag.value.take() {
                Some(start) => format!("{start} {word}"),
                None => word.clone(),
            });
        }
    }
    flags
}
