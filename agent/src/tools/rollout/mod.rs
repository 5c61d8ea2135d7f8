//! `rollout`: a channel's running nodes take a revision, and it becomes current once all of them have it.
//!
//! All that must outlast this process is the claim in the channel. A later rollout puts its own in that one's place,
//! after which nodes refuse the earlier one's commands. So there is no lock to expire, and none to break after a Ctrl-C.

mod command;
mod options;
mod passes;
mod report;
mod roster;
mod script;

pub use options::{Batch, RolloutOptions};
use passes::Passes;
use report::{Report, RolloutVerdict};
use roster::{NodeState, Roster, RosterNode};

use crate::base::error::{Error, Result};
use crate::config::spec::ChannelUrl;
use crate::remote::aws::Aws;
use crate::remote::channel::{Channel, Claim, Pin, Publisher};

const ANYWAY: &str = "`nodeboot rollout --new-nodes-only` makes it current regardless";

pub fn roll_out(url: &ChannelUrl, options: &RolloutOptions, aws: &Aws) -> Result<Report> {
    options.check()?;
    let publisher = Publisher::of_existing(aws, url)?;
    let found = publisher.read()?;
    let pin = wanted_pin(&found, options)?;
    let mut roster = Roster::new(aws, &options.tags);
    if options.is_for_new_nodes {
        return for_new_nodes(&publisher, found, &pin, options, &roster);
    }
    roster.ask_ec2()?;
    if roster.count(NodeState::Untouched) == 0 {
        let tags = Vec::from_iter(options.tags.iter().map(ToString::to_string)).join(" and ");
        return Err(Error::failed(format!(
            "no running instance has {tags}; check the tags and the region. With no nodes, use --new-nodes-only"
        )));
    }
    roster.ask_systems_manager()?;
    if options.is_dry_run {
        return Ok(plan(&found, &pin, options, roster));
    }

    if found.rollout.is_some() {
        tracing::info!("an earlier rollout has not ended, and this one takes its place");
    }
    let mut claim = Claim { id: 0, since: 0, pin: pin.clone(), is_back: options.is_back, has_failed: false };
    let channel = publisher.update(|channel, serial| {
        claim.id = serial;
        claim.since = channel.rollout.as_ref().map_or(serial, |earlier| earlier.since);
        channel.rollout = Some(claim.clone());
    })?;
    tracing::info!("rolling out {} on {url}, where {} is current", pin.revision, channel.current.revision);
    let passes = Passes::new(aws, url, options, roster, &claim);
    let mut rollout = Rollout { publisher, channel, pin, passes };
    let (verdict, summary) = rollout.carry_out().map_err(|error| {
        error.followed_by("\nThe rollout has not ended, and some nodes may have the revision; run it again")
    })?;
    Ok(Report::new(verdict, summary, &rollout.pin, &rollout.channel, &rollout.passes.roster))
}

fn wanted_pin(channel: &Channel, options: &RolloutOptions) -> Result<Pin> {
    if !options.is_back {
        return Ok(channel.staged.as_ref().unwrap_or(&channel.current).clone());
    }
    // A `--back` that was cut short may have swapped the two revisions already.
    let unfinished = channel.rollout.as_ref().filter(|claim| claim.is_back).map(|claim| &claim.pin);
    let none = || Error::failed(format!("{} has had only one revision, so there is none to go back to", channel.url));
    unfinished.or(channel.previous.as_ref()).cloned().ok_or_else(none)
}

fn for_new_nodes(
    publisher: &Publisher<'_>,
    found: Channel,
    pin: &Pin,
    options: &RolloutOptions,
    roster: &Roster<'_>,
) -> Result<Report> {
    let revision = &pin.revision;
    if options.is_dry_run {
        let summary = format!("{revision} would be current; nothing was changed");
        return Ok(Report::new(RolloutVerdict::Planned, summary, pin, &found, roster));
    }
    let channel = publisher.update(|channel, _| {
        channel.make_current(pin);
        channel.rollout = None;
    })?;
    let summary = format!("{revision} is current, and the running nodes were left as they are");
    Ok(Report::new(RolloutVerdict::Succeeded, summary, pin, &channel, roster))
}

fn plan(channel: &Channel, pin: &Pin, options: &RolloutOptions, mut roster: Roster<'_>) -> Report {
    let running = roster.count(NodeState::Untouched);
    let mut canaries = roster.ids(RosterNode::is_due);
    let within_reach = canaries.len();
    canaries.truncate(options.canaries);
    roster.mark(&canaries, NodeState::Untouched, "it would be a canary");
    for node in roster.nodes.values_mut() {
        if node.state == NodeState::Untouched && !node.is_due() {
            node.give_up();
        }
    }
    let summary = format!(
        "{} would go to {within_reach} instances, up to {} at a time, in the place of {}; nothing was changed",
        pin.revision,
        options.batch.of(running),
        channel.current.revision
    );
    Report::new(RolloutVerdict::Planned, summary, pin, channel, &roster)
}

