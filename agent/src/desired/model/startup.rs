//! All that the steps after `write` need, so that a reboot can do without the configuration.
//!
//! It is stored in the node's state, so its types are its own: a change to the document's cannot make it unreadable.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stored;
use super::volatile::{StoredVars, Volatile};
use crate::base::digest::digest;
use crate::config::spec::template::vars_in;
use crate::config::spec::{
    Entries, Entry, Hook, Hooks, Kubelet, Located, Network, OnFailure, Readiness, Reporter, Spec,
};
use crate::config::spec::{NodePath, PathPattern};
use crate::config::spec::{Opaque, Opened, Timeout, Unit, Vars, Wait, When, is_default, is_secret_name, password_in};
use crate::desired::activation::Activation;
use crate::desired::kube::{Configured, KUBELET_UNIT, Membership, PullSettings};
use crate::desired::task::Task;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Startup {
    pub pre: Vec<Command>,
    pub post: Vec<Command>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub check: Vec<Command>,
    pub failure: Vec<Command>,
    /// Added to each command's environment.
    pub environment: Vec<(String, String)>,
    #[serde(with = "stored::network")]
    pub network: Network,
    #[serde(with = "stored::reporters")]
    pub report: Entries<Reporter>,
    pub units: UnitOrders,
    pub tasks: Vec<Task>,
    pub membership: Option<Membership>,
    /// The wait for the API server, which is the agent's own unless this has a script. `None` if there is none.
    pub wait: Option<Command>,
    pub kubelet: KubeletOrders,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<ImageOrder>,
    #[serde(skip_serializing_if = "is_default")]
    pub pull_settings: PullSettings,
    /// The documents' files in sysctl.d, whose wrong names systemd passes over in silence.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sysctl_files: Vec<String>,
    pub volatile: Vec<Volatile>,
    /// What the documents ask for and the node does not have: where each stands, and why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shortfalls: Vec<(String, String)>,
    /// There are more reporters than `report` has, in a document that is secret.
    #[serde(skip_serializing_if = "is_default")]
    pub has_withheld_reporters: bool,
    /// The secret vars that this run has fetched, for masking.
    #[serde(skip)]
    pub opened: Vec<Opaque>,
}

