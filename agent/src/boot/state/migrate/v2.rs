//! The records of version 2, which had no revisions: only the place of the documents, and a layer's text.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::sealed::SealedStartup;
use crate::base::document::Document;
use crate::base::error::Result;
use crate::boot::state::revision::{DocumentText, Keeping, Revision, StoredDocument};
use crate::boot::state::session::{self, Phase, Subject, Verdict, this_boot};
use crate::config::spec::{Designation, Source};
use crate::desired::disks::Filesystems;
use crate::desired::given::{DocumentLocation, Part, Role};
use crate::desired::kube::{KUBELET_UNIT, RUNTIME_UNIT};
use crate::desired::model::{Author, Startup};
use crate::desired::resolve::authorities::TrustStore;
use crate::host::Root;
use crate::remote::load::Input;
use crate::write::manifest::{Look, Manifest, Record};

/// The manifest of a write step, from before its first rename to its end.
pub const NEXT_MANIFEST: &str = "/var/lib/nodeboot/manifest.next.json";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub instance_id: Option<String>,
    pub instance_type: Option<String>,
    pub input: String,
    pub user_data: Option<String>,
    pub config_digest: String,
    pub base: DocumentLocation,
    pub layer: Vec<LayerText>,
    pub startup: StoredStartup,
    pub digests: BTreeMap<String, String>,
    pub done: BTreeSet<String>,
    pub done_log: Option<String>,
    pub filesystems: Filesystems,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StoredStartup {
    Plain(Box<Startup>),
    Sealed(SealedStartup),
    /// Version 1 kept none that would hold a secret.
    #[default]
    NotKept,
}

#[derive(Deserialize)]
pub struct LayerText {
    origin: String,
    text: String,
    base: Option<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Session {
    has_begun: bool,
    input: Option<String>,
    has_files: bool,
    has_new_config: bool,
    stale_units: BTreeSet<String>,
    done: BTreeSet<String>,
    verdict: Option<Verdict>,
    awaits_reboot: bool,
    is_warm: bool,
    has_early_scripts: bool,
}

impl State {
    pub fn migrate(self, root: &Root) -> crate::boot::state::State {
        let (startup, sealed, digests) = match self.startup {
            StoredStartup::Plain(startup) => (Some(*startup), None, Some(self.digests)),
            StoredStartup::Sealed(sealed) => (None, Some(sealed), Some(self.digests)),
            StoredStartup::NotKept => (None, None, None),
        };
        let current = Revision {
            number: 1,
            revision: Designation::of_hash(&self.config_digest).to_string(),
            digest: self.config_digest,
            unlisted_base: Some(self.base.clone()),
            documents: self.layer.into_iter().map(LayerText::migrate).collect(),
            ..Revision::default()
        };
        // Without its documents there is nothing to make the files from again.
        let is_mixed = root.exists(NEXT_MANIFEST) && self.base != DocumentLocation::Unknown;
        crate::boot::state::State {
            instance_id: self.instance_id,
            base: self.base,
            input: self.input,
            user_data: self.user_data,
            current,
            earlier: Vec::new(),
            applied: crate::boot::state::Applied {
                deferred: Default::default(),
                startup,
                sealed,
                digests,
                instance_type: self.instance_type,
                is_pruned: false,
                is_mixed,
            },
            done: self.done,
            done_log: self.done_log,
            filesystems: self.filesystems,
        }
    }
}

impl LayerText {
    fn migrate(self) -> StoredDocument {
        let input = Input::new(Document::new(self.origin, &self.text), self.base);
        let part = Part { input, role: Role::Layer, location: DocumentLocation::Unknown };
        StoredDocument { text: DocumentText::Inline(self.text), ..StoredDocument::new(&part, Keeping::InHistory) }
    }
}

impl From<Session> for session::Session {
    fn from(old: Session) -> Self {
        let phase = match old.verdict {
            _ if old.is_warm => Phase::Warm,
            Some(verdict) => Phase::Ended(verdict),
            None if old.has_begun => Phase::Working,
            None => Phase::NotBegun,
        };
        let subject = if old.has_begun { Subject::Read(old.input) } else { Subject::Unread };
        let mut new = Self { phase, subject, stale_units: old.stale_units, done: old.done };
        let marks = [
            (this_boot::FILES, old.has_files),
            (this_boot::REBOOT_DUE, old.awaits_reboot),
            (this_boot::EARLY_SCRIPTS, old.has_early_scripts),
        ];
        for (key, is_set) in marks {
            if is_set {
                new.mark(key);
            }
        }
        if old.has_new_config && !matches!(&new.phase, Phase::Ended(verdict) if verdict.exit_status == 0) {
            new.stale_units.extend([KUBELET_UNIT, RUNTIME_UNIT].map(String::from));
        }
        new
    }
}

/// With what a write step that was cut short had put in place, and the files in the store of authorities.
pub fn manifest(finished: Option<Manifest>, root: &Root) -> Result<Option<Manifest>> {
    // A damaged one was not durable yet, so none of its files had been put in place.
    let unfinished =
        root.read(NEXT_MANIFEST)?.map(|bytes| serde_json::from_slice::<Manifest>(&bytes).unwrap_or_default());
    if finished.is_none() && unfinished.is_none() {
        return Ok(None);
    }
    let mut manifest = finished.unwrap_or_default();
    let unfinished = unfinished.unwrap_or_default();
    manifest.is_incomplete |= unfinished.is_incomplete;
    for (path, mut record) in unfinished.paths {
        let look = Look::at(root, &path).ok().filter(|look| *look != Look::absent());
        if look.is_some_and(|look| record.is_intact(&look)) {
            // Where nothing tells the two apart, either may be what is there.
            if let (Some(earlier), None) = (manifest.paths.remove(&path), &record.wanted) {
                record.is_secret |= earlier.is_secret;
                record.additions.extend(earlier.additions);
            }
            manifest.paths.insert(path, record);
        }
    }
    if let Some(store) = TrustStore::of(root) {
        for name in root.list(store.folder)?.into_iter().filter(|name| store.is_own(name)) {
            let record = Record { author: Author::Agent, ..Record::default() };
            manifest.paths.entry(format!("{}/{name}", store.folder)).or_insert(record);
        }
    }
    Ok(Some(manifest))
}
