//! Makes the changes: all of them, durably, or none.
//!
//! 1. Accounts change, since files may belong to them.
//! 2. Every file is made whole in staging, and flushed together with the manifest of what is about to happen.
//! 3. All is renamed into place.
//! 4. `Placed::finish` records the state. Until then, dropping it puts everything back.

mod accounts;
mod edits;
mod place;
mod stage;
mod undo;

use std::collections::HashSet;
use std::path::PathBuf;

pub use edits::settle;

use self::stage::Staged;
use self::undo::{Reversal, Undo};
use crate::base::error::{Context, Result};
use crate::base::paths;
use crate::base::warn::OrWarn;
use crate::desired::model::{Startup, Volatile};
use crate::host::{Root, Staging, Store, sync};
use crate::write::changes::{Action, Changes};
use crate::write::encoding::encode;
use crate::write::manifest::{Before, Manifest};

/// The files are in place, and the node's state does not say so yet.
pub struct Placed<'a> {
    root: &'a Root,
    staging: &'a Staging,
    undo: Undo,
    /// Each staged record, and its path.
    records: Vec<(PathBuf, String)>,
    manifest: Manifest,
}

/// `when_staged` is called once only the renames are left.
pub fn place<'a>(
    mut changes: Changes<'a>,
    state: &[u8],
    instance: Option<&str>,
    staging: &'a Staging,
    store: &Store,
    when_staged: impl FnOnce() -> Result<()>,
) -> Result<Placed<'a>> {
    let root = changes.root;
    changes.refuse_conflicts()?;
    if changes.earlier.is_unfinished {
        store.put_durably(paths::MANIFEST, &encode(changes.earlier)?)?;
    }
    let mut undo = Undo::new(root);
    if changes.accounts.iter().any(|change| change.action != Action::Keep) {
        accounts::change(root, &changes.accounts, staging, &mut undo)?;
        changes = changes.again()?;
    }
    let Changes { paths: changes, mut manifest, earlier, .. } = changes;
    let mut staged = Staged::new(root, staging, changes)?;
    staged.describe(&mut manifest)?;
    let mut records = vec![(staged.add_record(state)?, paths::STATE.to_owned())];
    let marker = paths::written_marker(instance);
    if !root.exists(&marker) {
        records.push((staged.add_record(&[])?, marker));
    }
    let next = store.put(paths::NEXT_MANIFEST, &encode(&manifest)?)?;
    if !earlier.is_unfinished {
        undo.push(Reversal::Remove(next.clone()));
    }
    let flushed = staged.flush(&[&next, &root.resolve(paths::STATE_DIRECTORY)?])?;

    when_staged()?;
    place::all(&flushed, earlier.is_unfinished, &mut undo)?;
    Ok(Placed { root, staging, undo, records, manifest })
}

/// Puts back what lived under /run. The records stay as they are.
pub fn restore(changes: Changes, staging: &Staging) -> Result<()> {
    let mut undo = Undo::new(changes.root);
    place::all(&Staged::new(changes.root, staging, changes.paths)?.flush(&[])?, false, &mut undo)?;
    undo.forget();
    Ok(())
}

impl Placed<'_> {
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// `startup` is that of the state.
    pub fn finish(mut self, store: &Store, startup: &Startup) -> Result<()> {
        for (staged, path) in &self.records {
            let (target, aside) = (self.root.resolve_entry(path)?, self.staging.new_name(self.staging.main_area()));
            self.undo.replace(staged, &target, aside).context(|| format!("cannot write {path}"))?;
        }
        let (next, manifest) =
            (self.root.resolve_entry(paths::NEXT_MANIFEST)?, self.root.resolve_entry(paths::MANIFEST)?);
        std::fs::rename(next, manifest).context(|| format!("cannot write {}", paths::MANIFEST))?;
        self.undo.forget();
        sync::one(&self.root.resolve(paths::STATE_DIRECTORY)?)?;
        self.collect_garbage(store, startup).or_warn();
        Ok(())
    }

    fn collect_garbage(&self, store: &Store, startup: &Startup) -> Result<()> {
        let mut needed: HashSet<_> =
            startup.volatile.iter().filter_map(Volatile::copy).map(Volatile::copy_path).collect();
        for (path, record) in &self.manifest.paths {
            needed.extend((record.before == Before::Kept).then(|| paths::original(path)));
            needed.extend((record.edits.look.is_some() && !record.is_secret).then(|| paths::edited(path)));
        }
        for folder in [paths::COPIES, paths::KEPT] {
            for path in self
                .root
                .list(folder)?
                .iter()
                .map(|name| format!("{folder}/{name}"))
                .filter(|path| !needed.contains(path))
            {
                store.remove(&path)?;
            }
        }
        store.remove(paths::LEDGER).map(drop)
    }
}
