use std::path::PathBuf;

use crate::base::error::Result;
use crate::host::Root;
use crate::tools::history;

/// List this node's last ten revisions, and the changes that failed
#[derive(clap::Args)]
pub struct HistoryArgs {
    /// Print them as JSON
    #[arg(long)]
    json: bool,
    /// Read this folder, and not the running system
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

impl HistoryArgs {
    pub fn execute(self) -> Result<()> {
        let history = history::History::read(&Root::new(self.root.as_deref())?)?;
        super::print(if self.json { format!("{:#}\n", serde_json::json!(history)) } else { history.to_text() })
    }
}
