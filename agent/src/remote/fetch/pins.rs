//! Checks bytes against the hashes that a document pins them to.

use std::io::{self, Write};

use aws_lc_rs::digest::{Context, SHA256, SHA512};

use crate::base::error::{Error, Result};
use crate::config::spec::{Resource, Source};

pub struct Pins<'a> {
    source: &'a Source,
    hashes: Vec<(&'static str, &'a [u8], Context)>,
}

impl<'a> Pins<'a> {
    pub fn of_stored(resource: &'a Resource) -> Self {
        let is_for_unpacked = resource.hash_covers_unpacked && resource.compression.is_some();
        Self::new(resource, !is_for_unpacked)
    }

    pub fn of_unpacked(resource: &'a Resource) -> Self {
        Self::new(resource, resource.hash_covers_unpacked)
    }

    fn new(resource: &'a Resource, hashes_apply: bool) -> Self {
        if !hashes_apply {
            return Self { source: &resource.source, hashes: Vec::new() };
        }
        let sha256 = resource.sha256.iter().map(|pin| ("sha256", pin.0.as_slice(), Context::new(&SHA256)));
        let sha512 = resource.sha512.iter().map(|pin| ("sha512", pin.0.as_slice(), Context::new(&SHA512)));
        Self { source: &resource.source, hashes: sha256.chain(sha512).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    pub fn update(&mut self, bytes: &[u8]) {
        for (_, _, context) in &mut self.hashes {
            context.update(bytes);
        }
    }

    pub fn verify_bytes(mut self, bytes: &[u8]) -> Result<()> {
        self.update(bytes);
        self.verify()
    }

    pub fn verify(self) -> Result<()> {
        for (name, pinned, context) in self.hashes {
            let found = context.finish();
            if found.as_ref() != pinned {
                // A short secret could be guessed from its hash.
                let found = if self.source.is_secret_store() { "another".into() } else { hex::encode(found) };
                return Err(Error::failed(format!(
                    "{} does not match its {name}: expected {}, found {found}; \
                     put the pinned content back, or pin the new one",
                    self.source,
                    hex::encode(pinned)
                )));
            }
        }
        Ok(())
    }
}

impl Write for Pins<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
