//! What it takes to make the node as it should be. Working that out changes nothing.
//!
//! `plan` prints the result, and `run` and `apply` commit it.

mod accounts;
mod change;
mod compare;
mod layout;
#[cfg(target_os = "linux")]
mod obstacles;
mod removal;
mod renames;
pub mod restarts;
mod rules;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

pub use accounts::{AccountChange, GroupOrUser};
pub use change::{Action, Change};
pub use rules::{OnEdit, Removes, Rules};

use self::compare::Comparison;
use self::layout::PathLayout;
use crate::base::error::{Error, Result};
use crate::desired::activation::{Activation, Activations};
use crate::desired::model::{Author, Desired, Kind};
use crate::host::{Accounts, Root};
use crate::write::manifest::Manifest;

pub struct Changes<'a> {
    pub accounts: Vec<AccountChange<'a>>,
    pub paths: Vec<Change<'a>>,
    /// As it will be afterwards.
    pub manifest: Manifest,
    pub root: &'a Root,
    earlier: &'a Manifest,
    pub desired: &'a Desired,
    rules: Rules,
}

impl<'a> Changes<'a> {
    /// Fails, where it can be told beforehand, if they could not all be made.
    pub fn new(root: &'a Root, desired: &'a Desired, earlier: &'a Manifest, rules: Rules) -> Result<Self> {
        let known = Accounts::read(root)?;
        let accounts = accounts::diff(root, &known, desired);
        rules.excuse(accounts::check_groups(&known, &accounts).and(accounts::check_ids(&known, &accounts)))?;
        let mut manifest = earlier.clone();
        renames::follow(root, desired, &mut manifest, rules);
        let removals = removal::of_unwanted(root, desired, &mut manifest, rules)?;
        let mut layout = PathLayout::new(root, desired, &known, &removals, rules)?;
        let mut comparison = Comparison::new(root, &known, &accounts, &mut manifest, rules)?;
        let mut paths: Vec<Change> = Vec::with_capacity(desired.items.len());
        // A hard link follows what becomes of its target.
        let (links, others): (Vec<_>, Vec<_>) =
            desired.items.iter().partition(|item| matches!(item.kind, Kind::HardLink(_)));
        let has_links = !links.is_empty();
        let mut positions = HashMap::<PathBuf, usize>::new();
        for item in others.into_iter().chain(links) {
            if !earlier.paths.contains_key(item.path.as_str()) && layout.is_unpacked_behind_link(item) {
                continue;
            }
            let mut change = Change::of(item);
            let linked = match &item.kind {
                Kind::HardLink(other) => layout.place_of(other).ok().and_then(|other| positions.get(&other).copied()),
                _ => None,
            };
            let linked = linked.and_then(|position| paths.get(position));
            let compared =
                layout.locate(item, &mut change).and_then(|()| comparison.compare(item, &mut change, linked, &layout));
            rules.excuse(compared)?;
            comparison.add_parents(&change, layout.missing_parents(&change));
            if has_links {
                positions.insert(change.target.clone(), paths.len());
            }
            paths.push(change);
        }
        paths.extend(comparison.into_implied());
        paths.splice(0..0, removals);
        #[cfg(target_os = "linux")]
        rules.excuse(obstacles::check(root, &paths))?;
        Ok(Self { accounts, paths, manifest, root, earlier, desired, rules })
    }

    /// Compares again, once accounts have changed, and with them owners and homes.
    pub fn again(&self) -> Result<Self> {
        let again = Self::new(self.root, self.desired, self.earlier, self.rules)?;
        Ok(Self { manifest: Manifest { unsettled_since: self.manifest.unsettled_since, ..again.manifest }, ..again })
    }

    pub fn refuse_conflicts(&self) -> Result<()> {
        let conflicts = self.paths.iter().filter(|change| change.action == Action::Conflict);
        let paths = Vec::from_iter(conflicts.map(|change| change.path.as_str()));
        if paths.is_empty() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "conflict: a script or hook edited {}, and that edit would be lost; \
             make the edit part of the configuration, and overwrite it with `nodeboot apply --force`",
            paths.join(", ")
        )))
    }

    /// The node's paths that get other contents, appear or go.
    pub fn written(&self) -> impl Iterator<Item = &str> {
        self.paths.iter().filter(|change| change.put.is_some() && change.is_shown()).map(|change| change.path.as_str())
    }

    /// What puts those in force. `afresh` counts the unchanged ones too: the image may have them from a folder.
    pub fn activations(&self, afresh: bool) -> Activations {
        let is_due = |change: &&Change| afresh || change.put.is_some();
        Activation::all_of(self.paths.iter().filter(is_due).map(|change| change.path.as_str()))
    }

    /// Whether a listed file is now a secret, and was written as none.
    pub fn reveal_a_secret(&self) -> bool {
        let was_public = |path: &str| self.earlier.paths.get(path).is_some_and(|record| !record.is_secret);
        self.manifest.secrets().any(|(path, record)| record.author == Author::User && was_public(path))
    }

    /// Whether the manifest then has no path that a document once listed, and none lists now.
    pub fn leave_nothing_over(&self) -> bool {
        let wanted: HashSet<_> = self.desired.items.iter().map(|item| item.path.as_str()).collect();
        self.manifest.paths.iter().all(|(path, record)| record.author != Author::User || wanted.contains(path.as_str()))
    }
}
