use crate::base::error::Result;
use crate::config::spec::{ChannelUrl, Timeout};
use crate::remote::aws::Tag;
use crate::tools::rollout::{Batch, RolloutOptions, roll_out};

/// Give a channel's staged revision to its running nodes, a few at a time, and make it current; or else take it back
#[derive(clap::Args)]
pub struct RolloutArgs {
    #[arg(value_name = "s3://BUCKET/PREFIX/channels/NAME")]
    channel: ChannelUrl,
    /// A tag that the channel's instances have; up to five, which must all match
    #[arg(long = "tag", value_name = "KEY=VALUE", required_unless_present = "new_nodes_only")]
    tags: Vec<Tag>,
    /// How many nodes take it before any other does
    #[arg(long, value_name = "COUNT", default_value = "1", value_parser = clap::value_parser!(u8).range(..=50))]
    canaries: u8,
    /// How many of the rest take it at a time: a number, or a percentage
    #[arg(long, value_name = "SIZE", default_value = "10%")]
    batch: Batch,
    /// How long one node may take, and how long a new one may take to come within reach
    #[arg(long, value_name = "TIME", default_value = "10m")]
    timeout: Timeout,
    /// Only make the revision current, and leave the running nodes as they are
    #[arg(long, conflicts_with_all = ["canaries", "batch"])]
    new_nodes_only: bool,
    /// Roll out the previous revision
    #[arg(long)]
    back: bool,
    /// Say what would be done, and to which nodes, but change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    profile: super::profile::Profile,
}

impl RolloutArgs {
    pub fn execute(self) -> Result<u8> {
        let options = RolloutOptions {
            tags: self.tags,
            canaries: self.canaries.into(),
            batch: self.batch,
            timeout: self.timeout.0,
            is_for_new_nodes: self.new_nodes_only,
            is_back: self.back,
            is_dry_run: self.dry_run,
        };
        let report = roll_out(&self.channel, &options, &self.profile.aws())?;
        super::print(if self.json { format!("{:#}\n", serde_json::json!(report)) } else { report.to_text() })?;
        Ok(u8::from(!report.is_success()))
    }
}
