//! A tar archive, or a folder → its members, unpacked while it arrives. None is in place yet.

pub mod folder;
mod members;
mod pax;
mod selection;
mod stream;

use std::io::{self, Read, Write};

pub use members::{Member, Members};
pub use selection::relinked;

use super::origin::{OpenedSource, Origin};
use super::{Blob, Fetcher, Pins, Spool};
use crate::base::error::{Context, Error, Result};
use crate::base::parallel::Cancel;
use crate::config::spec::{Location, Resource};
use crate::remote::net::Fault;

/// What is to be made of an archive.
pub struct Unpacking<'a> {
    pub strip_components: u32,
    pub only: &'a [String],
    pub spool: &'a dyn Spool,
    /// Names it in errors.
    pub what: &'a str,
}

impl Fetcher {
    /// The members are given only once the whole archive has passed its hashes.
    pub fn archive(&self, resource: &Resource, unpacking: &Unpacking) -> Result<Members> {
        let resource = &*self.or_its_copy(resource);
        if let Ok(Location::File(path)) = resource.source.locate()
            && path.is_dir()
        {
            folder::check_pins(resource).map_err(Error::failed).context(|| unpacking.failure())?;
            return match unpacking.unpack_while(|pipe| folder::write(&path, pipe))? {
                (Err(error), ..) if error.kind() != io::ErrorKind::BrokenPipe => {
                    Err(error).context(|| unpacking.failure())
                }
                (_, members, _) => members,
            };
        }
        self.attempt(resource, |origin, opened| {
            let mut pins = Pins::of_stored(resource);
            let unpacked = unpacking.unpack_while(|pipe| receive(origin, opened, &mut pins, pipe));
            let (received, members, was_read_to_end) = unpacked.map_err(|error| Fault::on_node(error.to_string()))?;
            match (received.map(|()| pins.verify()), members) {
                (Err(fault), _) if fault.code != UNREAD => Err(fault),
                (Ok(Err(mismatch)), _) => Ok(Err(mismatch)),
                // It was refused before its end, so a download that was cut short is not the cause: do not retry.
                (_, Err(refusal)) if !was_read_to_end => Err(Fault::on_node(refusal.to_string())),
                (Err(fault), _) => Err(fault),
                (Ok(Ok(())), members) => Ok(members),
            }
        })
    }
}

/// Reads it all, and keeps nothing.
pub fn check(archive: impl Read, strip_components: u32, only: &[String]) -> Result<(), String> {
    selection::select(members::read(archive, strip_components, None)?, only).map(drop)
}

/// The code of the fault for an archive that was refused before its end.
const UNREAD: &str = "Unread";

fn receive(origin: &Origin<'_>, opened: OpenedSource, pins: &mut Pins<'_>, pipe: &mut dyn Write) -> Result<(), Fault> {
    origin.receive_all(opened, |bytes| {
        Cancel::check()?;
        pins.update(bytes);
        pipe.write_all(bytes).map_err(|_| Fault::permanent("it was refused").coded(UNREAD))
    })
}

impl Unpacking<'_> {
    pub fn of_blob(&self, blob: &Blob) -> Result<Members> {
        self.read(blob.reader().context(|| self.failure())?)
    }

    fn read(&self, archive: impl Read) -> Result<Members> {
        let all = members::read(archive, self.strip_components, Some(self.spool));
        all.and_then(|all| selection::select(all, self.only)).context(|| self.failure())
    }

    /// Unpacks, on a thread of its own, what `write` writes. Also says whether that was read to its end.
    fn unpack_while<T>(&self, write: impl FnOnce(&mut dyn Write) -> T) -> Result<(T, Result<Members>, bool)> {
        let (mut writer, mut reader) = stream::pipe();
        std::thread::scope(|scope| {
            let read = move || (self.read(&mut reader), reader.is_over);
            let thread = std::thread::Builder::new().spawn_scoped(scope, read).context(|| self.failure())?;
            let written = write(&mut writer);
            drop(writer);
            let (members, is_over) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok((written, members, is_over))
        })
    }

    fn failure(&self) -> String {
        format!("cannot unpack {}", self.what)
    }
}
