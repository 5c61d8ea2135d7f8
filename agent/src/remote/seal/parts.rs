//! A sealed file that is opened part by part, in any order. Each chunk has a fixed place, and opens by itself.
//! That holds only for the binary form, since base64 may have line breaks anywhere.

use std::io::{Read, Write};

use super::SealError;
use super::chunks::{CHUNK, FileKey, SEALED_CHUNK};
use super::header::Preamble;

pub struct Unlocked {
    key: FileKey,
    preamble: Vec<u8>,
}

impl Unlocked {
    /// A part starts a multiple of this many bytes after the first chunk.
    pub const PART_STEP: u64 = SEALED_CHUNK as u64;

    /// Takes the key that KMS made of the header's `wrapped_key`.
    pub fn new(preamble: Preamble, data_key: &[u8]) -> Result<Self, SealError> {
        Ok(Self { key: FileKey::derive(data_key, &preamble.bytes)?, preamble: preamble.bytes })
    }

    /// Where in the sealed file its first chunk is.
    pub fn first_chunk(&self) -> u64 {
        self.preamble.len() as u64
    }

    /// For the part that starts at this byte of the sealed file.
    pub fn part_at(&self, start: u64) -> PartOpener<'_> {
        let number = start.saturating_sub(self.first_chunk()) / Self::PART_STEP;
        PartOpener { key: &self.key, number, chunk: Vec::with_capacity(SEALED_CHUNK) }
    }

    /// Writes the very bytes that `plaintext` was opened from, so that they can be hashed without having been kept.
    /// They must go nowhere else: with any other plaintext, this uses the file's nonces a second time.
    pub fn seal_again(&self, plaintext: impl Read, mut hasher: impl Write) -> Result<(), SealError> {
        hasher.write_all(&self.preamble)?;
        self.key.encrypt(plaintext, hasher)
    }
}

pub struct PartOpener<'a> {
    key: &'a FileKey,
    number: u64,
    /// As much of that chunk as has come.
    chunk: Vec<u8>,
}

impl PartOpener<'_> {
    /// Where in the plaintext the next chunk belongs.
    pub fn plaintext_offset(&self) -> u64 {
        self.number.saturating_mul(CHUNK as u64)
    }

    /// Takes the part's next bytes, and writes each chunk that they complete.
    pub fn open(&mut self, mut bytes: &[u8], mut plaintext: impl Write) -> Result<(), SealError> {
        while let Some((end_of_chunk, rest)) = bytes.split_at_checked(SEALED_CHUNK - self.chunk.len()) {
            self.chunk.extend_from_slice(end_of_chunk);
            plaintext.write_all(self.key.decrypt_chunk(self.number, &mut self.chunk)?)?;
            self.chunk.clear();
            self.number += 1;
            bytes = rest;
        }
        self.chunk.extend_from_slice(bytes);
        Ok(())
    }

    /// At the file's end. Only its short last chunk shows that nothing was cut off.
    pub fn open_last_chunk(mut self, mut plaintext: impl Write) -> Result<(), SealError> {
        Ok(plaintext.write_all(self.key.decrypt_chunk(self.number, &mut self.chunk)?)?)
    }
}
