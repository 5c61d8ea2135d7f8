use super::run::NodeArgs;
use crate::base::error::Result;
use crate::boot::apply::{Update, apply};

/// Bring a configured node up to date, with no reboot: commit what differs and restart only what that touches, or else change nothing
#[derive(clap::Args)]
pub struct ApplyArgs {
    /// What `pack` or the Terraform module printed, as a path, a URL or -. Its stub takes the place of the node's, with --prune
    #[arg(value_name = "USER-DATA", conflicts_with = "config")]
    user_data: Option<String>,
    /// One more layer on top of the node's configuration, until the next --config or new user data; - is standard input
    #[arg(long, value_name = "URI")]
    config: Option<String>,
    /// Also remove what the agent wrote and the configuration no longer lists
    #[arg(long)]
    prune: bool,
    /// Overwrite files that scripts or hooks have edited
    #[arg(long)]
    force: bool,
    /// For a boot that leaves a warm pool
    #[arg(long, hide = true)]
    leaving_pool: bool,
    #[command(flatten)]
    pub node: NodeArgs,
}

impl ApplyArgs {
    pub fn execute(self) -> Result<u8> {
        apply(
            &Update {
                user_data: self.user_data,
                config: self.config,
                prune: self.prune,
                force: self.force,
                is_leaving_pool: self.leaving_pool,
            },
            &self.node.target()?,
        )
    }
}
