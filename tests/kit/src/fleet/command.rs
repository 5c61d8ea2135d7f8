//! One command's invocations, as the Systems Manager User Guide describes them in "Run commands at scale" and
//! "Understanding command statuses".

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{Condition, Member};
use crate::Outcome;

const OUTPUT_CHARACTERS: usize = 2500;

/// Its `Status` and its `StatusDetails`.
pub(super) type Status = (&'static str, &'static str);

const PENDING: Status = ("Pending", "Pending");
const IN_PROGRESS: Status = ("InProgress", "InProgress");
const DELAYED: Status = ("Delayed", "Delayed");
const SUCCESS: Status = ("Success", "Success");
const FAILED: Status = ("Failed", "Failed");
const EXECUTION_TIMED_OUT: Status = ("TimedOut", "ExecutionTimedOut");
const DELIVERY_TIMED_OUT: Status = ("TimedOut", "DeliveryTimedOut");
const UNDELIVERABLE: Status = ("Failed", "Undeliverable");
const TERMINATED: Status = ("Cancelled", "Terminated");
const CANCELLED: Status = ("Cancelled", "Cancelled");

pub(super) struct Invocation {
    pub(super) status: Status,
    pub(super) output: String,
}

#[derive(Default)]
pub(super) struct Command {
    pub(super) script: String,
    pub(super) invocations: BTreeMap<String, Invocation>,
    pub(super) most_at_once: usize,
    /// How often ListCommands has asked for it.
    pub(super) summary_requests: usize,
    /// How often ListCommandInvocations has asked for the first page of its results.
    pub(super) result_requests: usize,
    concurrency: usize,
    allowed_errors: usize,
    execution: Duration,
    queue: VecDeque<String>,
    in_progress: VecDeque<String>,
    finished: usize,
    errors: usize,
    /// Places within `concurrency` that are taken by nodes out of reach, and so are never freed.
    held: usize,
    is_cancelled: bool,
}

impl Invocation {
    pub(super) fn has_ended(&self) -> bool {
        ![PENDING, IN_PROGRESS, DELAYED].contains(&self.status)
    }
}

impl Command {
    pub(super) fn new(
        script: String,
        ids: Vec<String>,
        concurrency: usize,
        allowed_errors: usize,
        execution: Duration,
    ) -> Self {
        let pending = |id: &String| (id.clone(), Invocation { status: PENDING, output: String::new() });
        let invocations = ids.iter().map(pending).collect();
        Self { script, invocations, concurrency, allowed_errors, execution, queue: ids.into(), ..Self::default() }
    }

    /// The node whose script is to run now.
    pub(super) fn next(&mut self, members: &BTreeMap<String, Member>, absent_hold_their_turn: bool) -> Option<String> {
        // It begins with one node, and each that ends makes room for two.
        while self.in_progress.len() + self.held < self.concurrency.min(self.finished + 1)
            && let Some(id) = self.queue.pop_front()
        {
            match members[&id].condition {
                Condition::Online | Condition::Silent => {
                    self.set(&id, IN_PROGRESS);
                    self.in_progress.push_back(id);
                }
                Condition::Terminated => self.set(&id, UNDELIVERABLE),
                _ => {
                    self.set(&id, DELAYED);
                    self.held += usize::from(absent_hold_their_turn);
                }
            }
        }
        self.most_at_once = self.most_at_once.max(self.in_progress.len());
        let runnable = self.in_progress.iter().find(|id| members[*id].condition == Condition::Online).cloned();
        // With nothing else to wait for, the clock jumps to the delivery timeout. That is no error.
        if runnable.is_none() {
            for id in std::mem::take(&mut self.in_progress) {
                self.set(&id, DELIVERY_TIMED_OUT);
            }
        }
        runnable
    }

    /// `condition` is that of the node after the script, which may have changed it.
    pub(super) fn finish(&mut self, id: &str, outcome: &Outcome, condition: Condition) {
        self.in_progress.retain(|other| other != id);
        self.finished += 1;
        // A terminated instance may still report the script that its shutdown killed, but never a success.
        if self.is_cancelled || (condition == Condition::Terminated && outcome.code == 0) {
            return;
        }
        let status = match outcome.code {
            _ if outcome.elapsed > self.execution => EXECUTION_TIMED_OUT,
            0 => SUCCESS,
            _ => FAILED,
        };
        self.invocations.insert(id.into(), Invocation { status, output: output(outcome) });
        self.errors += usize::from(status != SUCCESS);
        // Those that are in progress go on.
        if self.errors > self.allowed_errors {
            for id in std::mem::take(&mut self.queue) {
                self.set(&id, TERMINATED);
            }
        }
    }

    pub(super) fn cancel(&mut self) {
        self.is_cancelled = true;
        self.queue.clear();
        self.in_progress.clear();
        for invocation in self.invocations.values_mut() {
            if !invocation.has_ended() {
                invocation.status = CANCELLED;
            }
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.invocations.values().all(Invocation::has_ended)
    }

    pub(super) fn status(&self) -> Status {
        if self.is_cancelled {
            CANCELLED
        } else if self.errors > self.allowed_errors {
            FAILED
        } else if !self.has_ended() {
            IN_PROGRESS
        } else if self.invocations.values().all(|invocation| invocation.status == SUCCESS) {
            SUCCESS
        } else {
            ("Failed", "Incomplete")
        }
    }

    fn set(&mut self, id: &str, status: Status) {
        self.invocations.get_mut(id).expect("an invocation").status = status;
    }
}

/// Both streams in one text. Each keeps its start, and is sure of half of the room.
fn output(Outcome { stdout, stderr, .. }: &Outcome) -> String {
    let divider = if stderr.is_empty() { "" } else { "\n----------ERROR-------\n" };
    let room = OUTPUT_CHARACTERS - divider.len();
    let cut = |text: &str, other: &str, mark: &str| {
        let share = (room / 2).max(room.saturating_sub(other.len()));
        if text.len() <= share { text.into() } else { text.chars().take(share - mark.len()).collect::<String>() + mark }
    };
    format!(
        "{}{divider}{}",
        cut(stdout, stderr, "\n---Output truncated---"),
        cut(stderr, stdout, "\n---Error truncated----")
    )
}
