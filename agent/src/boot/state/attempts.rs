//! How the last `apply` ended, and the changes that failed. They are kept apart from the state, which those leave alone.

use serde::{Deserialize, Serialize};

use super::{HISTORY, State};
use crate::base::paths;
use crate::boot::report::LastApply;
use crate::host::Root;

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attempts {
    pub instance_id: Option<String>,
    pub last: Option<LastApply>,
    /// The oldest first.
    pub failed: Vec<FailedAttempt>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedAttempt {
    pub number: u32,
    pub name: Option<String>,
    /// `None` if its documents could not be loaded.
    pub revision: Option<String>,
    pub at: Option<String>,
    pub error: String,
}

impl Attempts {
    /// A file that is missing or damaged counts as empty: nothing in it is worth a failure.
    pub fn read(root: &Root, instance: Option<&str>) -> Self {
        let stored =
            root.read(paths::ATTEMPTS).ok().flatten().and_then(|bytes| serde_json::from_slice::<Self>(&bytes).ok());
        let of_this_instance = stored.filter(|stored| stored.instance_id.as_deref() == instance);
        of_this_instance.unwrap_or(Self { instance_id: instance.map(Into::into), ..Self::default() })
    }

    /// The status has the last of them too, and is what must outlive a power cut.
    #[cfg(target_os = "linux")]
    pub fn save(&self, store: &crate::host::Store) -> crate::base::error::Result<()> {
        store.put(paths::ATTEMPTS, &crate::write::encoding::encode(self)?).map(drop)
    }

    /// For the next revision or failed attempt.
    pub fn next_number(&self, state: &State) -> u32 {
        self.failed.last().map_or(0, |failed| failed.number).max(state.current.number).saturating_add(1)
    }

    /// `name` is that of the configuration that it was about.
    pub fn add(&mut self, ended: LastApply, name: Option<String>, state: &State) {
        if let Some(error) = ended.error.clone() {
            let revision = ended.revision.clone();
            let at = ended.finished_at.clone();
            self.failed.push(FailedAttempt { number: self.next_number(state), name, revision, at, error });
            self.failed.drain(..self.failed.len().saturating_sub(HISTORY));
        }
        self.last = Some(ended);
    }
}
