//! Leaves a disk fit to become an image.

use super::state::read_secret_paths;
use crate::error::Result;
use crate::host::{Root, Staging, Store, paths};

/// Removes the secrets that the agent wrote, then all its records. Gives the secrets' paths.
pub fn forget(root: &Root) -> Result<Vec<String>> {
    let store = Store::open(root)?;
    let _lock = store.lock(paths::WORK_LOCK)?;
    // First, so that a `clean` that is cut short does not leave a node that is taken for prepared.
    store.remove(paths::STATE)?;
    let mut removed = Vec::new();
    for path in read_secret_paths(root)? {
        if root.inspect(&root.resolve_entry(&path)?)?.is_some_and(|found| found.is_file()) && store.remove(&path)? {
            removed.push(path);
        }
    }
    Staging::sweep(root)?;
    store.remove(paths::STATE_DIRECTORY)?;
    store.remove(paths::RUN_DIRECTORY)?;
    // An image may be taken at any moment from now.
    crate::host::flush_everything(root);
    Ok(removed)
}
