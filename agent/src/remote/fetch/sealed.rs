//! Sources and documents that are `sealed`: encrypted on their way, whatever they hold.

use std::io::{self, Read, Write};
use std::thread;

use super::arrivals::with_write_back;
use super::{Blob, Fetcher, Spool};
use crate::base::error::{Context, Result};
use crate::config::spec::{Kms, Resource, Source};
use crate::remote::seal::{Header, SealError, Sealed};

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
            read => Ok(read.map(|sealed| sealed.header).context(|| failure(&resource.source))),
        })
    }

    /// The outer error is the disk's.
    pub(super) fn open_staged(
        &self,
        stored: impl Read,
        source: &Source,
        spool: &dyn Spool,
    ) -> io::Result<Result<Blob>> {
        let (file, path) = spool.create().map_err(io::Error::other)?;
        let outcome = with_write_back(&file, |plaintext| self.open(stored, source, plaintext))?;
        if outcome.is_err() {
            std::fs::remove_file(&path)?;
        }
        Ok(outcome.map(|()| Blob::Spooled(path)))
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
