//! The state and the session as a run has them, and the one way to note that something is done.

use std::time::UNIX_EPOCH;

use crate::base::error::Result;
use crate::base::paths;
use crate::boot::state::{Session, State};
use crate::host::Store;
use crate::write::encoding::encode;

/// File times come from a clock that may be this far behind.
const TICK_MS: i64 = 10;
/// With up to this many hooks and units, the whole state is saved after each. With more, that would be quadratic.
const FEW: usize = 50;

pub struct Records {
    store: Store,
    pub state: State,
    pub session: Session,
    /// The files may still go back, so the state on the disk is left as it is.
    pub is_tentative: bool,
    /// Scripts or hooks have had their turn since then, and their edits are not in the manifest.
    pub unsettled_since: Option<i64>,
}

impl Records {
    pub fn new(store: &Store) -> Self {
        Self {
            store: store.clone(),
            state: State::default(),
            session: Session::default(),
            is_tentative: false,
            unsettled_since: None,
        }
    }

    pub fn is_done(&self, key: &str) -> bool {
        self.state.done.contains(key) || self.session.done.contains(key)
    }

    /// For the instance.
    pub fn record(&mut self, key: &str) -> Result<()> {
        if !self.state.done.insert(key.into()) {
            return Ok(());
        }
        if self.state.done_log.is_some() {
            return self.store.append_durably(paths::DONE, &format!("{key}\n"));
        }
        // First, since beginning a log ends the one before.
        self.save_state()?;
        if self.state.digests.len() > FEW && !self.is_tentative {
            let mark = format!("{}.{}", std::process::id(), UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
            self.store.put_durably(paths::DONE, format!("{mark}\n").as_bytes())?;
            let marked = State { done_log: Some(mark), ..self.state.clone() };
            self.store.put_durably(paths::STATE, &encode(&marked)?)?;
            self.state = marked;
        }
        Ok(())
    }

    pub fn save_state(&mut self) -> Result<()> {
        self.state.done_log = None;
        if self.is_tentative { Ok(()) } else { self.store.put_durably(paths::STATE, &encode(&self.state)?) }
    }

    pub fn save_session(&self) -> Result<()> {
        self.store.put(paths::SESSION, &encode(&self.session)?).map(drop)
    }

    /// What changes in the agent's files from now to the end of the boot is an edit, and not drift.
    pub fn expect_edits(&mut self) -> i64 {
        let now = i64::try_from(UNIX_EPOCH.elapsed().unwrap_or_default().as_millis()).unwrap_or(i64::MAX);
        *self.unsettled_since.get_or_insert(now - TICK_MS)
    }
}
