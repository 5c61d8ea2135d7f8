//! Fetched bytes: in memory when they are few, in a staging file when they are many.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::PathBuf;

use tempfile::{NamedTempFile, TempDir};

use crate::base::error::{Context, Result};
use crate::config::spec::Opaque;

#[derive(Clone, Debug)]
pub enum Blob {
    Memory(Opaque),
    /// A file made by a `Spool`, which the write step can rename into place.
    Spooled(PathBuf),
}

/// Hands out new, empty files of mode 0600, open for reading and writing. They go away with the staging area.
pub trait Spool: Sync {
    fn create(&self) -> Result<(std::fs::File, PathBuf)>;
}

impl Spool for TempDir {
    fn create(&self) -> Result<(std::fs::File, PathBuf)> {
        let created = NamedTempFile::new_in(self).and_then(|file| Ok(file.keep()?));
        created.context(|| format!("cannot create a file in {}", self.path().display()))
    }
}

impl<T: Spool> Spool for &T {
    fn create(&self) -> Result<(std::fs::File, PathBuf)> {
        (*self).create()
    }
}

impl Blob {
    pub fn reader(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(Cursor::new(bytes.expose())),
            Self::Spooled(path) => Box::new(std::fs::File::open(path)?),
        })
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader().and_then(|mut reader| reader.read_to_end(&mut bytes)).context(|| self.failure())?;
        Ok(bytes)
    }

    pub fn size(&self) -> Result<u64> {
        match self {
            Self::Memory(bytes) => Ok(bytes.expose().len() as u64),
            Self::Spooled(path) => Ok(path.metadata().context(|| self.failure())?.len()),
        }
    }

    /// As the contents of the node's `path`.
    pub fn digest(&self, path: &str) -> Result<String> {
        self.reader().and_then(|reader| crate::base::digest::of_file(path, reader)).context(|| self.failure())
    }

    pub fn equals(&self, other: &Self) -> io::Result<bool> {
        let mut ours = BufReader::new(self.reader()?);
        let mut theirs = BufReader::new(other.reader()?);
        loop {
            let left = ours.fill_buf()?;
            let right = theirs.fill_buf()?;
            let length = left.len().min(right.len());
            if length == 0 || left.get(..length) != right.get(..length) {
                return Ok(left.is_empty() && right.is_empty());
            }
            ours.consume(length);
            theirs.consume(length);
        }
    }

    fn failure(&self) -> String {
        match self {
            Self::Memory(_) => "cannot read what was fetched".into(),
            Self::Spooled(path) => format!("cannot read {}", path.display()),
        }
    }
}

impl Default for Blob {
    fn default() -> Self {
        Self::Memory(Opaque::default())
    }
}
