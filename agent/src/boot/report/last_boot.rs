//! Reads this node's status.json.

use std::time::{Duration, Instant};

use super::status::{Outcome, Status};
use crate::base::error::{Context, Error, Result};
use crate::base::paths;
use crate::config::spec::Timeout;
use crate::host::{self, Root};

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
        // The lock is tested before and after the read, so that a run which ends or begins meanwhile is not
        // taken for one that was killed.
        let was_alive = root.is_locked(paths::ALIVE_LOCK);
        let Some(mut last) = Self::as_written(root)? else { return Ok(None) };
        if was_alive || root.is_locked(paths::ALIVE_LOCK) {
            return Ok(Some(last));
        }
        let killed = "interrupted: the agent was killed, or the machine lost power";
        let has_given_up = last.status.error.as_mut().is_some_and(|failure| std::mem::take(&mut failure.retrying));
        let boot_is_broken_off = last.status.break_off(killed, None);
        let apply_is_broken_off = last.status.break_off_apply(killed);
        if apply_is_broken_off || boot_is_broken_off || has_given_up {
            last.json = format!("{:#}\n", serde_json::json!(last.status)).into();
        }
        Ok(Some(last))
    }

    pub fn as_written(root: &Root) -> Result<Option<Self>> {
        let read = |path| root.read(path).context(|| "the status is for root to read".into());
        let json = match read(paths::SPARE_STATUS)? {
            Some(spare) => Some(spare),
            None => read(paths::STATUS)?,
        };
        let Some(json) = json else { return Ok(None) };
        let status = serde_json::from_slice(&json)
            .context(|| format!("{} is damaged; the journal has the same story", paths::STATUS))?;
        Ok(Some(Self { status, json }))
    }
}
