//! Sealed files: a KMS-wrapped data key, and the content in AES-256-GCM chunks.
//! docs/secrets.md defines the format. Nothing here knows of the network.

mod armor;
mod chunks;
mod header;
mod parts;
#[cfg(test)]
mod tests;

use std::io::{self, Read, Seek, Write};

use aws_lc_rs::{hmac, rand};

pub use armor::{PREFIX_LEN, is_binary, is_sealed};
pub use header::{Header, Preamble};
pub use parts::Unlocked;

use chunks::FileKey;
use header::Salt;

#[derive(Debug, thiserror::Error)]
pub enum SealError {
    #[error("it is not a sealed file; make one with `nodeboot seal`")]
    NotSealed,
    #[error(
        "the sealed file was copied as text, which changed its line endings; \
         copy it as binary (for git, put `*.enc binary` in .gitattributes)"
    )]
    CopiedAsText,
    #[error("the sealed file has format version {0}; upgrade nodeboot to open it")]
    Version(u8),
    #[error("the sealed file's header is damaged; seal the original again")]
    Header,
    #[error("the encryption context is too large for a sealed file; shorten it")]
    HeaderTooLarge,
    #[error("the sealed file is cut short; copy it again")]
    Cut,
    #[error("the sealed file was altered or cut short; copy it again, or seal the original again")]
    Altered,
    #[error("the file changed while it was being sealed; try again")]
    Changed,
    #[error("the data key is not an AES-256 key")]
    Key,
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<ring::error::Unspecified> for SealError {
    fn from(_: ring::error::Unspecified) -> Self {
        Self::Key
    }
}

/// A sealed file whose header has been read.
pub struct Sealed<'a> {
    preamble: Preamble,
    body: Box<dyn Read + 'a>,
}

impl<'a> Sealed<'a> {
    /// Reads the header of a sealed file, binary or in base64.
    pub fn read(reader: impl Read + 'a) -> Result<Self, SealError> {
        let mut body = armor::strip(reader)?;
        Ok(Self { preamble: Preamble::read(&mut body)?, body })
    }

    pub fn header(&self) -> &Header {
        &self.preamble.header
    }

    /// Decrypts with the key that KMS made of `header.wrapped_key`.
    /// After an error, what was written is incomplete and must be thrown away.
    pub fn open(self, data_key: &[u8], plaintext: impl Write) -> Result<(), SealError> {
        FileKey::derive(data_key, &self.preamble.bytes)?.decrypt(self.body, plaintext)
    }
}

/// Seals with a random salt.
pub fn seal(header: &Header, data_key: &[u8], plaintext: impl Read, sealed: impl Write) -> Result<(), SealError> {
    let mut salt = Salt::default();
    rand::fill(&mut salt).map_err(io::Error::other)?;
    seal_with(header, data_key, &salt, plaintext, sealed)
}

/// Seals so that the same data key, name and content give the same bytes. The salt is a MAC
/// of the name and content, so nobody without the data key can test a guess against it.
/// After an error, what was written must be thrown away.
pub fn seal_repeatably(
    header: &Header,
    data_key: &[u8],
    name: &str,
    mut plaintext: impl Read + Seek,
    sealed: impl Write,
) -> Result<(), SealError> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, data_key);
    let key = hmac::sign(&key, format!("nodeboot-salt {name}").as_bytes());
    let key = hmac::Key::new(hmac::HMAC_SHA256, key.as_ref());

    let mut first = MacReader { reader: &mut plaintext, mac: hmac::Context::with_key(&key) };
    io::copy(&mut first, &mut io::sink())?;
    let salt = first.salt()?;
    plaintext.rewind()?;

    // Two contents under one salt would reuse nonces, so the second reading is checked too.
    let mut second = MacReader { reader: &mut plaintext, mac: hmac::Context::with_key(&key) };
    seal_with(header, data_key, &salt, &mut second, sealed)?;
    if second.salt()? != salt {
        return Err(SealError::Changed);
    }
    Ok(())
}

fn seal_with(
    header: &Header,
    data_key: &[u8],
    salt: &Salt,
    plaintext: impl Read,
    mut sealed: impl Write,
) -> Result<(), SealError> {
    let preamble = header.preamble(salt)?;
    sealed.write_all(&preamble)?;
    FileKey::derive(data_key, &preamble)?.encrypt(plaintext, sealed)
}

/// A reader that keeps a MAC of what has passed.
struct MacReader<R> {
    reader: R,
    mac: hmac::Context,
}

impl<R> MacReader<R> {
    fn salt(self) -> Result<Salt, SealError> {
        Salt::try_from(self.mac.sign().as_ref()).map_err(|_| SealError::Key)
    }
}

impl<R: Read> Read for MacReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.mac.update(buffer.get(..count).unwrap_or_default());
        Ok(count)
    }
}
