//! Where each instance stands in a rollout. Only a node's own answer makes it `Updated` or `RolledBack`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::base::error::Result;
use crate::boot::report::printable;
use crate::remote::aws::run_command::{Invocation, InvocationEnding};
use crate::remote::aws::{Aws, Life, Selection, Tag};
use crate::remote::channel::{Answer, AnswerOutcome};

/// These names are in the output of `--json`, so they must not change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeState {
    Updated,
    Failed,
    RolledBack,
    /// It was to be rolled back, and has not said that it was.
    NotRolledBack,
    Unreachable,
    /// Its turn has not come.
    Untouched,
    OtherChannel,
    Stopped,
    Terminated,
}

pub struct RosterNode {
    pub state: NodeState,
    pub detail: String,
    /// It is in service with the revision, and its checks have passed.
    pub has_verified: bool,
    life: Life,
    launched: SystemTime,
    is_online: bool,
    /// It has failed with no answer, as a node does that is shut down in the middle.
    was_cut_off: bool,
}

pub struct Roster<'a> {
    aws: &'a Aws,
    tags: &'a [Tag],
    /// By instance ID.
    pub nodes: BTreeMap<String, RosterNode>,
}

impl<'a> Roster<'a> {
    pub fn new(aws: &'a Aws, tags: &'a [Tag]) -> Self {
        Self { aws, tags, nodes: BTreeMap::new() }
    }

    /// EC2 has the fleet. Systems Manager does not know an instance whose SSM Agent has never called.
    pub fn ask_ec2(&mut self) -> Result<()> {
        let listed = self.aws.instances(Selection::Tagged(self.tags))?;
        self.nodes.values_mut().for_each(|node| node.life = Life::Gone);
        for instance in listed.into_iter().filter(|instance| instance.life != Life::Gone) {
            let node = self.nodes.entry(instance.id).or_insert_with(RosterNode::new);
            node.life = instance.life;
            node.launched = instance.launched;
        }
        self.nodes.values_mut().for_each(RosterNode::follow_life);
        Ok(())
    }

    pub fn ask_systems_manager(&mut self) -> Result<()> {
        let Some(tag) = self.tags.first() else { return Ok(()) };
        let online = self.aws.online_nodes(tag)?;
        self.nodes.iter_mut().for_each(|(id, node)| node.is_online = online.contains(id));
        Ok(())
    }

    /// The oldest first, since those have surely ended their boot.
    pub fn ids(&self, is_wanted: impl Fn(&RosterNode) -> bool) -> Vec<String> {
        let mut wanted = Vec::from_iter(self.nodes.iter().filter(|(_, node)| is_wanted(node)));
        wanted.sort_by_key(|(_, node)| node.launched);
        wanted.into_iter().map(|(id, _)| id.clone()).collect()
    }

    pub fn count(&self, state: NodeState) -> usize {
        self.nodes.values().filter(|node| node.state == state).count()
    }

    pub fn absent(&self) -> BTreeSet<String> {
        self.ids(|node| !node.is_within_reach()).into_iter().collect()
    }

    pub fn mark(&mut self, ids: &[String], state: NodeState, detail: &str) {
        for id in ids {
            self.nodes.entry(id.clone()).or_insert_with(RosterNode::new).set(state, detail);
        }
    }

    /// Enters a node's result of a command to take the revision.
    pub fn note_taking(&mut self, invocation: &Invocation, rollout: u64) {
        let node = self.nodes.entry(invocation.instance_id.clone()).or_insert_with(RosterNode::new);
        let (outcome, detail) = outcome_and_detail(invocation, rollout);
        match (invocation.ending(), outcome) {
            (InvocationEnding::Succeeded, Some(AnswerOutcome::Applied)) => {
                node.set(NodeState::Updated, &detail);
                node.has_verified = true;
            }
            (InvocationEnding::Succeeded, Some(AnswerOutcome::Prepared)) => {
                node.set(
                    NodeState::Updated,
                    "its boot has not ended, as in a warm pool, so its checks are still to come",
                );
            }
            (InvocationEnding::Succeeded, Some(AnswerOutcome::OtherChannel)) => node.set(NodeState::OtherChannel, ""),
            (InvocationEnding::Succeeded, Some(AnswerOutcome::NotReady)) => {
                node.set(NodeState::Untouched, "it has no nodeboot, or nodeboot has not configured it");
            }
            (InvocationEnding::Failed, Some(AnswerOutcome::Superseded))
            | (InvocationEnding::Withheld | InvocationEnding::Cancelled, _) => {}
            (InvocationEnding::Succeeded | InvocationEnding::Failed, _) => {
                node.set(NodeState::Failed, &detail);
                node.was_cut_off = outcome.is_none();
            }
            // A command by tag goes to every node, also to one that has answered before or is not expected to.
            (InvocationEnding::Silent, _) if node.is_due() => node.set(NodeState::Unreachable, &detail),
            (InvocationEnding::Silent, _) => {}
        }
    }

