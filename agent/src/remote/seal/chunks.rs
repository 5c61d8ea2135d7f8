//! The body of a sealed file: numbered chunks, of which only the last is short.

use std::io::{Read, Write};

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce};
use ring::{digest, hkdf};

use super::SealError;

pub(super) const CHUNK: usize = 64 * 1024;
pub(super) const TAG: usize = 16;
pub(super) const SEALED_CHUNK: usize = CHUNK + TAG;

/// One file's own key. It depends on the salt, so files that share a data key share no nonces,
/// and on the rest of the preamble, so no part of that can be changed.
pub(super) struct FileKey(LessSafeKey);

impl FileKey {
    pub(super) fn derive(data_key: &[u8], preamble: &[u8]) -> Result<Self, SealError> {
        if data_key.len() != AES_256_GCM.key_len() {
            return Err(SealError::Key);
        }
        let salt = digest::digest(&digest::SHA256, preamble);
        let secret = hkdf::Salt::new(hkdf::HKDF_SHA256, salt.as_ref()).extract(data_key);
        let key = secret.expand(&[b"nodeboot-sealed v1"], &AES_256_GCM)?;
        Ok(Self(LessSafeKey::new(key.into())))
    }

    pub(super) fn encrypt(&self, mut from: impl Read, mut to: impl Write) -> Result<(), SealError> {
        let mut chunk = Vec::new();
        for number in 0.. {
            let is_last = !read_chunk(&mut from, CHUNK, &mut chunk)?;
            self.0.seal_in_place_append_tag(nonce(number), Aad::empty(), &mut chunk)?;
            to.write_all(&chunk)?;
            if is_last {
                break;
            }
        }
        Ok(to.flush()?)
    }

    pub(super) fn decrypt(&self, mut from: impl Read, mut to: impl Write) -> Result<(), SealError> {
        let mut chunk = Vec::new();
        for number in 0.. {
            let is_last = !read_chunk(&mut from, SEALED_CHUNK, &mut chunk)?;
            to.write_all(self.decrypt_chunk(number, &mut chunk)?)?;
            if is_last {
                break;
            }
        }
        Ok(to.flush()?)
    }

    pub(super) fn decrypt_chunk<'a>(&self, number: u64, chunk: &'a mut [u8]) -> Result<&'a [u8], SealError> {
        if chunk.len() < TAG {
            return Err(SealError::Cut);
        }
        Ok(self.0.open_in_place(nonce(number), Aad::empty(), chunk).map_err(|_| SealError::Altered)?)
    }
}

/// Returns whether there were `size` bytes to read.
fn read_chunk(from: impl Read, size: usize, chunk: &mut Vec<u8>) -> Result<bool, SealError> {
    chunk.clear();
    Ok(from.take(size as u64).read_to_end(chunk)? == size)
}

fn nonce(number: u64) -> Nonce {
    let [_, _, _, _, low @ ..] = u128::from(number).to_be_bytes();
    Nonce::assume_unique_for_key(low)
}