/// A hook, or another command of the user's.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub name: String,
    pub script: String,
    pub interpreter: Option<Vec<String>>,
    pub timeout: Timeout,
    pub retries: u32,
    pub every_boot: bool,
    pub may_fail: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reboot: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub before_containerd: bool,
    /// Templates, with only facts and secrets left in them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "StoredVars::is_empty")]
    pub secrets: StoredVars,
    /// Only a change has use for it, and so it is not stored.
    #[serde(skip)]
    pub on_change: Vec<PathPattern>,
    /// Until its `source` has been fetched: the path of `Hook::script`.
    #[serde(skip)]
    pub awaited_script: Option<NodePath>,
    /// The values of `secrets`, in the run that has fetched them.
    #[serde(skip)]
    pub opened: Option<Opened>,
    /// It holds a secret, so the state has only its name and settings.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_withheld: bool,
    /// Of the document that lists it. It is not stored.
    #[serde(skip)]
    pub origin: Option<Arc<str>>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct ImageOrder {
    pub name: String,
    pub wait: bool,
    pub timeout: Timeout,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct UnitOrders {
    pub start: Vec<String>,
    /// Those with a file or drop-in of ours, which may be running without it.
    pub restart: Vec<String>,
    pub stop: Vec<String>,
    /// The boot fails unless these are up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<String>,
    /// Those with `required: false`, whose failure counts for nothing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub optional: Vec<String>,
    /// Each unit's `restartOn`. Only a change has use for it, and so it is not stored.
    #[serde(skip)]
    pub restart_on: Vec<(String, PathPattern)>,
    #[serde(skip)]
    pub reload_on: Vec<(String, PathPattern)>,
}

impl UnitOrders {
    pub fn started(&self) -> impl Iterator<Item = &String> {
        self.start.iter().chain(&self.restart)
    }

    pub fn required_starts(&self) -> Vec<String> {
        self.started().filter(|name| self.required.contains(name)).cloned().collect()
    }
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeletOrders {
    /// `None` leaves it to the image.
    pub start: Option<bool>,
    pub ready: Readiness,
    pub timeout: Timeout,
    pub health_url: Option<String>,
    /// The user's own command that configures and starts it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Command>,
}

impl Startup {
    pub fn new(spec: &Spec, configured: Configured) -> Self {
        let (kubelet_unit, units): (Vec<_>, Vec<_>) = spec.units.iter().partition(|unit| unit.name == KUBELET_UNIT);
        let names = |wanted: fn(&Unit) -> bool| {
            units.iter().filter(|unit| wanted(unit)).map(|unit| unit.name.clone()).collect()
        };
        let watched = |patterns: fn(&Unit) -> &Vec<PathPattern>| {
            let of_unit =
                |unit: &Unit| Vec::from_iter(patterns(unit).iter().map(|pattern| (unit.name.clone(), pattern.clone())));
            spec.units.iter().flat_map(|unit| of_unit(unit)).collect()
        };
        let mut activations = Activation::all_of(spec.files.iter().map(|file| file.path.as_str()));
        let start_asked = match kubelet_unit.first() {
            Some(unit) if unit.is_masked() => Some(false),
            // `enabled: false` does not say whether to start it.
            Some(unit) => unit.start.or(unit.enabled.filter(|is_enabled| *is_enabled)),
            None => None,
        };
        let Configured { health_url, membership, tasks, pull_settings, shortfalls, .. } = configured;
        let shortfalls = spec.shortfalls.iter().chain(&shortfalls);
        let kubelet = match spec.kubelet {
            Some(Kubelet { ready, timeout, ref run, .. }) => {
                let run = run.as_ref().map(|run| Command::hook(run, &spec.vars));
                KubeletOrders { start: start_asked.or(Some(true)), ready, timeout, health_url, run }
            }
            None => KubeletOrders { start: start_asked, health_url, ..KubeletOrders::default() },
        };
        Self {
            environment: spec.environment.shared().chain(spec.network.environment()).collect(),
            network: spec.network.clone(),
            report: spec.report.clone(),
            units: UnitOrders {
                start: names(|unit| unit.is_started() && !needs_restart(unit)),
                restart: names(|unit| unit.is_started() && needs_restart(unit)),
                stop: names(Unit::is_stopped),
                required: names(Unit::is_required),
                optional: names(|unit| unit.required == Some(false)),
                restart_on: watched(|unit| &unit.restart_on),
                reload_on: watched(|unit| &unit.reload_on),
            },
            tasks,
            membership,
            wait: spec.cluster.as_ref().and_then(|cluster| cluster.wait.as_ref()).map(Command::wait),
            kubelet,
            images: spec
                .images
                .iter()
                .map(|image| ImageOrder { name: image.name.clone(), wait: image.wait, timeout: image.timeout() })
                .collect(),
            pull_settings,
            shortfalls: shortfalls.map(|problem| (problem.place.to_string(), problem.message.clone())).collect(),
            sysctl_files: activations.remove(&Activation::Sysctls).unwrap_or_default(),
            ..Self::with_hooks(&spec.hooks, &spec.vars)
        }
    }

    pub fn with_hooks(hooks: &Hooks, vars: &Vars) -> Self {
        let mut lists = hooks.lists().map(|list| Vec::from_iter(list.iter().map(|hook| Command::hook(hook, vars))));
        for ((name, hooks), commands) in Hooks::LISTS.into_iter().zip(hooks.lists()).zip(&mut lists) {
            for (hook, command) in hooks.iter().zip(commands) {
                command.awaited_script = hook.script(name).map(|script| script.path);
            }
        }
        let [pre, post, mut check, failure] = lists;
        for (command, hook) in check.iter_mut().zip(hooks.check.entries()) {
            command.timeout = hook.timeout.unwrap_or(Hook::CHECK_TIMEOUT);
        }
        Self { pre, post, check, failure, ..Self::default() }
    }

    pub fn hooks(&self) -> impl Iterator<Item = &Command> {
        [&self.pre, &self.post, &self.check, &self.failure].into_iter().flatten()
    }

    pub fn hooks_mut(&mut self) -> impl Iterator<Item = &mut Command> {
        [&mut self.pre, &mut self.post, &mut self.check, &mut self.failure].into_iter().flatten()
    }

    /// The pre hooks that go ahead of the others, and of containerd. Without images there are none.
    pub fn first_hooks(&self) -> impl Iterator<Item = &Command> {
        self.pre.iter().filter(|hook| hook.before_containerd && !self.images.is_empty())
    }

    pub fn later_hooks(&self) -> impl Iterator<Item = &Command> {
        self.pre.iter().filter(|hook| !hook.before_containerd || self.images.is_empty())
    }

    /// Every command of the user's, with its key in `digests`.
    pub fn commands_mut(&mut self) -> impl Iterator<Item = (String, &mut Command)> {
        let lists = [
            ("pre", &mut self.pre),
            ("post", &mut self.post),
            ("check", &mut self.check),
            ("failure", &mut self.failure),
        ];
        let hooks = lists.into_iter().flat_map(|(list, all)| all.iter_mut().map(move |hook| (hook.key(list), hook)));
        let others = self.wait.iter_mut().chain(&mut self.kubelet.run);
        hooks.chain(others.map(|command| (command.key("own"), command)))
    }

    /// What each command finds in its environment, besides the facts.
    pub fn variables(&self) -> Vec<(String, String)> {
        let endpoint = self.membership.as_ref().map(|cluster| ("ENDPOINT".into(), cluster.endpoint.clone()));
        self.environment.iter().cloned().chain(endpoint).collect()
    }

    /// A hash of each thing that `apply` does only if it is new or changed, under a key such as `pre/NAME`.
    pub fn digests(&self) -> BTreeMap<String, String> {
        fn entry(kind: &str, name: &str, value: &impl Serialize) -> (String, String) {
            (format!("{kind}/{name}"), digest([serde_json::to_vec(value).unwrap_or_default()]))
        }
        let hooks = [("pre", &self.pre), ("post", &self.post), ("check", &self.check), ("failure", &self.failure)];
        let hooks = hooks.into_iter().flat_map(|(kind, list)| list.iter().map(|hook| entry(kind, &hook.name, hook)));
        let UnitOrders { start, restart, stop, .. } = &self.units;
        let units = start.iter().chain(restart).map(|name| entry("unit", name, &true));
        let units = units.chain(stop.iter().map(|name| entry("unit", name, &false)));
        let tasks = self.tasks.iter().map(|task| (task.key(), String::new()));
        let reporters = self.report.iter().map(|reporter| entry("report", &reporter.key(), reporter));
        let images = self.images.iter().map(|image| entry("images", &image.name, &true));
        hooks.chain(units).chain(tasks).chain(images).chain(reporters).collect()
    }

    /// The secrets among the settings, for masking.
    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let passwords = self.network.proxy.get().map(|proxy| proxy.passwords()).unwrap_or_default();
        let hook_variables = self.hooks().flat_map(|hook| &hook.env);
        let variables = self.environment.iter().map(|(name, value)| (name, value)).chain(hook_variables);
        let variables = variables
            .filter_map(|(name, value)| if is_secret_name(name) { Some(value.as_str()) } else { password_in(value) });
        let variables = variables.map(String::from);
        let opened = self.opened.iter().map(|value| value.expose_text().into());
        passwords.into_iter().chain(variables).chain(opened)
    }
}

/// A restart would take a disk from under whatever has begun to use it.
fn needs_restart(unit: &Unit) -> bool {
    unit.has_files() && !unit.name.ends_with(".mount")
}

impl Command {
    fn hook(Located { value: hook, place }: &Located<Hook>, vars: &Vars) -> Self {
        // Every field is named, so that a new one cannot be left out of the state unnoticed.
        let Hook {
            name,
            run,
            source: _,
            sha256: _,
            sealed: _,
            is_beside_document: _,
            interpreter,
            env: _,
            timeout: _,
            retries,
            when,
            on_failure,
            on_change,
            reboot,
            before,
            skip: _,
        } = hook.clone();
        let env = BTreeMap::from_iter(hook.variables());
        let secrets = StoredVars::from(&vars.only(env.values().flat_map(|value| vars_in(value))));
        Self {
            name,
            script: run,
            interpreter,
            timeout: hook.timeout(),
            retries,
            every_boot: when == When::Boot,
            may_fail: on_failure == OnFailure::Continue,
            reboot,
            before_containerd: before.is_some(),
            env,
            secrets,
            on_change,
            awaited_script: None,
            opened: None,
            is_withheld: false,
            origin: Some(place.origin.clone()),
        }
    }

    /// In `Startup::digests`, and among what is done. `list` is that of `hooks`.
    pub fn key(&self, list: impl Display) -> String {
        format!("{list}/{}", self.name)
    }

    pub fn wait(wait: &Wait) -> Self {
        let run = wait.run.clone().or_default();
        let interpreter = wait.interpreter.get().cloned();
        let hook =
            Hook { name: "cluster-wait".into(), run, interpreter, timeout: Some(wait.timeout()), ..Hook::default() };
        let place = wait.run.located().map(|run| run.place.clone()).unwrap_or_default();
        Self::hook(&Located::new(hook, &place), &Vars::default())
    }
}

impl Default for KubeletOrders {
    fn default() -> Self {
        Self { start: None, ready: Readiness::Healthy, timeout: Kubelet::TIMEOUT, health_url: None, run: None }
    }
}
