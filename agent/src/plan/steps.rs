//! All of a plan that is not a path: what is applied or run, in the order of a boot.

use super::contents::diff_of_texts;
use super::entry::{Entry, without_passwords};
use crate::spec::{Auth, Cluster, Hook, Kubelet, Located, OnFailure, Spec, Unit, When};

pub fn accounts(spec: &Spec) -> Vec<Entry> {
    let removed = |should_exist: Option<bool>| when(should_exist == Some(false), "removed");
    let groups = spec.groups.iter();
    let groups = groups.map(|group| Entry::new("group", &group.name, &group.place).with([removed(group.should_exist)]));
    let users = spec.users.iter().map(|user| {
        let keys = user.ssh_authorized_keys.len();
        Entry::new("user", &user.name, &user.place).with([
            removed(user.should_exist),
            when(!user.groups.is_empty(), &format!("in {}", user.groups.join(" "))),
            when(user.password_hash.is_some(), "with a password"),
            when(keys > 0, &format!("SSH keys: {keys}")),
        ])
    });
    groups.chain(users).collect()
}

/// With `is_secret`, a document came from a secret store, so no command or value is shown.
pub fn after_writing(spec: &Spec, is_secret: bool) -> Vec<Entry> {
    let [pre, post, failure] = spec.hooks.lists();
    let mut entries: Vec<Entry> = spec.units.iter().filter_map(unit).collect();
    entries.extend(pre.iter().map(|entry| hook("pre hook", entry)));
    entries.extend(spec.cluster.iter().flat_map(cluster));
    entries.extend(spec.kubelet.iter().flat_map(|settings| kubelet(settings, is_secret)));
    entries.extend(post.iter().map(|entry| hook("post hook", entry)));
    entries.extend(failure.iter().map(|entry| hook("failure hook", entry)));
    entries.extend(spec.report.iter().map(|reporter| {
        use crate::spec::Entry as _;
        Entry::new("report", reporter.key(), &reporter.place)
    }));
    entries.iter_mut().filter(|_| is_secret).for_each(|entry| entry.diff = None);
    entries
}

/// Its files are entries of their own.
fn unit(unit: &Located<Unit>) -> Option<Entry> {
    let either = |choice: Option<bool>, yes: &str, no: &str| choice.map(|choice| if choice { yes } else { no }.into());
    let entry = Entry::new("unit", &unit.name, &unit.place).with([
        either(unit.enabled, "enabled", "disabled"),
        either(unit.mask, "masked", "unmasked"),
        when(unit.is_started(), "started"),
    ]);
    (!entry.details.is_empty()).then_some(entry)
}

fn hook(kind: &'static str, hook: &Located<Hook>) -> Entry {
    let entry = Entry::new(kind, &hook.name, &hook.place).with([
        hook.interpreter.as_ref().map(|words| words.join(" ")),
        hook.timeout.map(|timeout| format!("timeout {timeout}")),
        when(hook.retries > 0, &format!("retries: {}", hook.retries)),
        when(hook.when == When::Boot, "on every boot"),
        when(hook.on_failure == OnFailure::Continue, "may fail"),
    ]);
    Entry { diff: Some(script(&hook.run)), ..entry }
}

fn cluster(cluster: &Located<Cluster>) -> Vec<Entry> {
    let endpoint = cluster.endpoint.as_ref().map(|endpoint| without_passwords(&endpoint.to_string()));
    let auth = match cluster.auth {
        Auth::Eks => "eks",
        Auth::BootstrapToken { .. } => "bootstrapToken",
        Auth::ClientCertificate { .. } => "clientCertificate",
    };
    let name = cluster.name.clone().or(endpoint.clone()).unwrap_or_default();
    let details = [endpoint.filter(|endpoint| *endpoint != name), Some(format!("auth {auth}"))];
    let wait = cluster.wait.run.located().map(|run| {
        let interpreter = cluster.wait.interpreter.get().map(|words| words.join(" "));
        Entry { diff: Some(script(run)), ..Entry::new("wait", "for the cluster", &run.place).with([interpreter]) }
    });
    [Entry::new("cluster", name, &cluster.place).with(details)].into_iter().chain(wait).collect()
}

fn kubelet(kubelet: &Kubelet, is_secret: bool) -> Vec<Entry> {
    let labels = kubelet.labels.iter().map(|(name, value)| ("label", format!("{name}={}", value.value), &value.place));
    let taints = kubelet.taints.iter().map(|taint| ("taint", taint.value.to_string(), &taint.place));
    let flags =
        kubelet.flags.iter().map(|flag| ("kubelet flag", without_passwords(&flag.value.to_string()), &flag.place));
    let entry = |(kind, text, place)| Entry::new(kind, if is_secret { "[secret]".into() } else { text }, place);
    labels.chain(taints).chain(flags).map(entry).collect()
}

fn script(text: &str) -> String {
    diff_of_texts("", &format!("{}\n", text.trim_end()))
}

fn when(condition: bool, detail: &str) -> Option<String> {
    condition.then(|| detail.into())
}
