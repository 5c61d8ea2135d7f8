//! The preamble: everything in a sealed file before its first chunk.

use std::collections::BTreeMap;
use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::SealError;

pub(super) const MAGIC: &[u8; 15] = b"nodeboot-sealed";
/// The NUL makes git treat the file as binary; the line endings show whether a copy as text has changed it.
const GUARD: &[u8; 4] = b"\0\r\n\n";
const VERSION: u8 = 1;

pub(super) type Salt = [u8; 32];

/// What KMS needs to give the data key back. Files sealed together have equal headers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Header {
    /// The KMS key's ARN.
    pub key: String,
    pub context: BTreeMap<String, String>,
    pub wrapped_key: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredHeader {
    key: String,
    context: BTreeMap<String, String>,
    wrapped_key: String,
}

impl Header {
    /// As the start of a sealed file in base64, which `Sealed::read` takes.
    pub fn to_base64(&self) -> Result<String, SealError> {
        Ok(BASE64_STANDARD.encode(self.preamble(&Salt::default())?))
    }

    pub(super) fn preamble(&self, salt: &Salt) -> Result<Vec<u8>, SealError> {
        let stored = StoredHeader {
            key: self.key.clone(),
            context: self.context.clone(),
            wrapped_key: BASE64_STANDARD.encode(&self.wrapped_key),
        };
        let json = serde_json::to_vec(&stored).map_err(io::Error::from)?;
        lay_out(&json, salt)
    }
}

/// The preamble's bytes. They go into the file's key, so sealing and opening must agree on every one.
fn lay_out(json: &[u8], salt: &Salt) -> Result<Vec<u8>, SealError> {
    let length = u16::try_from(json.len()).map_err(|_| SealError::HeaderTooLarge)?;
    Ok([MAGIC.as_slice(), GUARD, &[VERSION], &length.to_be_bytes(), json, salt].concat())
}

pub struct Preamble {
    pub header: Header,
    /// All of it, as it was stored.
    pub(super) bytes: Vec<u8>,
}

impl Preamble {
    /// Takes the binary form, and leaves `reader` at the first chunk.
    pub fn read(reader: &mut impl Read) -> Result<Self, SealError> {
        if read_array(reader)? != *MAGIC {
            return Err(SealError::NotSealed);
        }
        if read_array(reader)? != *GUARD {
            return Err(SealError::CopiedAsText);
        }
        let [version] = read_array(reader)?;
        if version != VERSION {
            return Err(SealError::Version(version));
        }
        let length = read_array(reader)?;
        let mut json = vec![0; u16::from_be_bytes(length).into()];
        fill(reader, &mut json)?;
        let salt: Salt = read_array(reader)?;

        let stored: StoredHeader = serde_json::from_slice(&json).map_err(|_| SealError::Header)?;
        let wrapped_key = BASE64_STANDARD.decode(stored.wrapped_key).map_err(|_| SealError::Header)?;
        let header = Header { key: stored.key, context: stored.context, wrapped_key };
        Ok(Self { header, bytes: lay_out(&json, &salt)? })
    }
}

fn read_array<const N: usize>(reader: &mut impl Read) -> Result<[u8; N], SealError> {
    let mut bytes = [0; N];
    fill(reader, &mut bytes)?;
    Ok(bytes)
}

/// `read_exact` would give the same error for a file that ends and for a connection that breaks.
fn fill(reader: &mut impl Read, mut bytes: &mut [u8]) -> Result<(), SealError> {
    let wanted = bytes.len() as u64;
    if io::copy(&mut reader.take(wanted), &mut bytes)? < wanted {
        return Err(SealError::Cut);
    }
    Ok(())
}
