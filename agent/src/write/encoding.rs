//! A record ↔ JSON with a format version.

use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Error, Result};

/// Of all the node's records.
pub const VERSION: u32 = 3;

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

pub fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(&Versioned { version: VERSION, record }).context(|| "cannot encode the agent's state".into())
}

/// Gives `read` the version of the record at `path`. The inner error is for a damaged one.
pub fn decode<T>(
    bytes: &[u8],
    path: &str,
    read: impl FnOnce(u32) -> serde_json::Result<T>,
) -> Result<serde_json::Result<T>> {
    #[derive(Deserialize)]
    struct Version {
        version: u32,
    }
    match serde_json::from_slice(bytes) {
        Err(damage) => Ok(Err(damage)),
        Ok(Version { version: known @ 1..=VERSION }) => Ok(read(known)),
        Ok(Version { version }) => Err(Error::failed(format!(
            "{path} has format version {version}, and this nodeboot reads up to {VERSION}; upgrade nodeboot, or remove the file"
        ))),
    }
}
