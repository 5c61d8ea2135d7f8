//! The passes over the fleet: the canaries, the rest, those that were missed, and the way back.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::command;
use super::options::RolloutOptions;
use super::roster::{NodeState, Roster, RosterNode};
use super::script::script;
use crate::base::error::Result;
use crate::config::spec::ChannelUrl;
use crate::remote::aws::run_command::{Invocation, InvocationEnding, NAMED_NODES, ShellCommand};
use crate::remote::aws::{Aws, Selection};
use crate::remote::channel::{Answer, AnswerOutcome, Claim};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Run Command begins with one node, and doubles their number up to the batch.
const RAMP_ROUNDS: usize = 10;

pub struct Passes<'a> {
    aws: &'a Aws,
    channel: &'a ChannelUrl,
    options: &'a RolloutOptions,
    pub roster: Roster<'a>,
    /// `Claim::id`.
    pub claim: u64,
    /// A node has found another rollout's claim in the channel.
    is_superseded: bool,
    /// Nodes that the roster does not know of may have the revision.
    is_widespread: bool,
    /// A command by tag has been held up by a node that never answered, and so would the next be.
    has_stalled: bool,
}

impl<'a> Passes<'a> {
    pub fn new(
        aws: &'a Aws,
        channel: &'a ChannelUrl,
        options: &'a RolloutOptions,
        roster: Roster<'a>,
        claim: &Claim,
    ) -> Self {
        // A rollout that did not end may have changed any node.
        let is_widespread = claim.since != claim.id;
        Self { aws, channel, options, roster, claim: claim.id, is_superseded: false, is_widespread, has_stalled: false }
    }

    pub fn has_stopped(&self) -> bool {
        self.is_superseded || self.roster.count(NodeState::Failed) > 0
    }

    /// A node that does not follow the channel, or cannot verify the revision yet, is no canary. So another is tried.
    pub fn take_canaries(&mut self) -> Result<()> {
        let mut candidates = self.roster.ids(RosterNode::is_due).into_iter();
        let mut tried = Vec::new();
        while !self.has_stopped() {
            let lacking = self.options.canaries.saturating_sub(self.roster.ids(|node| node.has_verified).len());
            let canaries = Vec::from_iter(candidates.by_ref().take(lacking));
            if canaries.is_empty() {
                break;
            }
            tracing::info!("first on {}", canaries.join(", "));
            self.take_by_name(&canaries)?;
            tried.extend(canaries);
            self.fail_lost_canaries(&tried);
        }
        Ok(())
    }

    /// The revision may be what cuts a node off, or gets it replaced. A single terminated canary can be chance.
    fn fail_lost_canaries(&mut self, tried: &[String]) {
        for node in self.roster.nodes.values_mut().filter(|node| node.state == NodeState::Unreachable) {
            node.state = NodeState::Failed;
        }
        let mut gone = self.roster.ids(|node| matches!(node.state, NodeState::Terminated | NodeState::Stopped));
        gone.retain(|id| tried.contains(id));
        if gone.len() > 1 {
            self.roster.mark(&gone, NodeState::Failed, "it went away while it was a canary, and so did another");
        }
    }

    pub fn take_the_rest(&mut self) -> Result<()> {
        let due = self.roster.ids(RosterNode::is_due).len();
        if due == 0 || self.has_stopped() {
            return Ok(());
        }
        tracing::info!("then on the other {due}, up to {} at a time", self.batch());
        self.take_by_tag()
    }

