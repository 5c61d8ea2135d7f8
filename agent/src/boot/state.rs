//! What one run leaves for the next. These are stored formats: a later release must read them all.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::startup::Startup;
use crate::error::{Error, Result};
use crate::host::store::to_json;
use crate::host::write::Ledger;
use crate::host::{Root, Store, paths};

const VERSION: u32 = 1;

/// It exists only once the write step is complete, and belongs to one instance.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct State {
    pub instance_id: Option<String>,
    /// The digest of the documents that were given, without their includes.
    pub input: String,
    /// The same, of the user data at that time.
    pub user_data: Option<String>,
    pub config_digest: String,
    /// `None` where it would hold a secret. The configuration is then loaded on each boot.
    pub startup: Option<Startup>,
    /// What happens once for an instance, and has: `pre/NAME` and `post/NAME` for hooks, and those of `once`.
    #[serde(default)]
    pub done: BTreeSet<String>,
}

/// Entries of `State::done`.
pub(super) mod once {
    pub const UNITS: &str = "units";
    pub const LATE_UNITS: &str = "late-units";
    pub const CLOUD_INIT: &str = "cloud-init";
    /// Only until the instance leaves the pool.
    pub const WARM: &str = "warm";
}

/// What has happened since the machine last started.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Session {
    has_begun: bool,
    input: Option<String>,
    /// The files under /run are in place.
    pub has_files: bool,
    /// Files were written that a running containerd or kubelet has not read.
    pub has_new_config: bool,
    /// Hooks with `when: boot`.
    pub done: BTreeSet<String>,
    pub verdict: Option<Verdict>,
    /// The verdict is only that the node waits in a warm pool.
    pub is_warm: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Verdict {
    pub exit_status: u8,
    pub text: String,
}

impl State {
    pub fn new(instance_id: Option<String>, input: String, user_data: Option<String>) -> Self {
        Self { instance_id, input, user_data, config_digest: String::new(), startup: None, done: BTreeSet::new() }
    }

    pub fn read(root: &Root) -> Result<Option<Self>> {
        read(root, paths::STATE)
    }

    pub fn record(&mut self, done: &str, store: &Store) -> Result<()> {
        self.done.insert(done.into());
        store.put_durably(paths::STATE, &encode(self)?)
    }

    pub fn unrecord(&mut self, done: &str, store: &Store) -> Result<()> {
        self.done.remove(done);
        store.put_durably(paths::STATE, &encode(self)?)
    }
}

impl Session {
    pub fn read(root: &Root) -> Result<Self> {
        // In a folder it can outlive a power cut, and nothing in it is worth a failure.
        Ok(read(root, paths::SESSION).unwrap_or_default().unwrap_or_default())
    }

    pub fn about(input: Option<String>) -> Self {
        Self { has_begun: true, input, ..Self::default() }
    }

    pub fn is_new(&self) -> bool {
        !self.has_begun
    }

    pub fn is_about(&self, input: &Option<String>) -> bool {
        self.has_begun && self.input == *input
    }

    pub fn save(&self, store: &Store) -> Result<()> {
        store.put(paths::SESSION, &encode(self)?).map(drop)
    }
}

pub(super) fn read_ledger(root: &Root) -> Result<Ledger> {
    Ok(read(root, paths::LEDGER)?.unwrap_or_default())
}

pub(super) fn read_secret_paths(root: &Root) -> Result<BTreeSet<String>> {
    #[derive(Default, Deserialize)]
    struct Secrets {
        secrets: BTreeSet<String>,
    }
    Ok(read::<Secrets>(root, paths::LEDGER)?.unwrap_or_default().secrets)
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

pub(super) fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    to_json(&Versioned { version: VERSION, record })
}

fn read<T: DeserializeOwned>(root: &Root, path: &str) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Version {
        version: u32,
    }
    let Some(bytes) = root.read(path)? else { return Ok(None) };
    let damaged = |error| Error::failed(format!("{path} is damaged ({error}); remove it to start afresh"));
    match serde_json::from_slice::<Version>(&bytes).map_err(damaged)?.version {
        VERSION => serde_json::from_slice(&bytes).map(Some).map_err(damaged),
        other => Err(Error::failed(format!(
            "{path} has format version {other}, and this nodeboot reads {VERSION}; upgrade nodeboot, or remove the file"
        ))),
    }
}
