//! What a change reaches besides its files: processes, pods and the Node. `plan` prints it, and `apply` carries it out.

mod kubelet;
mod node;
mod node_api;
mod pods;
mod units;
mod written;

use std::collections::BTreeMap;

pub use node::{Labels, Refusal};
pub use node_api::NodeApi;
pub use pods::ReachedPod;

use self::kubelet::KubeletSetup;
use self::written::Written;
use super::state::{State, once};
use crate::base::error::{Error, Result};
use crate::desired::kube::path;
use crate::host::services;
use crate::remote::aws::Aws;
use crate::write::changes::Changes;

/// Each name, and the path that is the reason.
pub type Causes = BTreeMap<String, String>;

#[derive(Default)]
pub struct Reach {
    pub restarts: Causes,
    pub reloads: Causes,
    /// By `Command::key`.
    pub hooks: Causes,
    pub pods: Vec<ReachedPod>,
    pub labels: Labels,
    pub refusals: Vec<Refusal>,
}

impl Reach {
    /// `state` is that of the revision that the node has.
    pub fn of(changes: &Changes, state: &State, aws: &Aws) -> Result<Self> {
        let root = changes.root;
        let startup = &changes.desired.startup;
        let mut written = Written::new(changes);
        let mut reach = Self::default();
        if written.paths.is_empty() {
            return Ok(reach);
        }
        for (list, hooks) in [("pre", &startup.pre), ("post", &startup.post)] {
            reach.hooks.extend(hooks.iter().filter_map(|hook| {
                let cause = hook.on_change.iter().find_map(|pattern| pattern.first_of(&written.paths))?;
                Some((hook.key(list), cause.clone()))
            }));
        }
        let services = if root.is_live() { services::started()? } else { units::as_delivered(changes)? };
        let (before, after) = KubeletSetup::around(&written, &services)?;
        // A node that has not joined can take anything, and kubelet gives it its labels.
        let has_joined =
            !root.is_live() || [once::JOINED, once::KUBELET_RUN].iter().any(|key| state.done.contains(*key));
        if has_joined && let Some(earlier) = &state.applied.startup {
            let node = node::compare((&before, earlier), (&after, startup), root, aws)?;
            if !node.is_absent && after.has_other_flags_only_for_the_node(&before) {
                written.disregard(path::FLAGS);
            }
            reach.labels = node.labels;
            reach.refusals = node.refusals;
        }
        reach.pods = pods::reached(&written, &after, &mut reach.refusals)?;
        (reach.restarts, reach.reloads) = units::reached(&written, &services);
        Ok(reach)
    }

    pub fn refuse(&self) -> Result<()> {
        if self.refusals.is_empty() {
            return Ok(());
        }
        let refusals = Vec::from_iter(self.refusals.iter().map(Refusal::to_string));
        Err(Error::failed(format!("conflict: {}", refusals.join("\n"))))
    }
}
