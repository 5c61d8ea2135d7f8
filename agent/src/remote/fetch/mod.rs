//! A source → verified, decrypted bytes.

pub mod archive;
mod arrivals;
mod blob;
mod decrypt;
mod download;
mod encrypted;
mod origin;
mod pins;
mod sealed;
mod sink;
mod unpack;
mod vars;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use blob::{Blob, Spool};
pub use decrypt::pick;
pub use encrypted::Encrypted;
pub use pins::Pins;
pub use sink::join;
pub use unpack::unpack;

use crate::base::error::{Error, Result};
use crate::base::limits::{Allowance, DOCUMENT_BYTES};
use crate::base::problem::Place;
use crate::config::spec::{Opaque, Resource, Scheme, Source};
use crate::remote::aws::Aws;
use crate::remote::net::Fault;
use crate::remote::seal;
use download::download;
use origin::{CHANGED, OpenedSource, Origin, pour};

/// Up to this size, fetched bytes stay in memory.
pub const SMALL: usize = 256 << 10;
/// For how long bytes that fail their check are fetched again, if they may only have been cut short.
const REFETCH_WAIT: Duration = Duration::from_secs(60);
const TOO_LARGE: &str = "TooLarge";

/// Local files that are read in the place of sources, by the keys of those.
pub type Copies = HashMap<String, Source>;

#[derive(Clone)]
pub struct Fetcher {
    aws: Aws,
    copies: Copies,
    data_keys: Arc<Mutex<HashMap<decrypt::KeyName, decrypt::KeyCell>>>,
}

impl Fetcher {
    pub fn new(aws: &Aws) -> Self {
        Self { aws: aws.clone(), copies: Copies::new(), data_keys: Arc::default() }
    }

    pub fn with_copies(self, copies: Copies) -> Self {
        Self { copies, ..self }
    }

    fn or_its_copy<'a>(&self, resource: &'a Resource) -> Cow<'a, Resource> {
        let is_local = resource.source.has_scheme(&[Scheme::File]);
        if is_local && let Some(copy) = self.copies.get(&resource.source.key()) {
            return Cow::Owned(Resource { source: copy.clone(), ..resource.clone() });
        }
        Cow::Borrowed(resource)
    }

    /// A document's bytes: checked, and with any `compression` undone. A sealed one is still sealed.
    pub fn document(&self, resource: &Resource) -> Result<Vec<u8>> {
        self.document_within(resource, &Allowance::of(DOCUMENT_BYTES))
    }

    /// The bytes are taken from `room` as they arrive, so documents that come side by side cannot outgrow it.
    pub fn document_within(&self, resource: &Resource, room: &Allowance) -> Result<Vec<u8>> {
        self.attempt(resource, |origin, opened| {
            if opened.length.is_some_and(|length| length > DOCUMENT_BYTES as u64) {
                return Ok(Err(too_large(resource)));
            }
            let is_worth_resuming = opened.length.is_some_and(|length| length > SMALL as u64);
            let stored = collect_within(room, |write| {
                if is_worth_resuming { origin.receive_all(opened, write) } else { pour(opened.reader, write) }
            })?;
            Ok(stored.ok_or_else(|| too_large(resource)).and_then(|stored| open_document(resource, stored, room)))
        })
    }

    /// The bytes as stored, checked against any hash that covers them, and opened if the source is `sealed`.
    pub fn get(&self, resource: &Resource, spool: &dyn Spool) -> Result<Blob> {
        let resource = &*self.or_its_copy(resource);
        let mut staged = None;
        self.attempt(resource, |origin, mut opened| {
            let mut pins = Pins::of_stored(resource);
            let length = opened.length;
            let start = read_start(&mut opened)?;
            let is_small = length.unwrap_or_default().max(start.len() as u64) <= SMALL as u64;
            let stored = if is_small {
                pins.update(&start);
                Blob::Memory(Opaque::new(start))
            } else {
                // With no length, damage may only mean a lost connection, so that source is judged as a whole.
                let opens_on_arrival = resource.sealed && length.is_some() && seal::is_binary(&start);
                opened.reader = Box::new(io::Cursor::new(start).chain(opened.reader));
                let (file, path) = match &mut staged {
                    Some(staged) => staged,
                    None => staged.insert(spool.create().map_err(|error| Fault::on_node(error.to_string()))?),
                };
                if opens_on_arrival {
                    let sealed = match self.unlock(&mut opened.reader, &resource.source)? {
                        Ok(sealed) => sealed,
                        Err(refusal) => return Ok(Err(refusal)),
                    };
                    download(origin, opened, Some(&sealed), file, path, &mut pins)?;
                    return Ok(pins.verify().map(|()| Blob::Spooled(path.clone())));
                }
                download(origin, opened, None, file, path, &mut pins)?;
                Blob::Spooled(path.clone())
            };
            if resource.sealed {
                return Ok(pins.verify().and_then(|()| self.open_blob(&stored, &resource.source, spool)));
            }
            // Here nothing but gzip's own end shows that the stored bytes are whole.
            if length.is_none() && resource.hash_covers_unpacked && resource.compression.is_some() {
                let read = stored.reader().and_then(|packed| io::copy(&mut unpack::decoder(packed), &mut io::sink()));
                if let Err(error) = read {
                    return Ok(Err(unpack::failed(resource, &error)));
                }
            }
            Ok(pins.verify().map(|()| stored))
        })
    }

    /// Opens the source until `read` has had all of it. The inner result is the verdict on its bytes.
    fn attempt<T>(
        &self,
        resource: &Resource,
        mut read: impl FnMut(&Origin<'_>, OpenedSource) -> Result<Result<T>, Fault>,
    ) -> Result<T> {
        let origin = Origin::new(&self.aws, resource)?;
        origin.deadline.persist(&origin.what, |_| {
            let opened = origin.open(None)?;
            let may_be_cut = opened.length.is_none();
            match read(&origin, opened) {
                Err(fault) if fault.code == CHANGED => Err(fault.retried()),
                Ok(Err(Error::Failed(_, why))) if may_be_cut => Err(Fault::permanent(why)
                    .during("it came with no length, and may be cut short")
                    .retried_for(REFETCH_WAIT)),
                outcome => outcome,
            }
        })?
    }
}

