//! Makes the changes durably, and so that `undo` can take them all back.
//!
//! 1. Accounts change, since files may belong to them.
//! 2. Every file, link and folder is made whole in staging, and flushed together with the log of what is to come.
//! 3. All is renamed into place. What it replaces waits in staging until the change has ended.

mod accounts;
mod place;
mod stage;

pub use stage::Staged;

use crate::base::error::Result;
use crate::host::Staging;
use crate::write::changes::{Action, Changes};
use crate::write::manifest::Manifest;
use crate::write::undo::Undo;

/// Changes the accounts, and stages the rest. Gives the manifest as it is once that is in place.
pub fn stage<'a>(mut changes: Changes<'a>, staging: &'a Staging, undo: &mut Undo) -> Result<(Staged<'a>, Manifest)> {
    changes.refuse_conflicts()?;
    if changes.accounts.iter().any(|change| change.action != Action::Keep) {
        accounts::change(changes.root, &changes.accounts, staging, undo)?;
        changes = changes.again()?;
    }
    let Changes { root, paths, mut manifest, .. } = changes;
    let staged = Staged::new(root, staging, paths)?;
    staged.describe(&mut manifest)?;
    Ok((staged, manifest))
}

/// Puts back what lived under /run. No reboot can find half of that, so there is no log and no record.
pub fn restore(changes: Changes, staging: &Staging) -> Result<()> {
    Staged::new(changes.root, staging, changes.paths)?.for_run_only().place()
}
