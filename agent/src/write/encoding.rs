//! A record ↔ JSON with a format version.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Error, Result};
use crate::host::Root;

const VERSION: u32 = 2;

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

pub fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(&Versioned { version: VERSION, record }).context(|| "cannot encode the agent's state".into())
}

/// `migrate` takes the record as version 1 had it.
pub fn read<T: DeserializeOwned, Old: DeserializeOwned>(
    root: &Root,
    path: &str,
    migrate: impl FnOnce(Old) -> Result<T>,
) -> Result<Option<T>> {
    let damaged = |error| Error::failed(format!("{path} is damaged ({error}); remove it to start afresh"));
    root.read(path)?.map(|bytes| decode(&bytes, path, migrate)?.map_err(damaged)).transpose()
}

/// The inner error is for a damaged record.
pub fn decode<T: DeserializeOwned, Old: DeserializeOwned>(
    bytes: &[u8],
    path: &str,
    migrate: impl FnOnce(Old) -> Result<T>,
) -> Result<serde_json::Result<T>> {
    #[derive(Deserialize)]
    struct Version {
        version: u32,
    }
    match serde_json::from_slice(bytes).map(|Version { version }| version) {
        Err(damage) => Ok(Err(damage)),
        Ok(VERSION) => Ok(serde_json::from_slice(bytes)),
        Ok(1) => serde_json::from_slice(bytes).map_or_else(|damage| Ok(Err(damage)), |old| migrate(old).map(Ok)),
        Ok(other) => Err(Error::failed(format!(
            "{path} has format version {other}, and this nodeboot reads up to {VERSION}; upgrade nodeboot, or remove the file"
        ))),
    }
}
