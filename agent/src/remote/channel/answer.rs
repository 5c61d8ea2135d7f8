//! What a node tells a rollout: one line of JSON. Nodes keep their agent, so later releases must read it too.

use serde::{Deserialize, Serialize};

#[derive(Deserialize, Serialize)]
pub struct Answer {
    /// `Claim::id`, as the node was given it.
    pub rollout: u64,
    pub outcome: AnswerOutcome,
    #[serde(default)]
    pub detail: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum AnswerOutcome {
    /// It runs the claim's revision, and has verified that.
    Applied,
    /// It has the revision, but its boot has yet to start kubelet and run the checks.
    Prepared,
    RolledBack,
    /// It was to roll back, and had nothing on trial.
    Untouched,
    /// It follows another channel, or none.
    OtherChannel,
    /// It has no agent or no configuration yet.
    NotReady,
    /// The channel no longer has that claim.
    Superseded,
    Failed,
}

impl Answer {
    /// Run Command may keep no more than the first 1,200 characters of standard output.
    const LINE_BYTES: usize = 1100;

    pub fn new(rollout: u64, outcome: AnswerOutcome) -> Self {
        Self { rollout, outcome, detail: String::new() }
    }

    /// With as much of the detail as is sure to arrive.
    pub fn into_line(mut self) -> String {
        self.detail = self.detail.chars().take(Self::LINE_BYTES).collect();
        loop {
            let line = serde_json::json!(self).to_string();
            if line.len() <= Self::LINE_BYTES || self.detail.pop().is_none() {
                return line;
            }
        }
    }

    /// From the output of a command of that rollout.
    pub fn read(output: &str, rollout: u64) -> Option<Self> {
        let answer: Self = serde_json::from_str(output.lines().next()?).ok()?;
        (answer.rollout == rollout).then_some(answer)
    }
}
