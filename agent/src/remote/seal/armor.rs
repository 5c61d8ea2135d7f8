//! Sealed files in base64, as `base64`, Terraform and documents carry them.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use base64::read::DecoderReader;

use super::SealError;
use super::header::MAGIC;

/// How much of a file [`is_sealed`] needs to see.
pub const PREFIX_LEN: usize = 256;

/// Whether a file that starts so is a sealed file, binary or in base64.
pub fn is_sealed(prefix: &[u8]) -> bool {
    is_binary(prefix) || as_base64(prefix).is_some()
}

/// Whether a file that starts so is a sealed file, and not in base64.
pub fn is_binary(prefix: &[u8]) -> bool {
    prefix.starts_with(MAGIC)
}

/// The prefix from its first base64 character on, if it is a sealed file's.
fn as_base64(prefix: &[u8]) -> Option<&[u8]> {
    let text = prefix.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(prefix);
    let text = text.trim_ascii_start();
    let magic = BASE64_STANDARD.encode(MAGIC);
    text.starts_with(magic.as_bytes()).then_some(text)
}

/// The binary form of what `reader` holds.
pub(super) fn strip<'a>(mut reader: impl Read + 'a) -> Result<Box<dyn Read + 'a>, SealError> {
    let mut prefix = Vec::new();
    reader.by_ref().take(PREFIX_LEN as u64).read_to_end(&mut prefix)?;
    if is_binary(&prefix) {
        return Ok(Box::new(Cursor::new(prefix).chain(reader)));
    }
    let text = as_base64(&prefix).ok_or(SealError::NotSealed)?.to_vec();
    let text = Unwrapped(BufReader::new(Cursor::new(text).chain(reader)));
    Ok(Box::new(DecoderReader::new(text, &BASE64_STANDARD)))
}

/// Text without its white space.
struct Unwrapped<R>(R);

impl<R: BufRead> Read for Unwrapped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let text = self.0.fill_buf()?;
            let blank = text.len() - text.trim_ascii_start().len();
            if blank > 0 {
                self.0.consume(blank);
                continue;
            }
            let word = text.iter().take(buffer.len());
            let length = word.take_while(|byte| !byte.is_ascii_whitespace()).count();
            return self.0.by_ref().take(length as u64).read(buffer);
        }
    }
}
