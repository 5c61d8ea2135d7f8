//! Where a plan keeps what is too large for memory. It goes away with the plan.

use std::fs::File;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::base::error::{Context, Error, Result};
use crate::remote::fetch::Spool;

pub struct Scratch {
    on_disk: TempDir,
    /// For plaintexts, which stay off the disk.
    in_memory: Option<TempDir>,
}

struct ScratchSpool<'a>(Option<&'a TempDir>);

impl Scratch {
    pub fn new(takes_secrets: bool) -> Result<Self> {
        let on_disk = TempDir::new().context(|| "cannot make a temporary folder".into())?;
        let in_memory = if takes_secrets { TempDir::new_in("/dev/shm").ok() } else { None };
        Ok(Self { on_disk, in_memory })
    }

    pub fn spool(&self, is_secret: bool) -> Box<dyn Spool + '_> {
        Box::new(ScratchSpool(if is_secret { self.in_memory.as_ref() } else { Some(&self.on_disk) }))
    }
}

impl Spool for ScratchSpool<'_> {
    fn create(&self) -> Result<(File, PathBuf)> {
        self.0.ok_or_else(|| Error::failed("it is too large to compare in memory"))?.create()
    }
}
