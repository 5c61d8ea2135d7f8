//! All of a plan that is not a path: what is applied or run, in the order of a boot.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::PlanEntry;
use super::{diff, reach};
use crate::base::problem::Place;
use crate::boot::order::{self, ORDER};
use crate::boot::reach::Reach;
use crate::boot::state::{State, once};
use crate::config::spec::{
    Auth, Cluster, Disk, Entry as _, Hook, Kubelet, Located, OnFailure, Spec, Unit, When, without_passwords,
};
use crate::desired::activation::Activations;
use crate::desired::disks::units::LIST;
use crate::desired::kube::KUBELET_UNIT;
use crate::desired::model::Startup;
use crate::desired::task::{Stage, Task};
use crate::write::changes::{AccountChange, Action, Changes, GroupOrUser};

/// What has yet to be carried out.
pub struct Due<'a> {
    is_fresh: bool,
    runs_kubelet: bool,
    /// Keys of `Startup::digests`.
    keys: BTreeSet<String>,
    /// Those that the node has, and the configuration no longer does.
    dropped: BTreeSet<String>,
    reach: &'a Reach,
    changes_a_path: bool,
    written: BTreeSet<String>,
}

impl<'a> Due<'a> {
    pub fn new(state: Option<&State>, changes: &Changes, reach: &'a Reach) -> Self {
        let startup = &changes.desired.startup;
        let digests = startup.digests();
        let mut keys = state.unwrap_or(&State::default()).news(&digests);
        let known = state.and_then(|state| state.applied.digests.as_ref()).into_iter().flat_map(BTreeMap::keys);
        let dropped = known.filter(|key| !digests.contains_key(*key)).cloned().collect();
        // Under `--root`, a hook that has never run is not due: there it need not ever run.
        if changes.root.is_live() {
            for (list, hooks) in [("pre", &startup.pre), ("post", &startup.post)] {
                let once = hooks.iter().filter(|hook| !hook.every_boot).map(|hook| hook.key(list));
                keys.extend(once.filter(|key| state.is_some_and(|state| !state.done.contains(key))));
            }
        }
        keys.extend(reach.hooks.keys().cloned());
        let actions = changes.paths.iter().filter(|change| change.is_shown()).map(|change| change.action);
        let mut actions = actions.chain(changes.accounts.iter().map(|change| change.action));
        let runs_kubelet = state.is_none_or(|state| changes.root.is_live() && !state.done.contains(once::KUBELET_RUN));
        Self {
            is_fresh: state.is_none(),
            runs_kubelet,
            keys,
            dropped,
            reach,
            changes_a_path: actions.any(|action| !matches!(action, Action::Keep | Action::Unknown)),
            written: changes.written().map(String::from).collect(),
        }
    }

    fn has(&self, list: &str, name: &str) -> bool {
        self.is_fresh || self.keys.contains(&format!("{list}/{name}"))
    }
}

/// No device is probed, so it is not known which of them is blank.
pub fn disks(all: &[Located<Disk>], due: &Due) -> Vec<PlanEntry> {
    let entry = |disk: &Located<Disk>| {
        let store = || format!("{} of the instance store", disk.level().unwrap_or("each disk"));
        let details = [
            Some(disk.device_path().unwrap_or_else(store)),
            Some(format!("{} if blank", disk.format)),
            disk.mount.as_ref().map(|folder| format!("at {folder}")),
        ];
        let bound = disk.bind.iter().map(|folder| Some(format!("holds {folder}")));
        let entry = PlanEntry::new("disk", &disk.name, &disk.place).with(details).with(bound);
        entry.due_if(due.is_fresh || due.written.contains(LIST))
    };
    all.iter().map(entry).collect()
}

pub fn accounts(changes: &[AccountChange]) -> Vec<PlanEntry> {
    let entry = |AccountChange { account, action }: &AccountChange| {
        let entry = match account {
            GroupOrUser::Group(group) => PlanEntry::new("group", &group.name, &group.place),
            GroupOrUser::User(user) => PlanEntry::new("user", &user.name, &user.place).with([
                when(!user.groups.is_empty(), &format!("in {}", user.groups.join(" "))),
                when(*action == Action::Remove, "with the home, unless it is shared"),
                when(user.password_hash.is_some(), "with a password"),
                when(!user.ssh_authorized_keys.is_empty(), &format!("SSH keys: {}", user.ssh_authorized_keys.len())),
            ]),
        };
        PlanEntry { action: (*action).into(), ..entry }
    };
    changes.iter().map(entry).collect()
}

