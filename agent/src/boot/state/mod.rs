//! What one run leaves for the next. These are stored formats: a later release must read them all.

mod documents;
mod sealed;
mod session;
mod stored;
mod v1;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use crate::write::encoding;
use crate::write::manifest::Manifest;
pub use documents::base_of;
pub use sealed::SealedStartup;
use serde::{Deserialize, Serialize};
pub use session::{Session, Verdict};
pub use stored::applied_startup;

use crate::base::document::Document;
use crate::base::error::Result;
use crate::base::paths;
use crate::config::spec::Source;
use crate::desired::disks::Filesystems;
use crate::desired::model::Startup;
use crate::host::Root;
use crate::remote::load::{Input, Seen};

/// It exists only once a write step is complete, and belongs to one instance.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub instance_id: Option<String>,
    /// Set if any file depends on it.
    pub instance_type: Option<String>,
    /// The digest of the documents that were given, without their includes.
    pub input: String,
    /// The same, of the user data at that time.
    pub user_data: Option<String>,
    pub config_digest: String,
    /// Where `apply` reads the node's configuration.
    pub base: Base,
    /// What `apply --config` put on top of it.
    pub layer: Vec<Text>,
    /// Each place that `run --config` has named. A secret in `startup` may have come from one.
    pub configs: BTreeSet<String>,
    pub startup: StoredStartup,
    /// `Startup::digests`, which can be had even where `startup` cannot be opened.
    pub digests: BTreeMap<String, String>,
    /// What happens once for an instance, and has: `pre/NAME` and `post/NAME` for hooks, and those of `once`.
    pub done: BTreeSet<String>,
    /// There is more of `done` in `paths::DONE`, if this is its first line. So a log never outlives its state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub done_log: Option<String>,
    /// Those that files have been written on. It never decides what is done to a disk.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub filesystems: Filesystems,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Base {
    #[default]
    UserData,
    Uri(String),
    /// Standard input, a data URL, or a place that the first release did not record.
    Unknown,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum StoredStartup {
    Plain(Box<Startup>),
    Sealed(SealedStartup),
    /// The first release kept none that would hold a secret, and loaded the configuration on each boot.
    #[default]
    NotKept,
}

/// A document as it was read.
#[derive(Clone, Deserialize, Serialize)]
pub struct Text {
    origin: String,
    text: String,
    base: Option<Source>,
}

/// Entries of `State::done`.
pub mod once {
    pub const UNITS: &str = "units";
    pub const LATE_UNITS: &str = "late-units";
    pub const CLOUD_INIT: &str = "cloud-init";
    /// Only until the instance leaves the pool.
    pub const WARM: &str = "warm";
    /// The `cluster` section was put off for a script's call of bootstrap.sh.
    pub const AWAITS_CALL: &str = "awaits-call";
    /// kubelet has reached its level in this cluster.
    pub const JOINED: &str = "joined";
    /// `kubelet.run` has succeeded. This outlasts a new configuration.
    pub const KUBELET_RUN: &str = "kubelet-run";
    /// One of cloud-init's scripts failed while the node's files were not there yet.
    pub const SCRIPT_FAILED: &str = "script-failed";
}

