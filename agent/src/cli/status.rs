use std::path::PathBuf;

use crate::error::Result;
use crate::host::Root;
use crate::report::{LastBoot, timeline};
use crate::spec::Timeout;

/// Show the last boot, step by step, with times; exit with 1 if it failed
#[derive(clap::Args)]
pub struct Status {
    /// Print status.json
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
}

impl Status {
    pub fn execute(self) -> Result<u8> {
        let root = Root::new(self.root.as_deref())?;
        let last = if self.wait { LastBoot::wait(&root, self.timeout)? } else { LastBoot::read(&root)? };
        if self.json {
            super::print(&last.json)?;
        } else {
            super::print(timeline(&last.status))?;
        }
        Ok(u8::from(last.status.error.is_some()))
    }
}
