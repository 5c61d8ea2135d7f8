//! Records what a boot's scripts and hooks made of the agent's files.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;

use crate::base::error::{Context, Result};
use crate::base::paths;
use crate::config::spec::NodePath;
use crate::host::{Root, Store, is_small_and_public};
use crate::write::encoding::encode;
use crate::write::manifest::Manifest;

/// An edited file is copied, so that drift from it can be undone, unless it may hold a secret. One under /run may.
pub fn settle(root: &Root, store: &Store, manifest: &mut Manifest) -> Result<()> {
    if manifest.unsettled_since.is_none() {
        return Ok(());
    }
    for path in manifest.settle(root)?.into_iter().filter(|path| !NodePath::trusted(path.as_str()).is_volatile()) {
        let (resolved, failure) = (root.resolve_entry(&path)?, || format!("cannot keep a copy of {path}"));
        if root.inspect(&resolved)?.as_ref().is_some_and(is_small_and_public)
            && manifest.paths.get(&path).is_some_and(|record| !record.is_secret)
        {
            DirBuilder::new().mode(0o700).recursive(true).create(root.resolve(paths::KEPT)?).context(failure)?;
            store.put(&paths::edited(&path), &fs::read(resolved).context(failure)?)?;
        }
    }
    store.put_durably(paths::MANIFEST, &encode(manifest)?)
}
