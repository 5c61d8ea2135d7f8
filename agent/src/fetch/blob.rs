//! Fetched bytes: in memory when they are few, in a staging file when they are many.

use std::io::{self, Cursor, Read};
use std::path::PathBuf;

use crate::spec::Opaque;

#[derive(Clone, Debug)]
pub enum Blob {
    Memory(Opaque),
    /// A file made by a `Spool`, which the write step can rename into place.
    Spooled(PathBuf),
}

/// Hands out new, empty files of mode 0600, open for reading and writing. They go away with the staging area.
pub trait Spool: Sync {
    fn create(&self) -> crate::error::Result<(std::fs::File, PathBuf)>;
}

impl Blob {
    pub fn reader(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(Cursor::new(bytes.expose())),
            Self::Spooled(path) => Box::new(std::fs::File::open(path)?),
        })
    }
}