impl State {
    /// Of whichever instance wrote it.
    pub fn read(root: &Root) -> Result<Option<Self>> {
        let Some(mut state) = encoding::read(root, paths::STATE, |old: v1::State| Ok(Self::from(old)))? else {
            return Ok(None);
        };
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

    /// Takes `startup` in the place of its own, sealed by `holders` if there are any. Gives the keys of what is new in it.
    pub fn adopt(&mut self, startup: &Startup, holders: &[&Seen]) -> Result<BTreeSet<String>> {
        let (digests, new) = (startup.digests(), self.news(startup));
        self.done.retain(|key| !key.contains('/') || (digests.contains_key(key) && !new.contains(key)));
        (self.digests, self.done_log) = (digests, None);
        self.startup = match holders {
            [] => StoredStartup::Plain(startup.clone().into()),
            _ => StoredStartup::Sealed(SealedStartup::new(startup, holders)?),
        };
        Ok(new)
    }

    /// Those that have run, and that a document run by hand has displaced. `apply` brings them back, and not as new ones.
    pub fn remember_hooks(&mut self, earlier: Self) {
        for (key, digest) in earlier.digests.into_iter().filter(|(key, _)| earlier.done.contains(key)) {
            if let Entry::Vacant(entry) = self.digests.entry(key.clone()) {
                entry.insert(digest);
                self.done.insert(key);
            }
        }
    }

    /// The same documents have been given at `base`. Says whether `apply` is to read them there from now on.
    pub fn relocate(&mut self, base: &Base) -> bool {
        let Base::Uri(uri) = base else { return false };
        // With more places than one, each holds only a part of what the node is.
        let is_moved = self.base != Base::UserData && self.configs.len() <= 1 && !self.configs.contains(uri);
        if is_moved {
            (self.base, self.configs) = (base.clone(), [uri.clone()].into());
        }
        is_moved
    }

    /// The keys of `Startup::digests` that are new or changed.
    pub fn news(&self, startup: &Startup) -> BTreeSet<String> {
        // The first release may have kept nothing to compare with, and then nothing is repeated.
        let is_known = self.input.is_empty() || !matches!(self.startup, StoredStartup::NotKept);
        let is_new = |(key, digest): &(String, String)| is_known && self.digests.get(key) != Some(digest);
        startup.digests().into_iter().filter(is_new).map(|(key, _)| key).collect()
    }

    /// Whether a write step has been completed on this instance, even if its state has been removed since.
    pub fn was_ever_written(root: &Root, instance: Option<&str>) -> bool {
        let is_left_by_first_release = root.exists(paths::LEDGER) && !root.exists(paths::STATE);
        is_left_by_first_release || root.exists(&paths::written_marker(instance))
    }
}

impl From<v1::State> for State {
    fn from(old: v1::State) -> Self {
        let startup = old.startup.map(Startup::from);
        Self {
            // After `run --config` it had forgotten the user data's hooks, which `apply` would then run again.
            base: if old.user_data.as_ref() == Some(&old.input) { Base::UserData } else { Base::Unknown },
            instance_id: old.instance_id,
            input: old.input,
            user_data: old.user_data,
            config_digest: old.config_digest,
            digests: startup.as_ref().map(Startup::digests).unwrap_or_default(),
            startup: startup.map_or(StoredStartup::NotKept, |startup| StoredStartup::Plain(startup.into())),
            done: old.done,
            ..Self::default()
        }
    }
}

impl From<&Input> for Text {
    fn from(Input { document, base, .. }: &Input) -> Self {
        // As it is shown: without a login or a signature.
        let base = base.as_ref().map(|base| Source::new(base.to_string().trim_end_matches("?…")));
        Self { origin: document.origin.to_string(), text: document.text.clone(), base }
    }
}

impl From<&Text> for Input {
    fn from(Text { origin, text, base }: &Text) -> Self {
        Self::new(Document::new(origin.as_str(), text), base.clone())
    }
}

impl Manifest {
    /// One that is damaged or missing costs only what it knew, and that is remembered.
    pub fn read(root: &Root) -> Result<Self> {
        let read = |path: &str| {
            let Some(bytes) = root.read(path)? else { return Ok(None) };
            let lost = |damage| match path {
                // It was not durable yet, so none of its files had been put in place.
                paths::NEXT_MANIFEST => Self::default(),
                _ => Self::lost(&format!("{path} is damaged ({damage})")),
            };
            Result::<_>::Ok(Some(
                encoding::decode(&bytes, path, |old: v1::Ledger| Ok(old.into_manifest(root)))?.unwrap_or_else(lost),
            ))
        };
        let unfinished = read(paths::NEXT_MANIFEST)?;
        let has_marker = || {
            root.list(paths::STATE_DIRECTORY)
                .is_ok_and(|names| names.iter().any(|name| name.starts_with(paths::WRITTEN)))
        };
        let manifest = match read(paths::MANIFEST)?.map_or_else(|| read(paths::LEDGER), |found| Ok(Some(found)))? {
            None if unfinished.is_none() && (root.exists(paths::STATE) || has_marker()) => {
                Self::lost(&format!("{} is missing", paths::MANIFEST))
            }
            found => found.unwrap_or_default(),
        };
        Ok(manifest.finish_reading(root, unfinished))
    }

    fn lost(why: &str) -> Self {
        tracing::warn!("{why}, so `apply --prune` and `clean` no longer know what was written before now");
        Self { is_incomplete: true, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_is_kept_without_the_credentials_in_its_url() {
        let base = Source::new("https://me:hush@mirror.example/fix.yaml?signature=hush");
        let kept = Text::from(&Input::new(Document::new("fix.yaml", ""), Some(base)));
        assert_eq!(kept.base.unwrap().expose(), "https://mirror.example/fix.yaml");
    }
}
