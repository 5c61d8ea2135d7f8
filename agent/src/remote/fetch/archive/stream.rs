//! The readers and writers between a download and the tar reader.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, BufReader, Cursor, Read, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use flate2::bufread::GzDecoder;

use crate::remote::fetch::origin::BUFFER;

const GZIP: &[u8] = b"\x1f\x8b";
const OTHER_FORMATS: [(&[u8], &str); 4] =
    [(b"\xfd7zXZ\0", "xz"), (b"\x28\xb5\x2f\xfd", "zstd"), (b"BZh91AY", "bzip2"), (b"PK\x03\x04", "zip")];
/// How many writes may wait for the reader.
const QUEUED_WRITES: usize = 16;

pub struct PipeWriter(SyncSender<Vec<u8>>);

pub struct PipeReader {
    receiver: Receiver<Vec<u8>>,
    current: Cursor<Vec<u8>>,
    pub is_over: bool,
}

/// A pipe in memory. The kernel's pipe would copy twice, and hold too little to keep both sides busy.
pub fn pipe() -> (PipeWriter, PipeReader) {
    let (sender, receiver) = sync_channel(QUEUED_WRITES);
    (PipeWriter(sender), PipeReader { receiver, current: Cursor::default(), is_over: false })
}

impl Write for PipeWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.into()).map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.fill_buf()?.is_empty() && !self.is_over {
            match self.receiver.recv() {
                Ok(bytes) => self.current = Cursor::new(bytes),
                Err(_) => self.is_over = true,
            }
        }
        self.current.read(buffer)
    }
}

/// Undoes gzip, and says whether there was any.
pub fn decompress<'a>(mut stored: impl Read + 'a) -> io::Result<(Box<dyn Read + 'a>, bool)> {
    let mut start = Vec::new();
    stored.by_ref().take(8).read_to_end(&mut start)?;
    if let Some((_, name)) = OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)) {
        return Err(io::Error::other(format!("it is in the {name} format; store it as tar, gzipped or not")));
    }
    let is_gzip = start.starts_with(GZIP);
    let whole = BufReader::with_capacity(BUFFER, Cursor::new(start).chain(stored));
    if is_gzip {
        return Ok((Box::new(BufReader::with_capacity(BUFFER, Gzip(Some(GzDecoder::new(whole))))), true));
    }
    Ok((Box::new(whole), false))
}

/// One gzip member after another. Unlike the library's, it takes the zeros that bsdtar pads the last with.
struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        while let Some(decoder) = &mut self.0 {
            if let count @ 1.. = decoder.read(buffer)? {
                return Ok(count);
            }
            let rest = decoder.get_mut();
            if rest.fill_buf()?.first() != GZIP.first() {
                io::copy(rest, &mut io::sink())?;
                self.0 = None;
            }
            self.0 = self.0.take().map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}

/// Limits what is read, since the tar library reads a member's long names and extensions into memory,
/// however long they say they are.
#[derive(Default)]
pub struct Meter {
    allowed: Cell<u64>,
    headers: RefCell<Option<Vec<u8>>>,
}

impl Meter {
    /// What is read from now on is kept, up to this many bytes.
    pub fn expect_headers(&self, bytes: u64) {
        self.allowed.set(bytes);
        self.headers.replace(Some(Vec::new()));
    }

    /// Gives what was kept, and lets this many bytes pass.
    pub fn end_headers(&self, bytes: u64) -> Vec<u8> {
        self.allowed.set(bytes);
        self.headers.take().unwrap_or_default()
    }
}

pub struct Metered<'a, R>(pub R, pub &'a Meter);

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(reader, Meter { allowed, headers }) = self;
        let count = reader.read(buffer)?;
        allowed.set(allowed.get().checked_sub(count as u64).ok_or(io::ErrorKind::QuotaExceeded)?);
        if let Some(headers) = headers.borrow_mut().as_mut() {
            headers.extend(buffer.get(..count).unwrap_or_default());
        }
        Ok(count)
    }
}

/// Reads to the end.
pub fn holds_only_zeros(mut reader: impl Read) -> io::Result<bool> {
    let mut buffer = [0; 4096];
    while let count @ 1.. = reader.read(&mut buffer)? {
        if buffer.iter().take(count).any(|byte| *byte != 0) {
            return Ok(false);
        }
    }
    Ok(true)
}
