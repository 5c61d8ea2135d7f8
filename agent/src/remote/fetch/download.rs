//! Streams a large source into a file. Receiving, hashing and writing back to the disk go on side by side.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use super::origin::{BUFFER, Opened, Origin, Version, pour};
use super::pins::Pins;
use crate::base::parallel::{Cancel, lock, spread};
use crate::remote::net::Fault;

const PART: u64 = 8 << 20;
const CONNECTIONS: usize = 8;
/// How much more must have arrived before the hash, and the write-back, take their next step.
const HASH_STEP: u64 = 1 << 20;
const SYNC_STEP: u64 = 16 << 20;

/// `first` is the whole source, freshly opened.
pub fn download(
    origin: &Origin<'_>,
    first: Opened,
    file: &File,
    path: &Path,
    pins: &mut Pins<'_>,
) -> Result<(), Fault> {
    let on_disk = |error: io::Error| disk_fault(path, &error);
    // Truncating an empty file would make ext4 flush it when it is closed.
    if file.metadata().map_err(on_disk)?.len() > 0 {
        file.set_len(0).map_err(on_disk)?;
    }
    let version = first.version;
    let length = version.as_ref().map_or(u64::MAX, |version| version.length);
    let size = if version.is_some() && origin.is_faster_in_parts() { PART.max(length / 10_000) } else { length };
    let parts: Vec<_> =
        (0..length.div_ceil(size)).map(|n| n * size..length.min((n * size).saturating_add(size))).collect();
    let transfer =
        Transfer { origin, path, version, first: Mutex::new(Some(first.reader)), arrivals: Arrivals::default() };

    let pins = Mutex::new(pins);
    let hash = || transfer.hash(&mut lock(&pins));
    thread::scope(|scope| {
        let hasher = thread::Builder::new().spawn_scoped(scope, hash);
        let syncer = thread::Builder::new().spawn_scoped(scope, || transfer.write_back(file));
        let outcomes = spread(CONNECTIONS, &parts, |part| transfer.receive(part.clone()));
        transfer.arrivals.update(|arrived| arrived.is_over = true);
        let mut faults = outcomes
            .into_iter()
            .filter_map(Result::err)
            .chain(Cancel::check().err().map(Fault::from))
            .collect::<Vec<_>>();
        faults.sort_by_key(|fault| fault.cause);
        if let Some(fault) = faults.into_iter().next() {
            return Err(fault);
        }
        let end = |helper: thread::ScopedJoinHandle<'_, _>| helper.join().unwrap_or(Err(io::ErrorKind::Other.into()));
        // Where no thread was to be had, the hash is taken now, and the write step's sync does the rest.
        hasher.map_or_else(|_| hash(), end).and(syncer.map_or(Ok(()), end)).map_err(on_disk)
    })
}

fn disk_fault(path: &Path, error: &io::Error) -> Fault {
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
        let mut at = file.seek(SeekFrom::Start(part.start)).map_err(on_disk)?;
        let write = |bytes: &[u8]| {
            Cancel::check()?;
            file.write_all(bytes).map_err(on_disk)?;
            let written = at..at + bytes.len() as u64;
            at = written.end;
            self.arrivals.update(|arrived| arrived.add(written));
            Ok(())
        };
        let open = if part.start == 0 { lock(&self.first).take() } else { None };
        match &self.version {
            Some(version) => self.origin.receive(open, version, part, write),
            None => open.map_or(Ok(()), |reader| pour(reader, write)),
        }
    }

    /// Reads back from the page cache, so that parts can arrive in any order without being held in memory.
    fn hash(&self, pins: &mut Pins<'_>) -> io::Result<()> {
        let (mut file, mut buffer, mut done) = (File::open(self.path)?, vec![0; BUFFER], 0);
        while !pins.is_empty()
            && let (whole, _) = self.arrivals.wait_for(done + HASH_STEP)
            && whole > done
        {
            let mut reader = Read::by_ref(&mut file).take(whole - done);
            while let count @ 1.. = reader.read(&mut buffer)? {
                pins.update(buffer.get(..count).unwrap_or_default());
            }
            done = whole;
        }
        Ok(())
    }

    /// Leaves little for the write step's sync to wait for.
    fn write_back(&self, file: &File) -> io::Result<()> {
        let mut done = 0;
        loop {
            let (whole, is_over) = self.arrivals.wait_for(done + SYNC_STEP);
            if is_over && done == 0 {
                return Ok(());
            }
            file.sync_data()?;
            if is_over {
                return Ok(());
            }
            done = whole;
        }
    }
}

#[derive(Default)]
struct Arrivals(Mutex<Arrived>, Condvar);

#[derive(Default)]
struct Arrived {
    /// The file has no gap before this.
    whole: u64,
    /// What lies past the first gap.
    ahead: Vec<Range<u64>>,
    is_over: bool,
}

impl Arrived {
    fn add(&mut self, range: Range<u64>) {
        match self.ahead.iter_mut().find(|run| run.end == range.start) {
            Some(run) => run.end = range.end,
            None => self.ahead.push(range),
        }
        while let Some(index) = self.ahead.iter().position(|run| run.start == self.whole) {
            self.whole = self.ahead.swap_remove(index).end;
        }
    }
}

impl Arrivals {
    fn update(&self, change: impl FnOnce(&mut Arrived)) {
        let mut arrived = lock(&self.0);
        let steps = arrived.whole / HASH_STEP;
        change(&mut arrived);
        if arrived.is_over || arrived.whole / HASH_STEP > steps {
            self.1.notify_all();
        }
    }

    /// How much of the file is whole, and whether receiving is over, which it is by the source's deadline.
    fn wait_for(&self, wanted: u64) -> (u64, bool) {
        let arrived = self.1.wait_while(lock(&self.0), |arrived| arrived.whole < wanted && !arrived.is_over);
        let arrived = arrived.unwrap_or_else(PoisonError::into_inner);
        (arrived.whole, arrived.is_over)
    }
}
