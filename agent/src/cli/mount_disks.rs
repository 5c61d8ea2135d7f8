use crate::base::error::Result;
use crate::host::Root;
use crate::write::disks::{self, InUse};

/// Prepare and mount the disks that this node was configured with, as nodeboot-disks.service does on each boot
#[derive(clap::Args)]
pub struct MountDisksArgs {
    /// Only read the list of disks in this folder: no device is touched
    #[arg(long, value_name = "DIR")]
    root: Option<std::path::PathBuf>,
}

impl MountDisksArgs {
    pub fn execute(self) -> Result<()> {
        let root = Root::new(self.root.as_deref())?;
        disks::mount_all(&root, &disks::stored(&root)?, InUse::Refuse).map(drop)
    }
}
