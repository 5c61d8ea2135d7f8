//! Collects bytes whose number is not known beforehand.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use super::{Blob, SMALL, Spool};
use crate::config::spec::Opaque;

pub struct Sink<'a> {
    spool: &'a dyn Spool,
    memory: Vec<u8>,
    staged: Option<(File, PathBuf)>,
}

impl<'a> Sink<'a> {
    pub fn new(spool: &'a dyn Spool) -> Self {
        Self { spool, memory: Vec::new(), staged: None }
    }

    pub fn finish(self) -> Blob {
        match self.staged {
            Some((_, path)) => Blob::Spooled(path),
            None => Blob::Memory(Opaque::new(self.memory)),
        }
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.staged.is_none() && self.memory.len() + bytes.len() > SMALL {
            let (file, _) = self.staged.insert(self.spool.create().map_err(io::Error::other)?);
            file.write_all(&std::mem::take(&mut self.memory))?;
        }
        match &mut self.staged {
            Some((file, _)) => file.write(bytes),
            None => self.memory.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The bytes of all `blobs`, one after another.
pub fn join(blobs: &[Blob], spool: &dyn Spool) -> io::Result<Blob> {
    if let [only] = blobs {
        return Ok(only.clone());
    }
    let mut sink = Sink::new(spool);
    for blob in blobs {
        io::copy(&mut blob.reader()?, &mut sink)?;
    }
    Ok(sink.finish())
}
