//! How far an upload has come, on standard error. A quick one shows nothing.

use std::cell::Cell;
use std::io::{self, IsTerminal, Read, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::base::parallel::lock;

const FIRST: Duration = Duration::from_millis(500);
const ON_A_TERMINAL: Duration = Duration::from_millis(200);
const IN_A_LOG: Duration = Duration::from_secs(2);

pub struct Progress {
    total: u64,
    is_terminal: bool,
    state: Mutex<State>,
}

struct State {
    sent: u64,
    next: Instant,
    is_shown: bool,
}

/// One object's share, which a retry takes back.
pub struct Share<'a> {
    whole: &'a Progress,
    sent: Cell<u64>,
}

struct Counted<'a, R>(R, &'a Share<'a>);

impl Progress {
    pub fn new(total: u64) -> Self {
        let state = Mutex::new(State { sent: 0, next: Instant::now() + FIRST, is_shown: false });
        Self { total, is_terminal: io::stderr().is_terminal(), state }
    }

    pub fn share(&self) -> Share<'_> {
        Share { whole: self, sent: Cell::new(0) }
    }

    fn advance(&self, more: u64) {
        let mut state = lock(&self.state);
        state.sent += more;
        if Instant::now() < state.next {
            return;
        }
        let (pause, end) = if self.is_terminal { (ON_A_TERMINAL, "   \r") } else { (IN_A_LOG, "\n") };
        (state.next, state.is_shown) = (Instant::now() + pause, true);
        let percent = state.sent * 100 / self.total.max(1);
        let _ = write!(io::stderr(), "uploading: {} of {} ({percent}%){end}", size(state.sent), size(self.total));
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.is_terminal && lock(&self.state).is_shown {
            let _ = write!(io::stderr(), "{:50}\r", "");
        }
    }
}

impl Share<'_> {
    pub fn restart(&self, reader: impl Read) -> impl Read {
        lock(&self.whole.state).sent -= self.sent.take();
        Counted(reader, self)
    }
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.sent.update(|sent| sent + count as u64);
        self.1.whole.advance(count as u64);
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
