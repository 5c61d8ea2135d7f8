//! Reads the records, of whichever version they are.

use super::session::Session;
use super::{State, migrate};
use crate::base::error::{Error, Result};
use crate::base::paths;
use crate::host::Root;
use crate::write::encoding::{VERSION, decode};
use crate::write::manifest::Manifest;

impl State {
    /// Of whichever instance wrote it.
    pub fn read(root: &Root) -> Result<Option<Self>> {
        let Some(bytes) = root.read(paths::STATE)? else { return Ok(None) };
        let read = |version| match version {
            VERSION => serde_json::from_slice::<Self>(&bytes),
            earlier => migrate::state(earlier, &bytes, root),
        };
        let damaged = |error| Error::failed(format!("{} is damaged ({error}); replace the node", paths::STATE));
        let mut state = decode(&bytes, paths::STATE, read)?.map_err(damaged)?;
        if let Some(mark) = state.done_log.take() {
            let log = root.text(paths::DONE)?;
            // A power cut may have left the last line unfinished.
            let mut lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            if lines.next() == Some(&mark) {
                state.done.extend(lines.map(Into::into));
            }
        }
        Ok(Some(state))
    }

    /// `None` also if the state is that of another instance, from which this disk was made.
    pub fn of_instance(root: &Root, instance: Option<&str>) -> Result<Option<Self>> {
        Ok(Self::read(root)?.filter(|state| state.instance_id.as_deref() == instance))
    }

    /// Whether a write step has been completed on this instance, even if its state has been removed since.
    pub fn was_ever_written(root: &Root, instance: Option<&str>) -> bool {
        root.exists(&paths::written_marker(instance)) || migrate::has_lost_its_state(root)
    }
}

impl Session {
    /// In a folder it can outlive a power cut, and nothing in it is worth a failure.
    pub fn read(root: &Root) -> Self {
        let bytes = root.read(paths::SESSION).ok().flatten().unwrap_or_default();
        let read = |version| match version {
            VERSION => serde_json::from_slice(&bytes),
            _ => migrate::session(&bytes),
        };
        decode(&bytes, paths::SESSION, read).ok().and_then(Result::ok).unwrap_or_default()
    }
}

/// A manifest that is damaged or missing is no error: the result is then empty, and marked as incomplete.
pub fn read_manifest(root: &Root) -> Result<Manifest> {
    let found = match root.read(paths::MANIFEST)? {
        None => migrate::manifest(None, root)?,
        Some(bytes) => match decode(&bytes, paths::MANIFEST, |version| Ok((version, serde_json::from_slice(&bytes)?)))?
        {
            Ok((VERSION, manifest)) => Some(manifest),
            Ok((_, earlier)) => migrate::manifest(Some(earlier), root)?,
            Err(damage) => Some(lost(&format!("{} is damaged ({damage})", paths::MANIFEST))),
        },
    };
    let is_marker = |name: &String| name.starts_with(paths::WRITTEN);
    let has_marker = || root.list(paths::STATE_DIRECTORY).is_ok_and(|names| names.iter().any(is_marker));
    Ok(match found {
        None if root.exists(paths::STATE) || has_marker() => lost(&format!("{} is missing", paths::MANIFEST)),
        found => found.unwrap_or_default(),
    })
}

fn lost(why: &str) -> Manifest {
    tracing::warn!("{why}, so `apply --prune` and `clean` no longer know what was written before now");
    Manifest { is_incomplete: true, ..Manifest::default() }
}