pub fn activations(all: &Activations) -> impl Iterator<Item = PlanEntry> {
    all.keys().map(|activation| PlanEntry::new("task", activation, &Place::whole("generated")))
}

/// With `is_secret`, a document came from a secret store, so no command or value is shown.
pub fn after_writing(spec: &Spec, startup: &Startup, due: &Due, is_secret: bool) -> Vec<PlanEntry> {
    let [pre, post, check, failure] = spec.hooks.lists();
    let generated = Place::whole("generated");
    let hooks = |kind, list, all: &[Located<Hook>]| {
        let cause = |name: &str| due.reach.hooks.get(&format!("{list}/{name}")).map(|path| format!("for {path}"));
        all.iter()
            .map(|hook| hook_entry(kind, hook).with([cause(&hook.name)]).due_if(due.has(list, &hook.name)))
            .collect::<Vec<_>>()
    };
    let tasks = |stage: Stage| {
        let task =
            |task: &Task| PlanEntry::new("task", &task.work, &generated).due_if(task.is_due(&due.keys, &due.written));
        startup.tasks.iter().filter(|task| task.stage == stage).map(task).collect::<Vec<_>>()
    };
    let reaches_kubelet =
        |entry: PlanEntry| entry.due_if(due.is_fresh || due.reach.restarts.contains_key(KUBELET_UNIT));
    let mut entries = Vec::new();
    for action in ORDER {
        match action {
            order::StepAction::EarlyTasks => entries.extend(tasks(Stage::Written)),
            order::StepAction::Units => {
                for unit in spec.units.iter() {
                    if let Some(entry) = unit_entry(unit) {
                        entries.push(entry.due_if(due.has("unit", &unit.name)));
                    }
                }
                entries.extend(reach::units(due.reach));
            }
            order::StepAction::PreHooks => {
                let (first, later): (Vec<_>, Vec<_>) =
                    pre.iter().cloned().partition(|hook| hook.before.is_some() && !spec.images.is_empty());
                entries.extend(hooks("pre hook", "pre", &first));
                entries.extend(spec.images.iter().map(|image| {
                    let entry = PlanEntry::new("image", &image.name, &image.place);
                    entry.with([when(image.wait, "kubelet waits for it")]).due_if(due.has("images", &image.name))
                }));
                entries.extend(hooks("pre hook", "pre", &later));
            }
            order::StepAction::Cluster => {
                entries.extend(spec.cluster.iter().flat_map(cluster_entries).map(reaches_kubelet))
            }
            order::StepAction::Runtime => {
                entries.extend([Stage::BeforeContainerd, Stage::AfterContainerd].into_iter().flat_map(tasks))
            }
            order::StepAction::Kubelet => {
                entries.extend(spec.kubelet.iter().flat_map(|kubelet| kubelet_entries(kubelet, due, is_secret)));
                let command = spec.kubelet.as_ref().and_then(|kubelet| kubelet.run.as_ref());
                entries.extend(command.map(|command| hook_entry("command", command).due_if(due.runs_kubelet)));
            }
            order::StepAction::StopPods => entries.extend(reach::pods(due.reach)),
            order::StepAction::Labels => entries.extend(reach::removed_labels(due.reach, is_secret)),
            order::StepAction::Checks => {
                let is_due = due.is_fresh || due.changes_a_path || !due.keys.is_empty();
                let timeout = |hook: &Hook| when(hook.timeout.is_none(), &format!("timeout {}", Hook::CHECK_TIMEOUT));
                entries.extend(check.iter().map(|hook| hook_entry("check", hook).with([timeout(hook)]).due_if(is_due)));
            }
            order::StepAction::PostHooks => entries.extend(hooks("post hook", "post", post)),
            // These only wait or look.
            order::StepAction::Scripts
            | order::StepAction::Pool
            | order::StepAction::Authority
            | order::StepAction::Images
            | order::StepAction::Pods
            | order::StepAction::CloudInit
            | order::StepAction::Verify => {}
        }
    }
    entries.extend(hooks("failure hook", "failure", failure));
    for reporter in spec.report.iter() {
        let entry = PlanEntry::new("report", reporter.key(), &reporter.place);
        entries.push(entry.due_if(due.has("report", &reporter.key())));
    }
    entries.extend(due.dropped.iter().filter_map(|key| dropped(key)));
    if is_secret {
        entries.iter_mut().for_each(|entry| entry.diff = None);
    }
    entries
}

