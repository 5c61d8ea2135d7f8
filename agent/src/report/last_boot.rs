//! Reads this node's status.json.

use std::time::{Duration, Instant};

use super::status::{Outcome, Status};
use crate::error::{Context, Error, Result};
use crate::host::{self, Root};
use crate::paths;
use crate::spec::Timeout;

pub struct LastBoot {
    pub status: Status,
    /// As it was written, with any keys that a later release added.
    pub json: Vec<u8>,
}

impl LastBoot {
    pub fn read(root: &Root) -> Result<Self> {
        Self::find(root)?.ok_or_else(|| {
            Error::failed(format!(
                "nodeboot has not run here: there is no {}; see `systemctl status nodeboot`",
                paths::STATUS
            ))
        })
    }

    /// For the end of the boot that is under way, or is yet to begin.
    pub fn wait(root: &Root, timeout: Timeout) -> Result<Self> {
        let deadline = Instant::now() + timeout.0;
        let is_this_boot = |status: &Status| !root.is_live() || status.boot_id == host::boot_id();
        while Instant::now() < deadline {
            match Self::find(root)? {
                Some(last) if last.status.state != Outcome::Running && is_this_boot(&last.status) => return Ok(last),
                _ => std::thread::sleep(Duration::from_millis(25)),
            }
        }
        Err(Error::failed(format!("the boot has not ended within {timeout}; `nodeboot status` shows where it is")))
    }

    fn find(root: &Root) -> Result<Option<Self>> {
        let Some(json) = root.read(paths::STATUS).context(|| "the status is for root to read".into())? else {
            return Ok(None);
        };
        let status = serde_json::from_slice(&json)
            .context(|| format!("{} is damaged; the journal has the same story", paths::STATUS))?;
        Ok(Some(Self { status, json }))
    }
}