struct Rollout<'a> {
    publisher: Publisher<'a>,
    /// As it was last read or written.
    channel: Channel,
    pin: Pin,
    passes: Passes<'a>,
}

impl Rollout<'_> {
    fn carry_out(&mut self) -> Result<(RolloutVerdict, String)> {
        let revision = self.pin.revision.clone();
        let at_the_start = self.passes.roster.nodes.keys().cloned().collect();
        self.passes.take_canaries()?;
        self.passes.take_the_rest()?;
        self.passes.catch_up(&at_the_start)?;
        if self.passes.has_stopped() {
            return self.take_back();
        }
        if self.passes.roster.count(NodeState::Unreachable) > 0 && self.pin != self.channel.current {
            let advice = "mend or terminate those, and run the rollout again";
            let summary = format!("not every node was reached, so {revision} is not current; {advice}. {ANYWAY}");
            return Ok((RolloutVerdict::Incomplete, summary));
        }
        if self.passes.roster.count(NodeState::Updated) + self.passes.roster.count(NodeState::Unreachable) == 0 {
            self.release_claim()?;
            let summary = format!("no node has taken {revision}, since none follows this channel; check the tags");
            return Ok((RolloutVerdict::Incomplete, summary));
        }

        let pin = self.pin.clone();
        let is_held = self.edit_if_held(|channel, claim, serial| {
            channel.make_current(&pin);
            channel.rollout = Some(Claim { since: serial, ..claim });
        })?;
        if !is_held {
            return Ok(superseded());
        }
        tracing::info!("{revision} is current");
        self.take_latecomers()
    }

    /// Those that were launched meanwhile have booted with the revision that was current then.
    fn take_latecomers(&mut self) -> Result<(RolloutVerdict, String)> {
        let revision = self.pin.revision.clone();
        self.passes.roster.ask_ec2()?;
        let all = self.passes.roster.nodes.keys().cloned().collect();
        self.passes.catch_up(&all)?;
        if !self.passes.has_stopped() && self.passes.roster.count(NodeState::Unreachable) > 0 {
            let advice = "mend or terminate those, and run the rollout again";
            return Ok((
                RolloutVerdict::Incomplete,
                format!("{revision} is current, but not every node was reached; {advice}"),
            ));
        }
        Ok(if !self.release_claim()? {
            superseded()
        } else if self.passes.has_stopped() {
            let advice = "replace that node, or go back with `nodeboot rollout --back`";
            (
                RolloutVerdict::Failed,
                format!("{revision} is current, but has failed on a node that came late; {advice}"),
            )
        } else {
            (RolloutVerdict::Succeeded, format!("{revision} is current, and every running node on the channel has it"))
        })
    }

    fn take_back(&mut self) -> Result<(RolloutVerdict, String)> {
        // Under a new ID, so that a command which is still on its way is refused.
        let is_held = self.edit_if_held(|channel, claim, serial| {
            channel.rollout = Some(Claim { id: serial, has_failed: true, ..claim });
        })?;
        if !is_held {
            return Ok(superseded());
        }
        let failed = self.passes.roster.ids(|node| node.state == NodeState::Failed).join(", ");
        let summary = format!("{} has failed on {failed}", self.pin.revision);
        tracing::info!("{summary}");
        self.passes.roll_back(self.channel.serial)?;
        // While the claim stays, the next rollout that fails takes these back too.
        if self.passes.roster.count(NodeState::NotRolledBack) + self.passes.roster.count(NodeState::Unreachable) == 0 {
            self.release_claim()?;
        }
        Ok((RolloutVerdict::Failed, format!("{summary}, and {} stays current", self.channel.current.revision)))
    }

    fn release_claim(&mut self) -> Result<bool> {
        self.edit_if_held(|channel, _, _| channel.rollout = None)
    }

    /// Says whether the channel still had this rollout's claim. `edit` is given that, and the next serial.
    fn edit_if_held(&mut self, edit: impl Fn(&mut Channel, Claim, u64)) -> Result<bool> {
        let claim_id = self.passes.claim;
        let mut is_held = false;
        self.channel = self.publisher.update(|channel, serial| {
            let claim = channel.rollout.clone().filter(|claim| claim.id == claim_id);
            is_held = claim.is_some();
            if let Some(claim) = claim {
                edit(channel, claim, serial);
            }
        })?;
        Ok(is_held)
    }
}

fn superseded() -> (RolloutVerdict, String) {
    (
        RolloutVerdict::Superseded,
        "another rollout has taken this one's place, and answers for the nodes from here on".into(),
    )
}
