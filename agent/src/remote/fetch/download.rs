//! Streams a large source into a file. Receiving, hashing and writing back to the disk go on side by side.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

use super::arrivals::Arrivals;
use super::origin::{BUFFER, Opened, Origin, Version, pour};
use super::pins::Pins;
use crate::base::parallel::{Cancel, both, lock, spread};
use crate::remote::net::Fault;

const PART_BYTES: u64 = 8 << 20;
const CONNECTIONS: usize = 8;

/// `first` is the whole source, freshly opened. `follow` runs meanwhile, to write the file back or to read it.
pub fn download<T: Send>(
    origin: &Origin<'_>,
    first: Opened,
    file: &File,
    path: &Path,
    pins: &mut Pins<'_>,
    follow: impl Fn(&Arrivals) -> io::Result<T> + Sync,
) -> Result<T, Fault> {
    let on_disk = |error: io::Error| disk_fault(path, &error);
    // Truncating an empty file would make ext4 flush it when it is closed.
    if file.metadata().map_err(on_disk)?.len() > 0 {
        file.set_len(0).map_err(on_disk)?;
    }
    let version = first.version;
    let length = version.as_ref().map_or(u64::MAX, |version| version.length);
    let part_size =
        if version.is_some() && origin.is_faster_in_parts() { PART_BYTES.max(length / 10_000) } else { length };
    let parts: Vec<_> = (0..length.div_ceil(part_size))
        .map(|index| index * part_size..length.min((index * part_size).saturating_add(part_size)))
        .collect();
    let transfer =
        Transfer { origin, path, version, first: Mutex::new(Some(first.reader)), arrivals: Arrivals::default() };

    let receive = || {
        let outcomes = spread(CONNECTIONS, &parts, |part| transfer.receive(part.clone()));
        transfer.arrivals.end();
        let faults = outcomes.into_iter().filter_map(Result::err).chain(Cancel::check().err().map(Fault::from));
        match faults.min_by_key(|fault| fault.cause) {
            Some(fault) => Err(fault),
            None => Ok(()),
        }
    };
    let pins = Mutex::new(pins);
    let receive_and_hash = || both(receive, || transfer.hash(&mut lock(&pins)));
    let ((received, hashed), followed) = both(receive_and_hash, || follow(&transfer.arrivals));
    received?;
    hashed.and(followed).map_err(on_disk)
}

pub fn disk_fault(path: &Path, error: &io::Error) -> Fault {
    Fault::on_node(format!("cannot stage it in {}: {error}", path.parent().unwrap_or(path).display()))
}

struct Transfer<'a> {
    origin: &'a Origin<'a>,
    path: &'a Path,
    /// Without one there is a single part, of no known end, which cannot be resumed.
    version: Option<Version>,
    first: Mutex<Option<Box<dyn Read + Send>>>,
    arrivals: Arrivals,
}

impl Transfer<'_> {
    fn receive(&self, part: Range<u64>) -> Result<(), Fault> {
        let on_disk = |error: io::Error| disk_fault(self.path, &error);
        let mut file = File::options().write(true).open(self.path).map_err(on_disk)?;
        let mut position = file.seek(SeekFrom::Start(part.start)).map_err(on_disk)?;
        let write = |bytes: &[u8]| {
            Cancel::check()?;
            file.write_all(bytes).map_err(on_disk)?;
            let written = position..position + bytes.len() as u64;
            position = written.end;
            self.arrivals.add(written);
            Ok(())
        };
        let already_open = if part.start == 0 { lock(&self.first).take() } else { None };
        match &self.version {
            Some(version) => self.origin.receive(already_open, version, part, write),
            None => already_open.map_or(Ok(()), |reader| pour(reader, write)),
        }
    }

    fn hash(&self, pins: &mut Pins<'_>) -> io::Result<()> {
        let mut reader = self.arrivals.reader(self.path)?;
        let mut buffer = vec![0; BUFFER];
        while !pins.is_empty()
            && let count @ 1.. = reader.read(&mut buffer)?
        {
            pins.update(buffer.get(..count).unwrap_or_default());
        }
        Ok(())
    }
}
