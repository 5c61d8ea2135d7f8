//! The hashes by which the agent knows documents and files again.

use std::io::{self, Read, Write};

use aws_lc_rs::digest::{Context, SHA256};

/// One SHA-256 for a sequence of parts, in hex.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Context::new(&SHA256);
    for part in parts {
        hash.update(&(part.as_ref().len() as u64).to_be_bytes());
        hash.update(part.as_ref());
    }
    hex::encode(hash.finish())
}

/// The hash of a file's contents. The path goes into it too, so that no table of known hashes gives a secret away.
pub fn of_file(path: &str, contents: impl Read) -> io::Result<String> {
    let (_, hash) = measure(path.as_bytes().chain(&b"\0"[..]).chain(contents))?;
    Ok(hex::encode(hash.split_at(16).0))
}

/// The length and the SHA-256 of all that `reader` holds.
pub fn measure(mut reader: impl Read) -> io::Result<(u64, [u8; 32])> {
    let mut hasher = Hasher(Context::new(&SHA256));
    let length = io::copy(&mut reader, &mut hasher)?;
    Ok((length, hasher.0.finish().as_ref().try_into().map_err(io::Error::other)?))
}

struct Hasher(Context);

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
