//! Streams a large source into a file. Receiving, opening, hashing and writing back to the disk go on side by side.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;

use super::arrivals::Arrivals;
use super::origin::{BUFFER, OpenedSource, Origin, SourceVersion};
use super::pins::Pins;
use crate::base::parallel::{Cancel, both, lock, spread};
use crate::remote::net::Fault;
use crate::remote::seal::{SealError, Unlocked};

const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const CONNECTIONS: usize = 8;

/// `first` is the whole source, freshly opened. If it is `sealed`, its preamble has been read from `first`,
/// and only the plaintext reaches the file. `pins` always get the bytes as stored.
pub fn download(
    origin: &Origin<'_>,
    first: OpenedSource,
    sealed: Option<&Unlocked>,
    file: &File,
    path: &Path,
    pins: &mut Pins<'_>,
) -> Result<(), Fault> {
    let on_disk = |error: io::Error| disk_fault(path, &error);
    // Truncating an empty file would make ext4 flush it when it is closed.
    if file.metadata().map_err(on_disk)?.len() > 0 {
        file.set_len(0).map_err(on_disk)?;
    }
    let transfer = Transfer {
        origin,
        path,
        sealed,
        unread: sealed.map_or(0, Unlocked::first_chunk)..first.end(),
        version: first.version,
        first: Mutex::new(Some(first.reader)),
        arrivals: Arrivals::default(),
    };

    let receive = || {
        let outcomes = spread(CONNECTIONS, &transfer.parts(), |part| transfer.receive(part));
        transfer.arrivals.end();
        let faults = outcomes.into_iter().filter_map(Result::err).chain(Cancel::check().err().map(Fault::from));
        match faults.min_by_key(|fault| fault.cause) {
            Some(fault) => Err(fault),
            None => Ok(()),
        }
    };
    let pins = Mutex::new(pins);
    let receive_and_hash = || both(receive, || transfer.hash(&mut lock(&pins)));
    let ((received, hashed), written_back) = both(receive_and_hash, || transfer.arrivals.write_back(file));
    received.and(hashed).and(written_back.map_err(on_disk))
}

fn disk_fault(path: &Path, error: &io::Error) -> Fault {
    Fault::on_node(format!("cannot stage it in {}: {error}", path.parent().unwrap_or(path).display()))
}

struct Transfer<'a> {
    origin: &'a Origin<'a>,
    path: &'a Path,
    sealed: Option<&'a Unlocked>,
    /// The bytes of the source that are to be received.
    unread: Range<u64>,
    /// Without one there is a single part, of no known end, which cannot be resumed.
    version: Option<SourceVersion>,
    first: Mutex<Option<Box<dyn Read + Send>>>,
    arrivals: Arrivals,
}

impl Transfer<'_> {
    fn parts(&self) -> Vec<Range<u64>> {
        let Range { start, end } = self.unread;
        if self.version.is_none() || !self.origin.is_faster_in_parts() {
            return vec![self.unread.clone()];
        }
        let step = if self.sealed.is_some() { Unlocked::PART_STEP } else { 1 };
        let size = PART_BYTES.max(end / MOST_PARTS).next_multiple_of(step);
        let starts = (0..end.saturating_sub(start).div_ceil(size)).map(|index| start + index * size);
        starts.map(|start| start..end.min(start.saturating_add(size))).collect()
    }

    fn receive(&self, part: &Range<u64>) -> Result<(), Fault> {
        let on_disk = |error: io::Error| disk_fault(self.path, &error);
        let Some(sealed) = self.sealed else {
            let mut file = self.arrivals.writer(self.path, part.start).map_err(on_disk)?;
            return self.pass_on(part, |bytes| file.write_all(bytes).map_err(on_disk));
        };
        let mut opener = sealed.part_at(part.start);
        let mut file = self.arrivals.writer(self.path, opener.plaintext_offset()).map_err(on_disk)?;
        self.pass_on(part, |bytes| opener.open(bytes, &mut file).map_err(|error| self.seal_fault(error)))?;
        if part.end == self.unread.end {
            opener.open_last_chunk(file).map_err(|error| self.seal_fault(error))?;
        }
        Ok(())
    }

    fn pass_on(&self, part: &Range<u64>, mut write: impl FnMut(&[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        let write = |bytes: &[u8]| {
            Cancel::check()?;
            write(bytes)
        };
        let already_open = if part.start == self.unread.start { lock(&self.first).take() } else { None };
        self.origin.receive(already_open, self.version.as_ref(), part.clone(), write)
    }

    fn hash(&self, pins: &mut Pins<'_>) -> Result<(), Fault> {
        if pins.is_empty() {
            return Ok(());
        }
        let on_disk = |error: io::Error| disk_fault(self.path, &error);
        let mut arrived = BufReader::with_capacity(BUFFER, self.arrivals.reader(self.path).map_err(on_disk)?);
        match self.sealed {
            // That costs far less than writing the sealed bytes to the disk too.
            Some(sealed) => sealed.seal_again(arrived, pins).map_err(|error| self.seal_fault(error)),
            None => io::copy(&mut arrived, pins).map(drop).map_err(on_disk),
        }
    }

    fn seal_fault(&self, error: SealError) -> Fault {
        match error {
            SealError::Io(error) => disk_fault(self.path, &error),
            damage => Fault::permanent(damage.to_string()),
        }
    }
}
