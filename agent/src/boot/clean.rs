//! Leaves a disk fit to become an image.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::state::read_manifest;
use crate::base::error::{Context, Error, Result};
use crate::base::paths;
use crate::config::userdata::delivery::FOLDER as DELIVERED;
use crate::desired::disks;
use crate::desired::kube::kubeconfig;
use crate::host::{FileAttributes, Root, Staging, Store, sync};
use crate::write::undo::{Undo, put_back};

/// Where kubelet keeps the keys that it makes, with their certificates.
const KUBELET_PKI: &str = "/var/lib/kubelet/pki";

/// Removes the secrets that the agent wrote and kubelet's credentials, then all the agent's records. Gives the secrets' paths.
pub fn clean(root: &Root) -> Result<Vec<String>> {
    let store = Store::open(root)?;
    let _lock = store.lock(paths::WORK_LOCK)?;
    // The manifest does not know the files of a change that was cut short.
    put_back(root, &Undo::new(root).read()?.unwrap_or_default())?;
    let manifest = read_manifest(root)?;
    // First, so that a `clean` that is cut short does not leave a node that is taken for prepared.
    store.remove(paths::STATE)?;
    let mut removed = Vec::new();
    for (path, record) in manifest.secrets() {
        let resolved = root.resolve_entry(path)?;
        let Some(found) = root.inspect(&resolved)?.filter(|found| found.is_file()) else {
            if record.edits.look.is_some() {
                tracing::warn!("a script or hook has moved or removed the secret {path}; remove any copy by hand");
            }
            continue;
        };
        // Empty it first, or its other hard links would keep the plaintext.
        if FileAttributes::of(&found).links > 1 {
            let opened = fs::set_permissions(&resolved, PermissionsExt::from_mode(0o600));
            opened.and_then(|()| fs::File::create(resolved)).context(|| format!("cannot empty {path}"))?;
        }
        if store.remove(path)? {
            removed.push(path.to_owned());
        }
    }
    for path in kubelet_credentials(root)? {
        if store.remove(&path)? {
            removed.push(path);
        }
    }
    removed.extend(root.list(DELIVERED)?.iter().map(|name| format!("{DELIVERED}/{name}")));
    // Another instance must not format or await its disks before it has read its own configuration.
    store.remove(disks::units::LIST)?;
    Staging::sweep(root)?;
    store.remove(paths::STATE_DIRECTORY)?;
    store.remove(paths::RUN_DIRECTORY)?;
    // An image may be taken at any moment from now.
    sync::flush_everything(root);
    if manifest.is_incomplete {
        return Err(Error::failed(format!(
            "the record of what the agent wrote was damaged or removed, so secrets may be left on this disk: \
             any file that a configuration marked `encrypted` or `secret`, took from a secret store, or matched with `decrypt`. \
             Remove those by hand before making an image. Removed so far: {}",
            if removed.is_empty() { "none".into() } else { removed.join(", ") }
        )));
    }
    Ok(removed)
}

/// With these, an instance made from the disk would join as this node, whatever its own token.
fn kubelet_credentials(root: &Root) -> Result<Vec<String>> {
    let names = root.list(KUBELET_PKI)?.into_iter().filter(|name| name.starts_with("kubelet"));
    let mut paths = Vec::from_iter(names.map(|name| format!("{KUBELET_PKI}/{name}")));
    // With a bootstrap kubeconfig, kubelet writes this one itself, with its credentials.
    if root.exists(kubeconfig::BOOTSTRAP_PATH) {
        paths.push(kubeconfig::PATH.into());
    }
    Ok(paths)
}
