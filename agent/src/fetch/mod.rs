//! A source → verified, decrypted bytes.

mod blob;
mod decrypt;
mod download;
mod origin;
mod pins;
mod sink;
mod unpack;

use std::collections::HashMap;
use std::io::Read;
use std::sync::Mutex;

pub use blob::{Blob, Spool};
pub use decrypt::ciphertext;
pub use pins::Pins;
pub use unpack::unpack;

use crate::aws::Aws;
use crate::error::{Error, Result};
use crate::limits::DOCUMENT_BYTES;
use crate::net::Fault;
use crate::problem::Place;
use crate::spec::{Opaque, Resource};
use origin::Origin;

/// Up to this size, fetched bytes stay in memory.
const SMALL: usize = 256 << 10;

pub struct Fetcher {
    aws: Aws,
    data_keys: Mutex<HashMap<decrypt::KeyName, decrypt::KeyCell>>,
}

impl Fetcher {
    pub fn new(aws: &Aws) -> Self {
        Self { aws: aws.clone(), data_keys: Mutex::default() }
    }

    /// A document's bytes: checked, and with any `compression` undone.
    pub fn document(&self, resource: &Resource) -> Result<Vec<u8>> {
        let stored = self.attempt(resource, |origin| {
            let opened = origin.open(None)?;
            if opened.length.is_some_and(|length| length > DOCUMENT_BYTES as u64) {
                return Ok(None);
            }
            Ok(read_document(opened.reader)?)
        })?;
        let stored = stored.ok_or_else(|| too_large(resource))?;
        Pins::of_stored(resource).verify_bytes(&stored)?;
        if resource.compression.is_none() {
            return Ok(stored);
        }
        let unpacked = read_document(unpack::decoder(stored.as_slice())).map_err(|e| unpack::failed(resource, &e))?;
        let unpacked = unpacked.ok_or_else(|| too_large(resource))?;
        Pins::of_unpacked(resource).verify_bytes(&unpacked)?;
        Ok(unpacked)
    }

    /// The bytes as stored, checked against any hash that covers them.
    pub fn get(&self, resource: &Resource, spool: &dyn Spool) -> Result<Blob> {
        let mut staged = None;
        let (blob, pins) = self.attempt(resource, |origin| {
            let (mut opened, mut pins) = (origin.open(None)?, Pins::of_stored(resource));
            let mut start = Vec::with_capacity(opened.length.map_or(0, |length| length.min(SMALL as u64) as usize));
            opened.reader.by_ref().take(SMALL as u64 + 1).read_to_end(&mut start)?;
            if start.len() <= SMALL {
                pins.update(&start);
                return Ok((Blob::Memory(Opaque::new(start)), pins));
            }
            opened.reader = Box::new(std::io::Cursor::new(start).chain(opened.reader));
            let (file, path) = match &mut staged {
                Some(staged) => staged,
                None => staged.insert(spool.create().map_err(|error| Fault::on_node(error.to_string()))?),
            };
            download::download(origin, opened, file, path, &mut pins)?;
            Ok((Blob::Spooled(path.clone()), pins))
        })?;
        pins.verify()?;
        Ok(blob)
    }

    fn attempt<T>(&self, resource: &Resource, mut attempt: impl FnMut(&Origin<'_>) -> Result<T, Fault>) -> Result<T> {
        let origin = Origin::new(&self.aws, resource)?;
        origin.deadline.persist(&origin.what, |_| attempt(&origin))
    }
}

/// `None` if there is more than a document may hold.
fn read_document(reader: impl Read) -> std::io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let mut reader = reader.take(DOCUMENT_BYTES as u64);
    reader.read_to_end(&mut bytes)?;
    Ok((reader.into_inner().read(&mut [0])? == 0).then_some(bytes))
}

fn too_large(resource: &Resource) -> Error {
    let message = format!(
        "the document is larger than the limit of {} MiB; give large files a `source` of their own",
        DOCUMENT_BYTES >> 20
    );
    Error::config(&Place::whole(resource.source.to_string()), message)
}
