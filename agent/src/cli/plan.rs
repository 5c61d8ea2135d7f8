use std::path::PathBuf;

use crate::error::Result;
use crate::host::Root;
use crate::load::read_facts;
use crate::plan::Subject;

/// Show what `run` would do, as a diff against the root, and change nothing
#[derive(clap::Args)]
pub struct Plan {
    /// A path or URL that holds all that user data may, in place of the user data; - is standard input
    #[arg(long, value_name = "URI")]
    config: Option<String>,
    /// Compare with this folder in place of /
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Take facts from this JSON file; without it, from the metadata service, or else typical ones
    #[arg(long, value_name = "FILE")]
    facts: Option<String>,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
    /// Print, in place of the plan, the least IAM policy that a node needs for this configuration
    #[arg(long)]
    iam: bool,
}

impl Plan {
    pub fn execute(self) -> Result<()> {
        let root = Root::new(self.root.as_deref())?;
        let subject = Subject::load(self.config.as_deref(), read_facts(self.facts.as_deref())?, &root)?;
        if self.iam {
            return super::print(format!("{:#}\n", subject.policy()?));
        }
        let plan = subject.compare(&root)?;
        super::print(if self.json { format!("{:#}\n", plan.json()) } else { plan.to_string() })
    }
}
