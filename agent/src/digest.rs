//! The hashes by which the agent knows documents and files again.

use std::io::{self, Read};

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

/// Of a file's contents. With the path in it, it is found in no table of known hashes.
pub fn of_file(path: &str, mut contents: impl Read) -> io::Result<String> {
    let (mut hash, mut buffer) = (Context::new(&SHA256), [0; 8 << 10]);
    hash.update(path.as_bytes());
    hash.update(b"\0");
    while let count @ 1.. = contents.read(&mut buffer)? {
        hash.update(buffer.get(..count).unwrap_or_default());
    }
    Ok(hex::encode(hash.finish().as_ref().get(..16).unwrap_or_default()))
}
