use std::path::PathBuf;

use crate::boot;
use crate::error::Result;
use crate::host::Root;

/// Forget the state and remove the decrypted files, before an image is baked
#[derive(clap::Args)]
pub struct Clean {
    /// Clean this folder, and not the running system
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

impl Clean {
    pub fn execute(self) -> Result<()> {
        let removed = boot::forget(&Root::new(self.root.as_deref())?)?;
        let lines: String = removed.iter().map(|path| format!("removed {path}\n")).collect();
        super::print(format!("{lines}the next boot starts afresh\n"))
    }
}
