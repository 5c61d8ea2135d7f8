//! Sources and documents that are `sealed`: encrypted on their way, whatever they hold.

use std::io::{Read, Write};

use super::sink::Sink;
use super::{Blob, Fetcher, Spool};
use crate::base::error::{Context, Result};
use crate::config::spec::{Kms, Resource, Source};
use crate::remote::seal::{Header, SealError, Sealed};

impl Fetcher {
    pub fn open_document(&self, stored: &[u8], source: &Source) -> Result<Vec<u8>> {
        let mut text = Vec::with_capacity(stored.len());
        self.open(stored, source, &mut text).map(|()| text)
    }

    /// Names the key that opens a sealed source. The rest of the source is not fetched.
    pub fn header_of(&self, resource: &Resource) -> Result<Header> {
        self.attempt(resource, |_, opened| match Sealed::read(opened.reader) {
            Err(SealError::Io(error)) => Err(error.into()),
            read => Ok(read.map(|sealed| sealed.header).context(|| failure(&resource.source))),
        })
    }

    pub(super) fn open_source(&self, stored: &Blob, source: &Source, spool: &dyn Spool) -> Result<Blob> {
        let mut sink = Sink::new(spool);
        self.open(stored.reader().context(|| failure(source))?, source, &mut sink)?;
        // Left in staging, it would take up room, and be flushed to the disk with the rest.
        if let Blob::Spooled(path) = stored {
            std::fs::remove_file(path).context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(sink.finish())
    }

    fn open(&self, stored: impl Read, source: &Source, plaintext: impl Write) -> Result<()> {
        let sealed = Sealed::read(stored).context(|| failure(source))?;
        let data_key = self.data_key(&sealed.header, &Kms::default(), &source.to_string())?;
        sealed.open(data_key.expose(), plaintext).context(|| failure(source))
    }
}

fn failure(source: &Source) -> String {
    format!("cannot open {source}, which is marked `sealed`")
}
