//! How a rollout has ended. The keys of its JSON are public.

use std::collections::BTreeMap;

use serde::Serialize;

use super::roster::{NodeState, Roster};
use crate::config::spec::{ChannelUrl, Designation};
use crate::remote::channel::{Channel, Pin};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    channel: ChannelUrl,
    state: RolloutVerdict,
    summary: String,
    /// The one that was rolled out.
    revision: Designation,
    /// The one that new nodes take now.
    current: Designation,
    nodes: Vec<NodeReport>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum RolloutVerdict {
    Succeeded,
    Failed,
    /// No node has failed, but not all have answered.
    Incomplete,
    Superseded,
    /// It was a dry run.
    Planned,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeReport {
    instance_id: String,
    state: NodeState,
    detail: String,
}

impl Report {
    /// `channel` is as the rollout has left it.
    pub(super) fn new(
        state: RolloutVerdict,
        summary: String,
        pin: &Pin,
        channel: &Channel,
        roster: &Roster<'_>,
    ) -> Self {
        let nodes = roster.nodes.iter().map(|(id, node)| NodeReport {
            instance_id: id.clone(),
            state: node.state,
            detail: node.detail.clone(),
        });
        Self {
            channel: channel.url.clone(),
            state,
            summary,
            revision: pin.revision.clone(),
            current: channel.current.revision.clone(),
            nodes: nodes.collect(),
        }
    }

    pub fn is_success(&self) -> bool {
        matches!(self.state, RolloutVerdict::Succeeded | RolloutVerdict::Planned)
    }

    /// The nodes that need a look, the counts, and the verdict.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        let mut counts = BTreeMap::<NodeState, usize>::new();
        for NodeReport { instance_id, state, detail } in &self.nodes {
            *counts.entry(*state).or_default() += 1;
            if *state == NodeState::Stopped || (*state != NodeState::RolledBack && !detail.is_empty()) {
                let detail =
                    if detail.is_empty() { String::new() } else { format!(": {}", detail.replace('\n', "\n    ")) };
                text += &format!("{instance_id} {}{detail}\n", in_words(*state));
            }
        }
        if !counts.is_empty() {
            let counts =
                Vec::from_iter(counts.into_iter().map(|(state, count)| format!("{count} {}", in_words(state))));
            text += &format!("{}\n", counts.join(", "));
        }
        format!("{text}{}\n", self.summary)
    }
}

fn in_words(state: NodeState) -> &'static str {
    match state {
        NodeState::Updated => "updated",
        NodeState::Failed => "failed",
        NodeState::RolledBack => "rolled back",
        NodeState::NotRolledBack => "not rolled back",
        NodeState::Unreachable => "unreachable",
        NodeState::Untouched => "untouched",
        NodeState::OtherChannel => "not on this channel",
        NodeState::Stopped => "stopped",
        NodeState::Terminated => "terminated",
    }
}