/// What later boots will no longer do. A unit's files and links are entries of their own.
fn dropped(key: &str) -> Option<PlanEntry> {
    let (list, name) = key.split_once('/')?;
    let kind = match list {
        "pre" => "pre hook",
        "post" => "post hook",
        "check" => "check",
        "failure" => "failure hook",
        "report" => "report",
        "images" => "image",
        "task" => "task",
        _ => return None,
    };
    Some(PlanEntry { action: Action::Remove.into(), ..PlanEntry::new(kind, name, &Place::whole("no longer wanted")) })
}

/// Its files and links are entries of their own.
fn unit_entry(unit: &Located<Unit>) -> Option<PlanEntry> {
    let either = |choice: Option<bool>, yes: &str, no: &str| choice.map(|choice| if choice { yes } else { no }.into());
    let entry = PlanEntry::new("unit", &unit.name, &unit.place).with([
        either(unit.enabled, "enabled", "disabled"),
        either(unit.mask, "masked", "unmasked"),
        when(unit.is_started(), "started"),
        when(unit.is_required(), "required"),
    ]);
    (!entry.details.is_empty()).then_some(entry)
}

fn hook_entry(kind: &'static str, hook: &Located<Hook>) -> PlanEntry {
    let entry = PlanEntry::new(kind, &hook.name, &hook.place).with([
        hook.source.get().map(|source| format!("from {}", source.origin())),
        hook.interpreter.as_ref().map(|words| words.join(" ")),
        hook.timeout.map(|timeout| format!("timeout {timeout}")),
        when(!hook.env.is_empty(), &format!("with {}", Vec::from_iter(hook.env.keys().map(String::as_str)).join(" "))),
        when(hook.retries > 0, &format!("retries: {}", hook.retries)),
        when(hook.before.is_some(), "before containerd"),
        when(hook.when == When::Boot, "on every boot"),
        when(hook.reboot, "then reboots"),
        when(hook.on_failure == OnFailure::Continue, "may fail"),
    ]);
    PlanEntry { diff: hook.source.get().is_none().then(|| script(&hook.run)), ..entry }
}

fn cluster_entries(cluster: &Located<Cluster>) -> Vec<PlanEntry> {
    let endpoint = cluster.endpoint.as_ref().map(|endpoint| without_passwords(&endpoint.to_string()));
    let auth = match cluster.auth {
        Auth::Eks => "eks",
        Auth::Command => "by kubelet.run",
        Auth::BootstrapToken { .. } => "bootstrapToken",
        Auth::ClientCertificate { .. } => "clientCertificate",
    };
    let name = cluster.name.clone().or(endpoint.clone()).unwrap_or_default();
    let details = [
        endpoint.filter(|endpoint| *endpoint != name),
        Some(format!("auth {auth}")),
        when(cluster.wait.is_none(), "not awaited"),
    ];
    let wait = cluster.wait.as_ref().and_then(|wait| Some((wait, wait.run.located()?))).map(|(wait, run)| {
        let interpreter = wait.interpreter.get().map(|words| words.join(" "));
        PlanEntry {
            diff: Some(script(run)),
            ..PlanEntry::new("wait", "for the cluster", &run.place).with([interpreter])
        }
    });
    [PlanEntry::new("cluster", name, &cluster.place).with(details)].into_iter().chain(wait).collect()
}

fn kubelet_entries(kubelet: &Kubelet, due: &Due, is_secret: bool) -> Vec<PlanEntry> {
    let entry = |kind, text: String, place, is_due: bool| {
        PlanEntry::new(kind, if is_secret { "[secret]".into() } else { text }, place).due_if(due.is_fresh || is_due)
    };
    let labels = kubelet.labels.iter().map(|(name, value)| {
        entry("label", format!("{name}={}", value.value), &value.place, due.reach.labels.wanted.contains_key(name))
    });
    let taints = kubelet.taints.iter().map(|taint| entry("taint", taint.value.to_string(), &taint.place, false));
    let restarts = due.reach.restarts.contains_key(KUBELET_UNIT);
    let flags = kubelet.flags.iter();
    let flags =
        flags.map(|flag| entry("kubelet flag", without_passwords(&flag.value.to_string()), &flag.place, restarts));
    labels.chain(taints).chain(flags).collect()
}

fn script(text: &str) -> String {
    diff::of_texts("", &format!("{}\n", text.trim_end()))
}

fn when(condition: bool, detail: &str) -> Option<String> {
    condition.then(|| detail.into())
}
