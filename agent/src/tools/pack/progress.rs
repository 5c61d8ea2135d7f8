//! How far an upload has come, on standard error. A quick one shows nothing.

use std::cell::Cell;
use std::io::{self, IsTerminal, Read, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::base::parallel::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const PAUSE_ON_A_TERMINAL: Duration = Duration::from_millis(200);
const PAUSE_IN_A_LOG: Duration = Duration::from_secs(2);

pub struct PackProgress {
    total: u64,
    is_terminal: bool,
    tally: Mutex<Tally>,
}

struct Tally {
    sent: u64,
    next: Instant,
    is_shown: bool,
}

/// One object's share, which a retry takes back.
pub struct Share<'a> {
    whole: &'a PackProgress,
    sent: Cell<u64>,
}

struct CountingReader<'a, R> {
    reader: R,
    share: &'a Share<'a>,
}

impl PackProgress {
    pub fn new(total: u64) -> Self {
        let tally = Mutex::new(Tally { sent: 0, next: Instant::now() + FIRST_PAUSE, is_shown: false });
        Self { total, is_terminal: io::stderr().is_terminal(), tally }
    }

    pub fn share(&self) -> Share<'_> {
        Share { whole: self, sent: Cell::new(0) }
    }

    fn advance(&self, more: u64) {
        let mut tally = lock(&self.tally);
        tally.sent += more;
        if Instant::now() < tally.next {
            return;
        }
        let (pause, end) = if self.is_terminal { (PAUSE_ON_A_TERMINAL, "   \r") } else { (PAUSE_IN_A_LOG, "\n") };
        tally.next = Instant::now() + pause;
        tally.is_shown = true;
        let percent = tally.sent * 100 / self.total.max(1);
        let _ = write!(io::stderr(), "uploading: {} of {} ({percent}%){end}", size(tally.sent), size(self.total));
    }
}

impl Drop for PackProgress {
    fn drop(&mut self) {
        if self.is_terminal && lock(&self.tally).is_shown {
            let _ = write!(io::stderr(), "{:50}\r", "");
        }
    }
}

impl Share<'_> {
    pub fn restart(&self, reader: impl Read) -> impl Read {
        lock(&self.whole.tally).sent -= self.sent.take();
        CountingReader { reader, share: self }
    }
}

impl<R: Read> Read for CountingReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.share.sent.update(|sent| sent + count as u64);
        self.share.whole.advance(count as u64);
        Ok(count)
    }
}

pub fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => format!("{bytes} bytes"),
        1000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
