use super::run::Node;
use crate::base::error::Result;
use crate::boot::follow::follow;
use crate::remote::channel::Outcome;

/// What `rollout` has Run Command call on each node
#[derive(clap::Args)]
pub struct Follow {
    /// The hash of the channel's URL
    channel: String,
    /// The ID of the rollout's claim on it
    rollout: u64,
    #[command(flatten)]
    pub node: Node,
}

impl Follow {
    pub fn execute(self) -> Result<u8> {
        let answer = follow(&self.channel, self.rollout, &self.node.target()?);
        // Status 1 keeps Run Command from going on to more nodes.
        let status = u8::from(matches!(answer.outcome, Outcome::Failed | Outcome::Superseded));
        super::print(answer.into_line() + "\n").map(|()| status)
    }
}
