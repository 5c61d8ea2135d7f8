use super::run::NodeArgs;
use crate::base::error::Result;
use crate::boot::apply::rollback;

/// Take a configured node back to an earlier revision, from the documents that it has kept, with --prune
#[derive(clap::Args)]
pub struct RollbackArgs {
    /// As `history` lists it; without it, the revision before the current one
    number: Option<u32>,
    /// Overwrite files that scripts or hooks have edited
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    pub node: NodeArgs,
}

impl RollbackArgs {
    pub fn execute(self) -> Result<u8> {
        rollback(self.number, self.force, &self.node.target()?)
    }
}
