use std::path::PathBuf;

use crate::base::error::Result;
use crate::boot::clean::clean;
use crate::config::userdata::delivery;
use crate::host::Root;

/// Forget the state and remove the decrypted files, before an image is baked
#[derive(clap::Args)]
pub struct CleanArgs {
    /// Clean this folder, and not the running system
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
}

impl CleanArgs {
    pub fn execute(self) -> Result<()> {
        let removed = clean(&Root::new(self.root.as_deref())?)?;
        let mut lines: String = removed.iter().map(|path| format!("removed {path}\n")).collect();
        if removed.iter().any(|path| path.starts_with(delivery::FOLDER)) {
            lines += "cloud-init has its own copies of the user data; `cloud-init clean` removes those\n";
        }
        super::print(format!("{lines}the next boot starts afresh\n"))
    }
}
