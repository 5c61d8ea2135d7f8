//! What kubelet refuses or passes over in its flags and its configuration.
//!
//! The rules are applied to the settings that kubelet ends up with, once for each version that it may be. What all of
//! those refuse is an error. A message quotes no value from `config`, which may hold a secret.

pub mod defaults;
mod gates;
mod given;
mod judge;
mod known;
mod managers;
mod names;
mod resources;
mod rules;
mod spelling;
mod sysctls;
pub mod values;

use indexmap::IndexMap;
use serde_json::Value;

pub use self::given::Form;
use self::judge::Judge;
pub use self::spelling::mend_case;
pub use self::sysctls::KUBELETS_SYSCTLS;
use super::kernel::Kernel;
use super::kubelet::Kubelet;
use super::{marks, template};
use crate::base::problem::{Place, Problem, Problems, Severity};

const RULES: [fn(&mut Judge<'_>); 6] =
    [spelling::check, gates::check, rules::check, resources::check, managers::check, sysctls::check];

/// All that decides whether kubelet starts, besides the machine.
pub struct Setup<'a> {
    pub kubelet: &'a Kubelet,
    pub kernel: &'a Kernel,
    /// Of kubelet's version, if that is known.
    pub minor: Option<u32>,
    /// What the agent lays the user's settings over, for a minor version.
    pub defaults: &'a dyn Fn(u32) -> Value,
    /// `defaults` lacks EKS's `kubeReserved`, since the instance's type is not known.
    pub reserves_by_type: bool,
    /// A script, a file or a layer that is not at hand may yet change what the user has not set.
    pub is_open: bool,
    /// For a problem that no one setting has.
    pub place: &'a Place,
}

pub fn check(setup: &Setup<'_>, problems: &mut Problems) {
    let (kubelet, has_unknown_values) = without_unknown_values(setup.kubelet.clone());
    let setup = &Setup { kubelet: &kubelet, is_open: setup.is_open || has_unknown_values, ..*setup };
    let minors = setup.minor.map_or(names::minors(), |minor| minor..=minor);
    let mut all: IndexMap<String, Vec<(u32, Problem)>> = IndexMap::new();
    for minor in minors.clone() {
        let mut judge = Judge::new(setup, minor);
        for rule in RULES {
            rule(&mut judge);
        }
        for (subject, problem) in judge.findings {
            all.entry(subject).or_default().push((minor, problem));
        }
    }
    problems.extend(all.into_values().filter_map(|found| for_any_version(found, minors.clone().count())));
}

/// One problem, from what was `found` of a setting for some of `versions` kubelets.
fn for_any_version(mut found: Vec<(u32, Problem)>, versions: usize) -> Option<Problem> {
    let mildest = found.iter().map(|(_, problem)| problem.severity).min()?;
    let affected = Vec::from_iter(found.iter().map(|(minor, _)| format!("1.{minor}")));
    let (_, newest) = found.pop()?;
    if affected.len() == versions {
        return Some(Problem { severity: mildest, ..newest });
    }
    let message = format!("with kubelet {}: {}", affected.join(", "), newest.message);
    Some(Problem { severity: Severity::Warning, message, ..newest })
}

/// The names and types in a KubeletConfiguration that a script has edited.
pub fn check_edited(config: &Value, minor: Option<u32>, place: &Place, problems: &mut Problems) {
    let kubelet = Kubelet::default();
    let kernel = &Kernel::default();
    let defaults = &|_| Value::Null;
    let setup = Setup { kubelet: &kubelet, kernel, minor, defaults, reserves_by_type: false, is_open: true, place };
    let mut judge = Judge::new(&setup, minor.unwrap_or(*names::minors().end()));
    spelling::check_edited(config, &mut judge);
    problems.extend(judge.findings.into_values());
}

/// Takes out each value with a secret, a tag or a var that is yet to come, since it may hold anything.
/// Also says whether there was one.
fn without_unknown_values(mut kubelet: Kubelet) -> (Kubelet, bool) {
    let examples = std::mem::take(&mut kubelet.example_flags);
    let mut has_any = !examples.is_empty();
    kubelet.flags.retain(|flag| !examples.contains(&flag.name));
    let mut values = Vec::from_iter(kubelet.config.values.values_mut());
    while let Some(value) = values.pop() {
        match value {
            Value::Object(map) => values.extend(map.values_mut()),
            Value::Array(list) => values.extend(list),
            Value::String(text) if marks::has_mark(text) || template::references(text).next().is_some() => {
                *value = Value::Null;
                has_any = true;
            }
            _ => {}
        }
    }
    (kubelet, has_any)
}