    /// The same, of a command to roll back.
    pub fn note_rolling_back(&mut self, invocation: &Invocation, rollout: u64) {
        let node = self.nodes.entry(invocation.instance_id.clone()).or_insert_with(RosterNode::new);
        let (outcome, detail) = outcome_and_detail(invocation, rollout);
        match (invocation.ending(), outcome) {
            // The first cause is the one to show.
            (InvocationEnding::Failed, _) if node.state == NodeState::Failed => {
                node.detail += &format!("\nIt could not be rolled back either: {detail}");
            }
            _ if node.state == NodeState::Failed => {}
            (InvocationEnding::Succeeded, Some(AnswerOutcome::RolledBack)) => node.set(NodeState::RolledBack, &detail),
            (InvocationEnding::Succeeded, Some(AnswerOutcome::Untouched)) => node.set(NodeState::Untouched, ""),
            (InvocationEnding::Succeeded, Some(AnswerOutcome::OtherChannel)) => node.set(NodeState::OtherChannel, ""),
            (InvocationEnding::Failed, _) => node.set(NodeState::NotRolledBack, &detail),
            _ => {}
        }
    }
}

/// Without an answer from the node, the detail is all that Run Command knows.
fn outcome_and_detail(invocation: &Invocation, rollout: u64) -> (Option<AnswerOutcome>, String) {
    match Answer::read(invocation.output(), rollout) {
        Some(answer) => (Some(answer.outcome), answer.detail),
        None => {
            let Invocation { status_details, .. } = invocation;
            (None, format!("it gave no answer, and Run Command says: {status_details}\n{}", invocation.output()))
        }
    }
}

impl RosterNode {
    fn new() -> Self {
        Self {
            state: NodeState::Untouched,
            detail: String::new(),
            has_verified: false,
            life: Life::Running,
            launched: SystemTime::now(),
            is_online: false,
            was_cut_off: false,
        }
    }

    pub fn is_within_reach(&self) -> bool {
        self.life == Life::Running && self.is_online
    }

    /// It can be asked, and has no result yet.
    pub fn is_due(&self) -> bool {
        self.state == NodeState::Untouched && self.is_within_reach()
    }

    pub fn is_younger_than(&self, age: Duration) -> bool {
        self.launched.elapsed().unwrap_or_default() < age
    }

    /// For one that is `Untouched` when there is no more waiting for it.
    pub fn give_up(&mut self) {
        self.state = NodeState::Unreachable;
        if self.detail.is_empty() {
            let why = if self.is_online { "Run Command has no result for it" } else { "its SSM Agent is not online" };
            self.detail = why.into();
        }
    }

    fn set(&mut self, state: NodeState, detail: &str) {
        self.state = state;
        self.was_cut_off = false;
        self.detail = printable(detail.trim_end());
    }

    fn follow_life(&mut self) {
        let is_undecided = match self.state {
            NodeState::Untouched | NodeState::Unreachable | NodeState::Stopped => true,
            NodeState::Failed => self.was_cut_off,
            NodeState::NotRolledBack => self.life == Life::Gone,
            _ => false,
        };
        match self.life {
            Life::Gone if is_undecided => self.set(NodeState::Terminated, ""),
            Life::Stopped if is_undecided => self.set(NodeState::Stopped, ""),
            Life::Running if matches!(self.state, NodeState::Stopped | NodeState::Terminated) => {
                self.set(NodeState::Untouched, "")
            }
            _ => {}
        }
    }
}
