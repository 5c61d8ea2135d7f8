//! Sources and documents that are `sealed`: encrypted on their way, whatever they hold.

use std::io::{self, Read, Write};
use std::thread;

use super::sink::Sink;
use super::{Blob, Fetcher, Spool};
use crate::base::error::{Context, Result};
use crate::config::spec::{Kms, Resource, Source};
use crate::remote::seal::{Header, Preamble, SealError, Sealed, Unlocked};

impl Fetcher {
    /// Has KMS open an include's `dataKey` while the document is on its way. The file's own header is what counts,
    /// so another one only costs that time, and KMS's refusal is told when the document is opened.
    pub fn ask_for_data_key(&self, header: Header, source: &Source) {
        let fetcher = self.clone();
        let what = source.to_string();
        drop(thread::Builder::new().spawn(move || fetcher.data_key(&header, &Kms::default(), &what)));
    }

    pub fn open_in_memory(&self, stored: &[u8], source: &Source) -> Result<Vec<u8>> {
        let mut text = Vec::with_capacity(stored.len());
        self.open(stored, source, &mut text)?;
        Ok(text)
    }

    /// Names the key that opens a sealed source. The rest of the source is not fetched.
    pub fn header_of(&self, resource: &Resource) -> Result<Header> {
        self.attempt(resource, |_, opened| match Sealed::read(opened.reader) {
            Err(SealError::Io(error)) => Err(error.into()),
            read => Ok(read.map(|sealed| sealed.header().clone()).context(|| failure(&resource.source))),
        })
    }

    /// Reads up to the first chunk, and has KMS open the data key. The outer error is the connection's.
    pub(super) fn unlock(&self, stored: &mut impl Read, source: &Source) -> io::Result<Result<Unlocked>> {
        let preamble = match Preamble::read(stored) {
            Err(SealError::Io(error)) => return Err(error),
            read => read.context(|| failure(source)),
        };
        Ok(preamble.and_then(|preamble| {
            let data_key = self.data_key(&preamble.header, &Kms::default(), &source.to_string())?;
            Unlocked::new(preamble, data_key.expose()).context(|| failure(source))
        }))
    }

    /// For a source that was not opened as it arrived.
    pub(super) fn open_blob(&self, stored: &Blob, source: &Source, spool: &dyn Spool) -> Result<Blob> {
        let mut plaintext = Sink::new(spool);
        self.open(stored.reader().context(|| failure(source))?, source, &mut plaintext)?;
        // Left in staging, the sealed file would take up room, and be flushed to the disk with the rest.
        if let Blob::Spooled(path) = stored {
            std::fs::remove_file(path).context(|| failure(source))?;
        }
        Ok(plaintext.finish())
    }

    fn open(&self, stored: impl Read, source: &Source, plaintext: impl Write) -> Result<()> {
        let sealed = Sealed::read(stored).context(|| failure(source))?;
        let data_key = self.data_key(sealed.header(), &Kms::default(), &source.to_string())?;
        sealed.open(data_key.expose(), plaintext).context(|| failure(source))
    }
}

fn failure(source: &Source) -> String {
    format!("cannot open {source}, which is marked `sealed`")
}
