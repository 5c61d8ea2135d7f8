//! How much of a growing file is there, for the threads that follow its writers.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Condvar, Mutex, PoisonError};

use crate::base::parallel::lock;

/// How much more must have arrived before a reader, and the write-back, take their next step.
const READ_STEP: u64 = 1 << 20;
const SYNC_STEP: u64 = 16 << 20;

#[derive(Default)]
pub struct Arrivals {
    arrived: Mutex<Arrived>,
    changed: Condvar,
}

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
    fn add(&self, written: Range<u64>) {
        let mut arrived = lock(&self.arrived);
        let steps = arrived.whole / READ_STEP;
        arrived.add(written);
        if arrived.whole / READ_STEP > steps {
            self.changed.notify_all();
        }
    }

    /// Nothing more will come, whether or not the file is whole.
    pub fn end(&self) {
        lock(&self.arrived).is_over = true;
        self.changed.notify_all();
    }

    /// It reads back from the page cache, so that parts can arrive in any order without being held in memory.
    pub fn reader(&self, path: &Path) -> io::Result<impl Read> {
        Ok(Follower { arrivals: self, file: File::open(path)?, done: 0, whole: 0 })
    }

    /// For one part of the file, which starts at `position`.
    pub fn writer(&self, path: &Path, position: u64) -> io::Result<impl Write> {
        let mut file = File::options().write(true).open(path)?;
        file.seek(SeekFrom::Start(position))?;
        Ok(PartWriter { arrivals: self, file, position })
    }

    /// Leaves little for the write step's sync to wait for.
    pub fn write_back(&self, file: &File) -> io::Result<()> {
        let mut done = 0;
        loop {
            let (whole, is_over) = self.wait_for(done + SYNC_STEP);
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

    /// How much of the file is whole, and whether receiving is over, which it is by the source's deadline.
    fn wait_for(&self, wanted: u64) -> (u64, bool) {
        let arrived =
            self.changed.wait_while(lock(&self.arrived), |arrived| arrived.whole < wanted && !arrived.is_over);
        let arrived = arrived.unwrap_or_else(PoisonError::into_inner);
        (arrived.whole, arrived.is_over)
    }
}

struct Follower<'a> {
    arrivals: &'a Arrivals,
    file: File,
    done: u64,
    whole: u64,
}

impl Read for Follower<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.done == self.whole {
            (self.whole, _) = self.arrivals.wait_for(self.done + READ_STEP);
        }
        let count = (&self.file).take(self.whole - self.done).read(buffer)?;
        self.done += count as u64;
        Ok(count)
    }
}

struct PartWriter<'a> {
    arrivals: &'a Arrivals,
    file: File,
    position: u64,
}

impl Write for PartWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let start = self.position;
        let count = self.file.write(bytes)?;
        self.position += count as u64;
        self.arrivals.add(start..self.position);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
