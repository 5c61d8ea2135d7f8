//! When a change to each field of a document takes effect on a running node.
//!
//! A test holds this table against the schema and the manual, and `plan` and `apply` name the changes that it puts off.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Value, json};

use self::TakesEffect::{AtOnce, NewNode, NextBoot, Restart};
use super::layer::Layer;
use crate::base::digest::digest;

#[derive(Clone, Copy, PartialEq)]
pub enum TakesEffect {
    AtOnce,
    /// After `apply` has restarted these units.
    Restart(&'static str),
    NextBoot,
    NewNode,
}

const KMS: &str = "key context region";
const HOOK: &str =
    "name run source sha256 sealed interpreter env timeout retries when onFailure onChange before skip if";

/// A section, some of its fields, and their class. A field that has fields of its own is a section.
pub const EFFECTS: &[(&str, &str, TakesEffect)] = &[
    ("", "apiVersion kind", AtOnce),
    ("", "environment", Restart("the service that it names")),
    ("", "nodeName", NewNode),
    ("metadata", "name revision", AtOnce),
    ("channel", "source keys", AtOnce),
    ("vars.*", "source key sha256 sha512 headers encrypted", AtOnce),
    ("vars.*.kms", KMS, AtOnce),
    ("include", "source sha256 sha512 compression headers sealed dataKey if", AtOnce),
    (
        "cluster",
        "name endpoint certificateAuthority caFile caCertHashes serviceCidr dns ipFamily outpost id",
        Restart("kubelet"),
    ),
    ("cluster.auth", "type tokenFile certFile keyFile", Restart("kubelet")),
    ("cluster.wait", "timeout run interpreter", NewNode),
    ("kms", KMS, AtOnce),
    ("decrypt", "pattern owner mode if", AtOnce),
    (
        "files",
        "path content source sha256 sha512 compression key headers sealed encrypted secret template mode owner overwrite skip if",
        AtOnce,
    ),
    ("files.kms", KMS, AtOnce),
    (
        "directories",
        "path source stripComponents only sha256 sha512 headers sealed encrypted secret mode owner overwrite skip if",
        AtOnce,
    ),
    ("directories.kms", KMS, AtOnce),
    ("links", "path target hard owner overwrite skip if", AtOnce),
    ("units", "name enabled start required restartOn reloadOn mask skip if", AtOnce),
    ("units", "content source sha256 sealed template", Restart("that unit")),
    ("units.dropins", "name content source sha256 sealed if", Restart("that unit")),
    (
        "users",
        "name uid gecos homeDir shell primaryGroup groups passwordHash sshAuthorizedKeys shouldExist skip if",
        AtOnce,
    ),
    ("users", "system noCreateHome noUserGroup noLogInit", NewNode),
    ("groups", "name gid passwordHash shouldExist skip if", AtOnce),
    ("groups", "system", NewNode),
    ("disks", "name device instanceStore label mount bind timeout skip if", AtOnce),
    ("disks", "options", NextBoot),
    ("disks", "format", NewNode),
    ("kernel", "modules sysctls", AtOnce),
    ("trust", "name content source sha256 sha512 sealed skip if", Restart("containerd")),
    ("kubelet", "labels ready timeout", AtOnce),
    ("kubelet", "flags config maxPodsExpression", Restart("kubelet")),
    ("kubelet", "run interpreter", NewNode),
    ("kubelet.taints", "key value effect skip if", NewNode),
    ("containerd", "config baseRuntimeSpec fastImagePull", Restart("containerd")),
    ("containerd.registries.*", "mirrors ca", AtOnce),
    ("containerd.registries.*", "username password", Restart("containerd")),
    ("images", "name wait timeout skip if", AtOnce),
    ("hooks.pre", HOOK, AtOnce),
    ("hooks.pre", "reboot", NextBoot),
    ("hooks.post", HOOK, AtOnce),
    ("hooks.post", "reboot", NextBoot),
    ("hooks.check", HOOK, AtOnce),
    ("hooks.check", "reboot", AtOnce),
    ("hooks.failure", HOOK, AtOnce),
    ("hooks.failure", "reboot", AtOnce),
    ("proxy", "http https noProxy", Restart("containerd and kubelet")),
    ("report", "type url logs headers key stack resource hook group skip if", AtOnce),
    ("fetch", "timeout stallTimeout fips dualStack variables", AtOnce),
    ("resolver", "nameservers domains", Restart("systemd-resolved")),
];

/// A hash of each field whose change `apply` cannot put in force, under a key such as `disks.options of data`.
pub type Deferred = BTreeMap<String, String>;

pub fn deferred(merged: &Layer) -> Deferred {
    let Layer { node_name, cluster, users, groups, disks, kubelet, hooks, .. } = merged;
    let document = json!({
        "nodeName": node_name, "cluster": cluster, "users": users, "groups": groups, "disks": disks, "kubelet": kubelet, "hooks": hooks,
    });
    let mut all = Deferred::new();
    for (section, field, _) in put_off() {
        let value = section.split_terminator('.').try_fold(&document, Value::get).unwrap_or(&Value::Null);
        let mut record = |key: String, value: Value| {
            all.insert(key, format!("{:.16}", digest([value.to_string()])));
        };
        if section == "kubelet.taints" {
            record(section.into(), value.clone());
        } else if let Some(entries) = value.as_array() {
            // All fields of a new entry take effect, so an entry is compared only with the earlier one of its name.
            for entry in entries {
                let name = entry.get("name").and_then(Value::as_str).unwrap_or_default();
                record(format!("{} of {name}", path_of(section, field)), json!(entry.get(field)));
            }
        } else {
            record(path_of(section, field), json!(value.get(field)));
        }
    }
    all
}

/// Each key that both have with different hashes, and when its change takes effect.
pub fn changed<'a>(before: &Deferred, after: &'a Deferred) -> impl Iterator<Item = (&'a str, TakesEffect)> {
    let differing = after.iter().filter(|(key, hash)| before.get(*key).is_some_and(|old| old != *hash));
    differing.filter_map(|(key, _)| {
        let path = key.split(' ').next()?;
        let (.., effect) = put_off().find(|(section, field, _)| path == *section || path == path_of(section, field))?;
        Some((key.as_str(), effect))
    })
}

/// The section, name and class of each field whose change `apply` cannot put in force.
fn put_off() -> impl Iterator<Item = (&'static str, &'static str, TakesEffect)> {
    let rows = EFFECTS.iter().filter(|(.., effect)| matches!(effect, NextBoot | NewNode));
    rows.flat_map(|(section, fields, effect)| fields.split(' ').map(|field| (*section, field, *effect)))
}

pub fn path_of(section: &str, field: &str) -> String {
    if section.is_empty() { field.into() } else { format!("{section}.{field}") }
}

impl fmt::Display for TakesEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AtOnce => f.write_str("at once"),
            Restart(units) => write!(f, "after a restart of {units}"),
            NextBoot => f.write_str("at the next boot"),
            NewNode => f.write_str("only on a new node"),
        }
    }
}

#[cfg(test)]
#[path = "../../../../tests/unit/effects.rs"]
mod tests;
