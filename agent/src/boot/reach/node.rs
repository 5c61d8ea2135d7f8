//! What a change means for a Node that exists: labels to set, and what it cannot take at all.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::kubelet::{KubeletSetup, taints_in};
use super::node_api::NodeApi;
use crate::base::error::Result;
use crate::desired::model::Startup;
use crate::desired::node;
use crate::host::Root;
use crate::remote::aws::Aws;

/// kubelet keeps state on the disk, or in running pods, that fits only the value it had. Each with its flag and default.
const FIXED_SETTINGS: [(&str, &str, &str); 3] = [
    ("cpuManagerPolicy", "cpu-manager-policy", "none"),
    ("memoryManagerPolicy", "memory-manager-policy", "None"),
    ("cgroupDriver", "cgroup-driver", "cgroupfs"),
];

/// The labels that change. `None` stands for one that is not there.
#[derive(Default)]
pub struct Labels {
    pub wanted: BTreeMap<String, Option<String>>,
    /// As the Node has them.
    pub present: BTreeMap<String, Option<String>>,
}

pub struct Refusal {
    /// What `plan` calls it.
    pub subject: String,
    pub why: String,
}

#[derive(Default)]
pub struct NodeDifference {
    pub labels: Labels,
    pub refusals: Vec<Refusal>,
    /// The API server has no such Node, so kubelet has yet to register it.
    pub is_absent: bool,
}

pub fn compare(
    (before, earlier): (&KubeletSetup, &Startup),
    (after, startup): (&KubeletSetup, &Startup),
    root: &Root,
    aws: &Aws,
) -> Result<NodeDifference> {
    let mut difference = NodeDifference::default();
    let mut refuse_change = |subject: &str, old: &str, new: &str| {
        if old != new {
            let why = format!("a running node cannot go from `{old}` to `{new}`; replace the node");
            difference.refusals.push(Refusal { subject: subject.into(), why });
        }
    };
    if before.is_known() && after.is_known() {
        for (field, flag, default) in FIXED_SETTINGS {
            refuse_change(field, before.get(flag, field).unwrap_or(default), after.get(flag, field).unwrap_or(default));
        }
    }
    let Some((old, new)) = earlier.membership.as_ref().zip(startup.membership.as_ref()) else { return Ok(difference) };
    let name = node::name(old)?;
    refuse_change("the Node's name", &name, &node::name(new)?);

    let old_labels = before.labels();
    let new_labels = after.labels();
    let changed = old_labels.keys().chain(new_labels.keys()).filter(|key| old_labels.get(*key) != new_labels.get(*key));
    let wanted =
        BTreeMap::from_iter(changed.map(|key| ((*key).to_owned(), new_labels.get(key).map(|value| (*value).into()))));
    let added_taints = &after.taints() - &before.taints();
    if !root.is_live() || (wanted.is_empty() && added_taints.is_empty()) {
        difference.labels.wanted = wanted;
        return Ok(difference);
    }
    // If the cluster has moved, the old address may be gone already.
    let through = if root.exists(new.ca_file.as_str()) && old.endpoint != new.endpoint { new } else { old };
    let Some(object) = NodeApi::new(through, &startup.network, root, aws)?.read()? else {
        return Ok(NodeDifference { is_absent: true, ..difference });
    };
    let label = |key: &str| object.pointer("/metadata/labels")?.get(key).and_then(Value::as_str).map(String::from);
    difference.labels = Labels { present: wanted.keys().map(|key| (key.clone(), label(key))).collect(), wanted };
    for taint in &added_taints - &taints_in(object.pointer("/spec/taints")) {
        let why = format!("a node may not taint itself; first run `kubectl taint --overwrite node {name} {taint}`");
        difference.refusals.push(Refusal { subject: format!("the taint {taint}"), why });
    }
    Ok(difference)
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.subject, self.why)
    }
}
