//! The state and the session as a run has them, and the one way to note that something is done.

use std::collections::HashSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::time::UNIX_EPOCH;

use super::session::Session;
use super::{State, migrate, read_manifest};
use crate::base::error::{Context, Result};
use crate::base::paths;
use crate::config::spec::NodePath;
use crate::desired::model::Volatile;
use crate::host::{Root, Store, is_small_and_public};
use crate::write::edits::Snapshot;
use crate::write::encoding::encode;
use crate::write::manifest::{Manifest, PriorState};

/// File times come from a clock that may be this far behind.
const TICK_MS: i64 = 10;
/// With up to this many hooks and units, the whole state is saved after each. With more, that would be quadratic.
const MOST_WITHOUT_LOG: usize = 50;

pub struct Records {
    root: Root,
    store: Store,
    pub state: State,
    pub session: Session,
    /// They are those of a change that may still be taken back, so the disk's are left as they are.
    pub is_tentative: bool,
    edits: PendingEdits,
}

/// Whether scripts or hooks have had their turn, and their edits are not in the manifest yet.
enum PendingEdits {
    None,
    /// As `Manifest::unsettled_since`, which another process may have taken since.
    SinceWriting(i64),
    Since(Snapshot),
}

impl Records {
    pub fn new(root: &Root, store: &Store) -> Self {
        let state = State::default();
        let session = Session::default();
        Self {
            root: root.clone(),
            store: store.clone(),
            state,
            session,
            is_tentative: false,
            edits: PendingEdits::None,
        }
    }

    pub fn is_done(&self, key: &str) -> bool {
        self.state.done.contains(key) || self.session.has(key)
    }

    /// Notes that `key` is done for this instance.
    pub fn record(&mut self, key: &str) -> Result<()> {
        if !self.state.done.insert(key.into()) {
            return Ok(());
        }
        if self.state.done_log.is_some() {
            return self.store.append_durably(paths::DONE, &format!("{key}\n"));
        }
        // First, since beginning a log ends the one before.
        self.save_state()?;
        if self.state.applied.digests.as_ref().is_some_and(|digests| digests.len() > MOST_WITHOUT_LOG)
            && !self.is_tentative
        {
            let mark = format!("{}.{}", std::process::id(), UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
            self.store.put_durably(paths::DONE, format!("{mark}\n").as_bytes())?;
            let marked = State { done_log: Some(mark), ..self.state.clone() };
            self.store.put_durably(paths::STATE, &encode(&marked)?)?;
            self.state = marked;
        }
        Ok(())
    }

    /// For what must not be repeated even if the change is taken back, such as joining the cluster.
    pub fn record_for_good(&mut self, key: &str) -> Result<()> {
        if self.is_tentative
            && let Some(mut stored) = State::read(&self.root)?
            && stored.done.insert(key.into())
        {
            self.store.put_durably(paths::STATE, &encode(&stored)?)?;
        }
        self.record(key)
    }

    /// Notes that `key` is done until the machine next starts.
    pub fn record_for_this_boot(&mut self, key: &str) -> Result<()> {
        self.session.mark(key);
        self.save_session()
    }

    pub fn save_state(&mut self) -> Result<()> {
        self.state.done_log = None;
        if self.is_tentative { Ok(()) } else { self.store.put_durably(paths::STATE, &encode(&self.state)?) }
    }

    pub fn save_session(&self) -> Result<()> {
        if self.is_tentative { Ok(()) } else { self.store.put(paths::SESSION, &encode(&self.session)?).map(drop) }
    }

    /// Reads the state and the session from the disk again, once a change has been taken back.
    pub fn revert(&mut self, instance: Option<&str>) {
        if std::mem::take(&mut self.is_tentative) {
            self.state = State::of_instance(&self.root, instance).ok().flatten().unwrap_or_default();
            self.session = Session::read(&self.root);
        }
        self.edits = PendingEdits::None;
    }

    /// What changes in the files that are about to be written, from now to the end of the boot, is an edit.
    pub fn expect_edits_to(&mut self, manifest: &mut Manifest) {
        let now = i64::try_from(UNIX_EPOCH.elapsed().unwrap_or_default().as_millis()).unwrap_or(i64::MAX);
        self.edits = PendingEdits::SinceWriting(*manifest.unsettled_since.get_or_insert(now - TICK_MS));
    }

    /// Called before each command: what changes in the agent's files from now on is an edit.
    pub fn expect_edits(&mut self) -> Result<()> {
        if !self.expects_edits() {
            self.edits = PendingEdits::Since(Snapshot::take(&self.root, &read_manifest(&self.root)?));
        }
        Ok(())
    }

    pub fn expects_edits(&self) -> bool {
        !matches!(self.edits, PendingEdits::None)
    }

    /// An edited file is copied, so that drift from it can be undone, unless it may hold a secret. One under /run may.
    pub fn record_edits(&mut self, manifest: &mut Manifest) -> Result<()> {
        let mut before = None;
        match std::mem::replace(&mut self.edits, PendingEdits::None) {
            PendingEdits::None => {}
            PendingEdits::SinceWriting(since) => manifest.unsettled_since = manifest.unsettled_since.or(Some(since)),
            PendingEdits::Since(snapshot) => before = Some(snapshot),
        }
        if manifest.unsettled_since.is_none() && before.is_none() {
            return Ok(());
        }
        let root = &self.root;
        for path in manifest.record_edits(root, before.as_ref())? {
            let resolved = root.resolve_entry(&path)?;
            let failure = || format!("cannot keep a copy of {path}");
            if !NodePath::trusted(path.as_str()).is_volatile()
                && root.inspect(&resolved)?.as_ref().is_some_and(is_small_and_public)
                && manifest.paths.get(&path).is_some_and(|record| !record.is_secret)
            {
                DirBuilder::new().mode(0o700).recursive(true).create(root.resolve(paths::KEPT)?).context(failure)?;
                self.store.put(&paths::edited(&path), &fs::read(resolved).context(failure)?)?;
            }
        }
        self.store.put_durably(paths::MANIFEST, &encode(manifest)?)
    }

    /// Removes the copies that neither the state nor `manifest` needs, and with them any secret that was replaced.
    pub fn collect_garbage(&self, manifest: &Manifest) -> Result<()> {
        let volatile = self.state.applied.startup.iter().flat_map(|startup| &startup.volatile);
        let mut needed: HashSet<_> = volatile.filter_map(Volatile::copy).map(Volatile::copy_path).collect();
        for (path, record) in &manifest.paths {
            if record.before == PriorState::Kept {
                needed.insert(record.original(path));
            }
            if record.edits.look.is_some() && !record.is_secret {
                needed.insert(paths::edited(path));
            }
        }
        let earlier = self.state.earlier.iter().flat_map(|revision| revision.kept_names(false));
        needed.extend(self.state.current.kept_names(true).chain(earlier).map(paths::document));
        for folder in [paths::COPIES, paths::KEPT, paths::DOCUMENTS] {
            for path in self.root.list(folder)?.iter().map(|name| format!("{folder}/{name}")) {
                if !needed.contains(&path) {
                    self.store.remove(&path)?;
                }
            }
        }
        migrate::OBSOLETE.iter().try_for_each(|path| self.store.remove(path).map(drop))
    }
}