    /// For those of `awaited` that have not answered. A new instance is given time to come within reach.
    pub fn catch_up(&mut self, awaited: &BTreeSet<String>) -> Result<()> {
        let started = Instant::now();
        let mut pause = FIRST_PAUSE;
        let timeout = self.options.timeout;
        let untouched = |roster: &Roster<'_>, is_wanted: &dyn Fn(&RosterNode) -> bool| {
            let mut ids = roster.ids(|node| node.state == NodeState::Untouched && is_wanted(node));
            ids.retain(|id| awaited.contains(id));
            ids
        };
        loop {
            let before = untouched(&self.roster, &|_| true).len();
            if before == 0 || self.has_stopped() {
                return Ok(());
            }
            self.roster.ask_systems_manager()?;
            let due = untouched(&self.roster, &RosterNode::is_due);
            if !due.is_empty() {
                tracing::info!("then on {} more", due.len());
                // By tag, those that have it already are asked again, and find nothing to do.
                if due.len() > NAMED_NODES && !self.has_stalled {
                    self.take_by_tag()?;
                } else {
                    self.take_by_name(&due)?;
                }
            }
            if self.has_stopped() || untouched(&self.roster, &|_| true).len() < before {
                continue;
            }
            let young = untouched(&self.roster, &|node| node.is_younger_than(timeout));
            if young.is_empty() || started.elapsed() > timeout {
                break;
            }
            tracing::info!("waiting for {} new instances to come within reach", young.len());
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
            self.roster.ask_ec2()?;
        }
        for (id, node) in &mut self.roster.nodes {
            if awaited.contains(id) && node.state == NodeState::Untouched {
                node.give_up();
            }
        }
        Ok(())
    }

    /// `claim` is the one that says that the rollout has failed. Each node knows by itself whether it was changed.
    pub fn roll_back(&mut self, claim: u64) -> Result<()> {
        self.claim = claim;
        let updated = self.roster.ids(|node| node.state == NodeState::Updated);
        let failed = self.roster.ids(|node| node.state == NodeState::Failed);
        self.roster.mark(&updated, NodeState::NotRolledBack, "it gave no answer, and may still have the revision");
        tracing::info!("rolling back the nodes that were changed");
        if self.is_widespread && !self.has_stalled {
            for invocation in self.send(Selection::Tagged(&self.options.tags), false)? {
                self.roster.note_rolling_back(&invocation, claim);
            }
        }
        let mut named = self.roster.ids(|node| node.state == NodeState::NotRolledBack);
        if !self.is_widespread || self.has_stalled {
            // One that was killed in the middle of the change goes back when it is next called.
            named.extend(failed);
        }
        for named in named.chunks(NAMED_NODES) {
            for invocation in self.send(Selection::Named(named), false)? {
                self.roster.note_rolling_back(&invocation, claim);
            }
        }
        self.roster.ask_ec2()
    }

    fn take_by_tag(&mut self) -> Result<()> {
        self.is_widespread = true;
        let invocations = self.send(Selection::Tagged(&self.options.tags), true)?;
        self.note(&invocations);
        let is_due =
            |invocation: &Invocation| self.roster.nodes.get(&invocation.instance_id).is_some_and(RosterNode::is_due);
        self.has_stalled = invocations
            .iter()
            .any(|invocation| invocation.ending() == InvocationEnding::Cancelled && is_due(invocation));
        self.roster.ask_ec2()
    }

    fn take_by_name(&mut self, ids: &[String]) -> Result<()> {
        for named in ids.chunks(NAMED_NODES) {
            let invocations = self.send(Selection::Named(named), true)?;
            self.note(&invocations);
            // After a failure, a node with no result has not been begun.
            if self.has_stopped() {
                break;
            }
            let has_ended = |id: &String| {
                invocations.iter().any(|invocation| {
                    invocation.instance_id == *id && invocation.ending() != InvocationEnding::Cancelled
                })
            };
            let missing = Vec::from_iter(named.iter().filter(|id| !has_ended(id)).cloned());
            self.roster.mark(&missing, NodeState::Unreachable, "Run Command has no result for it");
        }
        self.roster.ask_ec2()
    }

    fn note(&mut self, invocations: &[Invocation]) {
        for invocation in invocations {
            let answer = Answer::read(invocation.output(), self.claim);
            self.is_superseded |= answer.is_some_and(|answer| answer.outcome == AnswerOutcome::Superseded);
            self.roster.note_taking(invocation, self.claim);
        }
    }

    fn send(&self, nodes: Selection<'_>, stops_at_an_error: bool) -> Result<Vec<Invocation>> {
        let at_once = self.batch();
        let execution = self.options.timeout;
        let count = match nodes {
            Selection::Named(ids) => ids.len(),
            Selection::Tagged(_) => self.roster.nodes.len(),
        };
        let rounds = count.min(count.div_ceil(at_once) + RAMP_ROUNDS);
        let command = ShellCommand {
            script: &script(self.channel, self.claim),
            comment: &format!("nodeboot rollout {}", self.claim),
            nodes,
            at_once,
            stops_at_an_error,
            delivery: execution.saturating_mul(u32::try_from(rounds).unwrap_or(u32::MAX)),
            execution,
        };
        command::run(self.aws, &command, &self.roster.absent())
    }

    fn batch(&self) -> usize {
        let is_in_fleet = |node: &RosterNode| {
            !matches!(node.state, NodeState::Stopped | NodeState::Terminated | NodeState::OtherChannel)
        };
        self.options.batch.of(self.roster.ids(is_in_fleet).len())
    }
}