/// All of a small source. Of a large one, enough to tell that it is large, and whether it is a sealed file.
fn read_start(opened: &mut OpenedSource) -> io::Result<Vec<u8>> {
    let limit = match opened.length {
        Some(length) if length > SMALL as u64 => seal::PREFIX_LEN as u64,
        _ => SMALL as u64 + 1,
    };
    let mut start = Vec::with_capacity(opened.length.unwrap_or_default().min(limit) as usize);
    opened.reader.by_ref().take(limit).read_to_end(&mut start)?;
    Ok(start)
}

fn open_document(resource: &Resource, stored: Vec<u8>, room: &Allowance) -> Result<Vec<u8>> {
    let checked = Pins::of_stored(resource).verify_bytes(&stored);
    if checked.is_ok() && resource.compression.is_none() {
        return Ok(stored);
    }
    room.give_back(stored.len());
    checked?;
    let unpacked = collect_within(room, |write| pour(unpack::decoder(stored.as_slice()), write));
    let unpacked = unpacked.map_err(|fault| unpack::failed(resource, &fault))?.ok_or_else(|| too_large(resource))?;
    Pins::of_unpacked(resource).verify_bytes(&unpacked).inspect_err(|_| room.give_back(unpacked.len()))?;
    Ok(unpacked)
}

/// What `read` writes. `None` if there is no room for it.
fn collect_within(
    room: &Allowance,
    read: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<(), Fault>) -> Result<(), Fault>,
) -> Result<Option<Vec<u8>>, Fault> {
    let mut all = Vec::new();
    let outcome = read(&mut |bytes| {
        if !room.take(bytes.len()) {
            return Err(Fault::permanent("there is no room for it").coded(TOO_LARGE));
        }
        all.extend_from_slice(bytes);
        Ok(())
    });
    let Err(fault) = outcome else { return Ok(Some(all)) };
    room.give_back(all.len());
    if fault.code == TOO_LARGE { Ok(None) } else { Err(fault) }
}

fn too_large(resource: &Resource) -> Error {
    let message = format!(
        "this document, with any others, is past the limit of {} MiB; give large files a `source` of their own",
        DOCUMENT_BYTES >> 20
    );
    Error::config(&Place::whole(resource.source.to_string()), message)
}
