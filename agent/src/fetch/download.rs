//! Streams a large source into a file. Receiving, hashing and writing back to the disk go on side by side.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use super::origin::{CHANGED, Opened, Origin};
use super::pins::Pins;
use crate::net::Fault;
use crate::parallel::{Cancel, lock, spread};

const PART: u64 = 8 << 20;
const CONNECTIONS: usize = 8;
const BUFFER: usize = 128 << 10;
/// How much more must have arrived before the hash, and the write-back, take their next step.
const HASH_STEP: u64 = 1 << 20;
const SYNC_STEP: u64 = 16 << 20;

/// `first` is the whole source, freshly opened. A fault that is not permanent asks for a new start.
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
    let etag = first.etag.filter(|_| first.length.is_some());
    let length = first.length.filter(|_| etag.is_some()).unwrap_or(u64::MAX);
    let size = if etag.is_some() && origin.is_faster_in_parts() { PART.max(length / 10_000) } else { length };
    let parts: Vec<_> =
        (0..length.div_ceil(size)).map(|n| n * size..length.min((n * size).saturating_add(size))).collect();
    let transfer =
        Transfer { origin, path, etag, first: Mutex::new(Some(first.reader)), progress: Progress::default() };

    thread::scope(|scope| {
        let hasher = thread::Builder::new().spawn_scoped(scope, || transfer.hash(pins));
        let syncer = thread::Builder::new().spawn_scoped(scope, || transfer.write_back(file));
        let outcomes = spread(CONNECTIONS, &parts, |part| transfer.receive(part.clone()));
        transfer.progress.update(|arrived| arrived.is_over = true);
        let mut faults = outcomes
            .into_iter()
            .filter_map(Result::err)
            .chain(Cancel::check().err().map(Fault::from))
            .collect::<Vec<_>>();
        faults.sort_by_key(|fault| fault.cause);
        if let Some(fault) = faults.into_iter().next() {
            return Err(if fault.code == CHANGED { fault.retried() } else { fault });
        }
        [hasher, syncer].into_iter().try_for_each(|helper| {
            let ended = helper.and_then(|helper| helper.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())));
            ended.map_err(on_disk)
        })
    })
}

fn disk_fault(path: &Path, error: &io::Error) -> Fault {
    Fault::on_node(format!("cannot stage it in {}: {error}", path.parent().unwrap_or(path).display()))
}

struct Transfer<'a> {
    origin: &'a Origin<'a>,
    path: &'a Path,
    /// Without one there is a single part, of no known end, which cannot be resumed.
    etag: Option<String>,
    first: Mutex<Option<Box<dyn Read + Send>>>,
    progress: Progress,
}

impl Transfer<'_> {
    fn receive(&self, mut part: Range<u64>) -> Result<(), Fault> {
        let mut open = if part.start == 0 { lock(&self.first).take() } else { None };
        let Some(etag) = &self.etag else {
            return open.map_or(Ok(()), |reader| self.copy(reader, &mut part));
        };
        self.origin.deadline.retry(&self.origin.what, || {
            let reader = match open.take() {
                Some(reader) => reader,
                None => self.origin.open(Some((&part, etag)))?.reader,
            };
            self.copy(reader, &mut part)?;
            if part.is_empty() { Ok(()) } else { Err(Fault::transient("the reply ended early")) }
        })
    }

    /// Moves the start of `part` past what has been written.
    fn copy(&self, reader: impl Read, part: &mut Range<u64>) -> Result<(), Fault> {
        let on_disk = |error: io::Error| disk_fault(self.path, &error);
        let mut file = File::options().write(true).open(self.path).map_err(on_disk)?;
        file.seek(SeekFrom::Start(part.start)).map_err(on_disk)?;
        let (mut reader, mut buffer) = (reader.take(part.end - part.start), vec![0; BUFFER]);
        while let count @ 1.. = reader.read(&mut buffer)? {
            Cancel::check()?;
            file.write_all(buffer.get(..count).unwrap_or_default()).map_err(on_disk)?;
            let written = part.start..part.start + count as u64;
            part.start = written.end;
            self.progress.update(|arrived| arrived.add(written));
        }
        Ok(())
    }

    /// Reads back from the page cache, so that parts can arrive in any order without being held in memory.
    fn hash(&self, pins: &mut Pins<'_>) -> io::Result<()> {
        let (mut file, mut buffer, mut done) = (File::open(self.path)?, vec![0; BUFFER], 0);
        while !pins.is_empty()
            && let (whole, _) = self.progress.wait_for(done + HASH_STEP)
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
            let (whole, is_over) = self.progress.wait_for(done + SYNC_STEP);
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
struct Progress(Mutex<Arrived>, Condvar);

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

impl Progress {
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
