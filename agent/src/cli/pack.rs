use std::path::PathBuf;

use crate::error::{Context, Result};
use crate::pack::{self, Destination};

/// Validate a configuration, seal its secrets, upload it, and print the stub for user data
#[derive(clap::Args)]
pub struct Pack {
    /// The document; its local includes and sources go with it. - is standard input
    file: String,
    /// Where to upload
    #[arg(long, value_name = "s3://BUCKET/PREFIX")]
    to: Destination,
    /// The KMS key for secrets, where the document has no kms.key
    #[arg(long)]
    key: Option<String>,
    /// Write the stub to this file, in place of standard output
    #[arg(long, short, value_name = "STUB")]
    output: Option<PathBuf>,
}

impl Pack {
    pub fn execute(self) -> Result<()> {
        let stub = pack::pack(&self.file, &self.to, self.key.as_deref())?;
        match self.output {
            Some(path) => std::fs::write(&path, stub).context(|| format!("cannot write {}", path.display())),
            None => super::print(stub),
        }
    }
}
