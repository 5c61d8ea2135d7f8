//! What is on the root now.

use std::collections::BTreeSet;
use std::fs::Metadata;

use crate::error::Result;
use crate::host::{Root, paths};
use crate::spec::{Mode, Owner};

/// The files that an earlier run wrote secrets into.
pub fn secret_paths(root: &Root) -> BTreeSet<String> {
    // Whoever cannot read the ledger cannot read the secrets.
    let ledger = root.read(paths::LEDGER).ok().flatten().unwrap_or_default();
    let ledger: serde_json::Value = serde_json::from_slice(&ledger).unwrap_or_default();
    ledger.get("secrets").and_then(|paths| serde_json::from_value(paths.clone()).ok()).unwrap_or_default()
}

/// Whether `owner` would give the file to someone else.
pub fn changes_owner(root: &Root, found: &Metadata, owner: &Owner) -> Result<bool> {
    let Some((_, user, group)) = attributes(found) else { return Ok(false) };
    for (name, now, table) in [(&owner.user, user, "/etc/passwd"), (&owner.group, group, "/etc/group")] {
        let Some(name) = name else { continue };
        let obvious = name.parse().ok().or((name == "root").then_some(0));
        if obvious.or(root.account_id(table, name)?) != Some(now) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub fn mode(found: &Metadata) -> Option<Mode> {
    attributes(found).map(|(mode, ..)| Mode(mode & 0o7777))
}

#[cfg(unix)]
fn attributes(found: &Metadata) -> Option<(u32, u32, u32)> {
    use std::os::unix::fs::MetadataExt;
    Some((found.mode(), found.uid(), found.gid()))
}

#[cfg(not(unix))]
fn attributes(_: &Metadata) -> Option<(u32, u32, u32)> {
    None
}
