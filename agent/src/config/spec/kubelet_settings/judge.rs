//! The settings that one version of kubelet ends up with, and what the rules find in them.

use indexmap::IndexMap;
use serde_json::Value;

use super::Setup;
use super::defaults::KUBELETS_DEFAULTS;
use super::given::{Form, Setting};
use super::known::FIELDS;
use super::names::{self, Standing};
use crate::base::limits;
use crate::base::problem::{Place, Problem, Severity, suggest};

pub struct Judge<'a> {
    pub setup: &'a Setup<'a>,
    pub minor: u32,
    /// The agent's defaults for this version.
    defaults: Value,
    /// The first thing that is wrong with each setting, by its name.
    pub findings: IndexMap<String, Problem>,
}

impl<'a> Judge<'a> {
    pub fn new(setup: &'a Setup<'a>, minor: u32) -> Self {
        Self { setup, minor, defaults: (setup.defaults)(minor), findings: IndexMap::new() }
    }

    /// A flag wins over `config`, that over the agent's default, and that over kubelet's. It is `null` without any.
    pub fn get(&self, field: &str) -> Setting<'a> {
        let default = self.default(field);
        let outer = field.split('.').next().unwrap_or_default();
        let is_passed_over = matches!(names::standing("field", outer, self.minor), Standing::Coming(_));
        let set_by_user = if is_passed_over { None } else { self.setup.kubelet.setting(field) };
        let Some(mut setting) = set_by_user else {
            let is_dropped = self.setup.kubelet.config.values.get(field).is_some_and(Value::is_null);
            let value = if is_dropped { kubelets_default(field).clone() } else { default.clone() };
            return Setting { name: field.into(), value, place: self.setup.place, form: Form::Default };
        };
        if setting.form == Form::Field
            && let (Value::Object(given), Value::Object(inherited)) = (&mut setting.value, default)
        {
            for (key, value) in inherited {
                given.entry(key).or_insert(value.clone());
            }
            given.retain(|_, value| !value.is_null());
        }
        setting
    }

    pub fn default(&self, field: &str) -> &Value {
        find(&self.defaults, field).unwrap_or(kubelets_default(field))
    }

    /// Each of the user's settings that this kubelet reads, with its row of fields.txt.
    pub fn user_settings(&self) -> Vec<(&'static super::known::KnownField, Setting<'a>)> {
        FIELDS
            .iter()
            .map(|known| (known, self.get(known.field)))
            .filter(|(_, setting)| setting.is_set_by_user())
            .collect()
    }

    /// The gates in `config` and those in flags add up. Its value is `null` where it cannot be told.
    pub fn gate(&self, name: &str) -> Setting<'a> {
        let kubelet = self.setup.kubelet;
        let given = |name: &str| {
            let in_flags = kubelet.setting("featureGates").and_then(|all| all.value.get(name)?.as_bool());
            in_flags.or_else(|| kubelet.config.values.get("featureGates")?.get(name)?.as_bool())
        };
        let by_default = match names::standing("gate", name, self.minor) {
            _ if given("AllAlpha").is_some() || given("AllBeta").is_some() => None,
            Standing::Present(mark) => Some(mark.eq_ignore_ascii_case(&'t')),
            _ => None,
        };
        let value = given(name).or(self.default("featureGates").get(name).and_then(Value::as_bool)).or(by_default);
        let form = if given(name).is_some() { Form::Field } else { Form::Default };
        Setting {
            name: format!("the feature gate {name}"),
            value: value.into(),
            place: self.get("featureGates").place,
            form,
        }
    }

    /// Refuses a setting that is in use while its gate is off.
    pub fn require_gate(&mut self, setting: &Setting<'a>, name: &str) {
        let gate = self.gate(name);
        if gate.value != false {
            return;
        }
        let message = format!("kubelet refuses {} without {}; turn that on", setting.name, gate.name);
        if !setting.is_set_by_user() && !self.setup.kubelet.is_native("featureGates") {
            // The setting is nodeadm's own default, and nodeadm writes this pair.
            self.note(&gate.name, Severity::Warning, gate.place, format!("{message}, or that setting off"));
        } else {
            self.clash(&[setting, &gate], message);
        }
    }

    pub fn note(&mut self, subject: &str, severity: Severity, place: &Place, message: String) {
        if self.is_full() {
            return;
        }
        let problem = Problem { severity, place: place.clone(), message };
        let known = self.findings.entry(subject.into()).or_insert_with(|| problem.clone());
        if known.severity < severity {
            *known = problem;
        }
    }

    /// Whether there are already more findings than a user would read.
    pub fn is_full(&self) -> bool {
        let count = self.findings.len();
        (count > 2 * limits::PROBLEMS && self.findings.values().any(Problem::is_error)) || count > 20 * limits::PROBLEMS
    }

    /// For a value that stops kubelet by itself.
    pub fn refuse(&mut self, setting: &Setting<'_>, advice: &str) {
        let message = format!("kubelet refuses this {}; {advice}", setting.name);
        self.note(&setting.name, Severity::Error, setting.place, message);
    }

    /// For one key or item of a setting that stops kubelet by itself.
    pub fn refuse_part(&mut self, setting: &Setting<'_>, key: &str, advice: &str) {
        let what = setting.name_of(key);
        self.note(&what, Severity::Error, setting.place, format!("kubelet refuses the {what}; {advice}"));
    }

    /// For a key or an item that is none of those `known`.
    pub fn refuse_unknown(&mut self, setting: &Setting<'_>, key: &str, known: &[&str]) {
        let what = setting.name_of(key);
        let message = format!("kubelet does not know the {what}; {}", suggest(key, known));
        self.note(&what, self.severity_of_unknown_value(), setting.place, message);
    }

    /// A later kubelet may have more policies, signals and the like.
    pub fn severity_of_unknown_value(&self) -> Severity {
        if names::minors().contains(&self.minor) { Severity::Error } else { Severity::Warning }
    }

    /// For settings that stop kubelet together. Where one is a default that may yet be changed, it is a warning.
    pub fn clash(&mut self, settings: &[&Setting<'_>], message: String) {
        let Some(blamed) = settings.iter().find(|setting| setting.is_set_by_user()) else { return };
        let is_certain = !self.setup.is_open || settings.iter().all(|setting| setting.is_set_by_user());
        let severity = if is_certain { Severity::Error } else { Severity::Warning };
        self.note(&blamed.name, severity, blamed.place, message);
    }

    /// Stands for a setting that nobody has given, in a `clash`.
    pub fn absent(&self) -> Setting<'a> {
        Setting { name: String::new(), value: Value::Null, place: self.setup.place, form: Form::Default }
    }

    /// For what kubelet reads past. nodeadm passes on anything, so its formats are not refused for it.
    pub fn severity_of_ignored(&self, field: &str) -> Severity {
        Severity::of_ignored(self.setup.kubelet.is_native(field))
    }
}

fn kubelets_default(field: &str) -> &'static Value {
    find(&KUBELETS_DEFAULTS, field).unwrap_or(&Value::Null)
}

fn find<'v>(config: &'v Value, field: &str) -> Option<&'v Value> {
    field.split('.').try_fold(config, |map, key| map.get(key))
}
