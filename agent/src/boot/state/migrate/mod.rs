//! Turns the records of earlier releases into today's, as they are read. Nothing else knows of earlier versions.
//!
//! Version 1 becomes version 2, and that version 3. The disk has the result once the next record is written.

mod sealed;
mod v1;
mod v2;

pub use sealed::SealedStartup;

use super::State;
use super::session::Session;
use crate::base::error::Result;
use crate::base::paths;
use crate::host::Root;
use crate::write::manifest::Manifest;

/// Files that only earlier versions have.
pub const OBSOLETE: [&str; 2] = [v1::LEDGER, v2::NEXT_MANIFEST];

pub fn state(version: u32, bytes: &[u8], root: &Root) -> serde_json::Result<State> {
    let second = match version {
        1 => serde_json::from_slice::<v1::State>(bytes)?.into(),
        _ => serde_json::from_slice::<v2::State>(bytes)?,
    };
    Ok(second.migrate(root))
}

/// Versions 1 and 2 have the same.
pub fn session(bytes: &[u8]) -> serde_json::Result<Session> {
    serde_json::from_slice::<v2::Session>(bytes).map(Into::into)
}

/// `second` is what `paths::MANIFEST` has, which version 1 did not write. `None` if there is no record at all.
pub fn manifest(second: Option<Manifest>, root: &Root) -> Result<Option<Manifest>> {
    let finished = match second {
        Some(second) => Some(second),
        None => v1::manifest(root)?,
    };
    v2::manifest(finished, root)
}

/// Version 1 left no marker of its write step.
pub fn has_lost_its_state(root: &Root) -> bool {
    root.exists(v1::LEDGER) && !root.exists(paths::STATE)
}
