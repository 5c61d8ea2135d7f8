//! The names and types in `containerd.config`. containerd stops over a wrong type, and reads past an unknown name.
//!
//! The table has only what two versions print as their defaults, so a name that it lacks is no fault in itself.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use toml::{Table, Value};

use super::settings::Containerd;
use crate::base::limits;
use crate::base::problem::{Place, Problems, is_slip_for};

/// The type of each key, by the keys that lead to its table.
static TABLES: LazyLock<BTreeMap<Vec<&str>, BTreeMap<&str, &str>>> = LazyLock::new(|| {
    let mut tables = BTreeMap::<_, BTreeMap<_, _>>::new();
    for line in include_str!("keys.txt").lines().filter(|line| !line.starts_with('#')) {
        if let [_, kind, parents @ .., key] = Vec::from_iter(line.split(' ')).as_slice() {
            tables.entry(parents.to_vec()).or_default().insert(*key, *kind);
        }
    }
    tables
});
const OLDER_CRI: &str = "io.containerd.grpc.v1.cri";
/// Version 3 of the layout splits `OLDER_CRI` into these two plugins.
const NEWER_CRI: [&str; 2] = ["io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime"];

struct ConfigCheck<'a> {
    place: &'a Place,
    is_native: bool,
    problems: &'a mut Problems,
    unknown_keys: usize,
}

pub fn check(containerd: &Containerd, problems: &mut Problems) {
    if let Some(config) = containerd.config.located() {
        let mut check =
            ConfigCheck { place: &config.place, is_native: containerd.is_native(), problems, unknown_keys: 0 };
        check.check_table(&config.0, &[], "");
    }
}

impl ConfigCheck<'_> {
    /// `parents` lead to the table in keys.txt, and `shown` in the user's text.
    fn check_table(&mut self, table: &Table, parents: &[&'static str], shown: &str) {
        let Some(known) = TABLES.get(parents) else { return };
        for (key, value) in table {
            let quote = if key.contains('.') { "\"" } else { "" };
            let name = format!("{shown}{quote}{:.100}{quote}", key.escape_debug().to_string());
            let is_short_name = parents == ["plugins"] && key == "cri";
            let wanted = if is_short_name { OLDER_CRI } else { key };
            match known.iter().find(|(known_key, _)| known_key.eq_ignore_ascii_case(wanted) || **known_key == "*") {
                Some((known_key, kind)) => self.check_value(value, kind, &[parents, &[known_key]].concat(), &name),
                None => self.report_unknown(key, parents, &name),
            }
        }
    }

    fn check_value(&mut self, value: &Value, kind: &str, path: &[&'static str], name: &str) {
        match value {
            Value::Table(table) if kind == "table" => self.check_table(table, path, &format!("{name}.")),
            _ if value.type_str() == kind || (kind == "float" && value.is_integer()) => {}
            _ => {
                let message = format!("containerd refuses this {name} in containerd.config; write {}", describe(kind));
                // Another plugin may be absent from this build, or have a reader of its own.
                match path {
                    ["plugins", plugin, ..] if !is_cri(plugin) => self.problems.warn(self.place, message),
                    _ => self.problems.error(self.place, message),
                }
            }
        }
    }

    fn report_unknown(&mut self, key: &str, parents: &[&'static str], name: &str) {
        self.unknown_keys += 1;
        if self.unknown_keys > 20 * limits::PROBLEMS || parents == ["plugins"] || came_with_1_7(key, parents) {
            return;
        }
        let mut siblings = TABLES.get(parents).into_iter().flat_map(BTreeMap::keys);
        if let Some(meant) = siblings.find(|known| is_slip_for(key, known)) {
            let message = format!("containerd ignores {name} in containerd.config; did you mean `{meant}`?");
            return self.problems.ignored(self.place, self.is_native, message);
        }
        let is_of_cri = |path: &[&str]| path.get(1).is_some_and(|plugin| is_cri(plugin));
        let homes = TABLES.iter().filter(|(path, known)| is_of_cri(path) && known.contains_key(key));
        let likeness = |path: &[&str]| path.iter().zip(parents).filter(|(one, other)| one == other).count();
        let home = homes.map(|(path, _)| path).max_by_key(|path| likeness(path));
        if let Some(home) = home
            && (parents.is_empty() || is_of_cri(parents))
        {
            let as_in_toml = |step: &&str| if is_cri(step) { format!("{step:?}") } else { step.to_string() };
            let home = Vec::from_iter(home.iter().map(as_in_toml));
            let message =
                format!("containerd may ignore {name} in containerd.config; it reads that in {}", home.join("."));
            self.problems.warn(self.place, message);
        }
    }
}

fn is_cri(plugin: &str) -> bool {
    plugin == OLDER_CRI || NEWER_CRI.contains(&plugin)
}

/// Whether containerd 1.7 added this key to the older plugin. keys.txt has such keys only under the newer ones.
fn came_with_1_7(key: &str, parents: &[&'static str]) -> bool {
    let ["plugins", OLDER_CRI, below @ ..] = parents else { return false };
    let has = |path: Vec<&'static str>| TABLES.get(&path).is_some_and(|known| known.contains_key(key));
    let moved_up = below.is_empty() && has(vec!["plugins", OLDER_CRI, "containerd"]);
    !moved_up && NEWER_CRI.iter().any(|plugin| has([&["plugins", plugin], below].concat()))
}

fn describe(kind: &str) -> &'static str {
    match kind {
        "boolean" => "true or false, without quotes",
        "integer" => "a whole number, without quotes",
        "float" => "a number, without quotes",
        "string" => "text, in quotes",
        "array" => "a list, in [ and ]",
        _ => "a table",
    }
}
