use std::path::PathBuf;

use crate::base::error::Result;
use crate::boot::report::{LastBoot, timeline};
use crate::config::spec::Timeout;
use crate::host::Root;
use crate::tools::fleet;

/// Show the last boot, step by step, with times; exit with 1 if it failed or the node is degraded
#[derive(clap::Args)]
pub struct StatusArgs {
    /// Sum up the fleet whose s3 reporters write here
    #[arg(value_name = "s3://BUCKET/PREFIX/", conflicts_with = "wait")]
    fleet: Option<String>,
    /// Count only the boots that began since then: an age such as 1h, or RFC 3339
    #[arg(long, value_name = "TIME", requires = "fleet")]
    since: Option<fleet::Since>,
    /// Count only the nodes whose configuration has this metadata.name
    #[arg(long, value_name = "NAME", requires = "fleet")]
    name: Option<String>,
    /// Exit with 1 unless every node has this metadata.revision
    #[arg(long, value_name = "REVISION", requires = "fleet")]
    expect: Option<String>,
    /// Print status.json, or the fleet's summary as JSON
    #[arg(long)]
    json: bool,
    /// Wait until this boot has ended
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "1h", requires = "wait")]
    timeout: Timeout,
    /// Read this folder, and not the running system
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    #[command(flatten)]
    profile: super::profile::Profile,
}

impl StatusArgs {
    pub fn execute(self) -> Result<u8> {
        if let Some(url) = &self.fleet {
            let question = fleet::Question { since: self.since, name: self.name, expect: self.expect };
            let fleet = fleet::read(url, &question, &self.profile.aws())?;
            super::print(if self.json { fleet.to_json() } else { fleet.to_text() })?;
            return Ok(u8::from(!fleet.is_well()));
        }
        let root = Root::new(self.root.as_deref())?;
        let last = if self.wait { LastBoot::wait(&root, self.timeout)? } else { LastBoot::read(&root)? };
        if self.json {
            super::print(&last.json)?;
        } else {
            super::print(timeline(&last.status))?;
        }
        Ok(u8::from(last.status.error.is_some() || !last.status.degraded.is_empty()))
    }
}
