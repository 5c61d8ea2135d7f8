use super::run::NodeArgs;
use crate::base::error::Result;
use crate::boot::follow::follow;
use crate::remote::channel::AnswerOutcome;

/// What `rollout` has Run Command call on each node
#[derive(clap::Args)]
pub struct FollowArgs {
    /// The hash of the channel's URL
    channel: String,
    /// The ID of the rollout's claim on it
    rollout: u64,
    #[command(flatten)]
    pub node: NodeArgs,
}

impl FollowArgs {
    pub fn execute(self) -> Result<u8> {
        let answer = follow(&self.channel, self.rollout, &self.node.target()?);
        // Status 1 keeps Run Command from going on to more nodes.
        let status = u8::from(matches!(answer.outcome, AnswerOutcome::Failed | AnswerOutcome::Superseded));
        super::print(answer.into_line() + "\n").map(|()| status)
    }
}
