//! Decides what each item needs, from what is on the node.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::Arc;

use nix::unistd::{AccessFlags, access};

use super::{Item, Kind, Ledger};
use crate::error::{Context, Error, Result};
use crate::host::{Root, paths};

pub struct Plan<'a> {
    pub(super) root: &'a Root,
    pub(super) changes: Vec<Change<'a>>,
}

pub(super) struct Change<'a> {
    pub item: &'a Item,
    pub target: PathBuf,
    /// The nearest directory above the target that exists now.
    pub anchor: Arc<Path>,
    pub action: Action,
}

pub(super) enum Action {
    /// Nothing is there, or a rename can replace it.
    Create,
    /// What is there must first be removed.
    ClearAndCreate,
    /// What is there stays, with the mode, owner and additions asked for.
    Keep(Box<Metadata>),
    Nothing,
}

impl<'a> Plan<'a> {
    pub fn new(root: &'a Root, items: &'a [Item], ledger: &Ledger) -> Result<Self> {
        let mut parents: HashMap<&str, (PathBuf, Arc<Path>)> = HashMap::new();
        let mut changes = Vec::with_capacity(items.len());
        for item in items {
            let (parent, name) = item.path.as_str().rsplit_once('/').unwrap_or_default();
            let (resolved, anchor) = match parents.entry(parent) {
                std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                std::collections::hash_map::Entry::Vacant(slot) => slot.insert(locate(root, parent, item)?),
            };
            changes.push(Change { item, target: resolved.join(name), anchor: anchor.clone(), action: Action::Nothing });
        }
        let survey = Survey::new(root, &changes, ledger)?;
        let mut above = HashMap::new();
        let actions = changes.iter().map(|change| survey.action(change, &mut above)).collect::<Result<Vec<_>>>()?;
        changes.iter_mut().zip(actions).for_each(|(change, action)| change.action = action);
        Ok(Self { root, changes })
    }
}

/// A parent directory resolved, and the nearest part of it that exists.
fn locate(root: &Root, parent: &str, item: &Item) -> Result<(PathBuf, Arc<Path>)> {
    let resolved = root.resolve(parent)?;
    let anchor: Arc<Path> = resolved.ancestors().find(|above| above.is_dir()).unwrap_or(root.path()).into();
    Ok((resolved, anchor)).and_then(|located| {
        // A directory entry may only want a mode, which does not take a writable parent.
        if !matches!(item.kind, Kind::Directory) {
            access(&*located.1, AccessFlags::W_OK).context(|| {
                format!("cannot write {}; choose another path, or make {} writable", item.path, root.shown(&located.1))
            })?;
        }
        Ok(located)
    })
}

struct Survey<'a> {
    root: &'a Root,
    ledger: &'a Ledger,
    planned: HashMap<&'a Path, &'a Item>,
    state_directory: PathBuf,
}

impl<'a> Survey<'a> {
    fn new(root: &'a Root, changes: &'a [Change<'a>], ledger: &'a Ledger) -> Result<Self> {
        let mut planned = HashMap::with_capacity(changes.len());
        for Change { item, target, .. } in changes {
            if let Some(other) = planned.insert(target.as_path(), *item) {
                let shown = root.shown(target);
                return Err(Error::failed(format!(
                    "{} and {} are both {shown} on this node; keep one",
                    other.path, item.path
                )));
            }
        }
        Ok(Self { root, ledger, planned, state_directory: root.resolve(paths::STATE_DIRECTORY)? })
    }

    /// `cleared` remembers, for each parent, whether it is or lies in a directory that is to be emptied.
    fn action(&self, change: &'a Change<'a>, cleared: &mut HashMap<&'a Path, bool>) -> Result<Action> {
        let Change { item, target, anchor, .. } = change;
        let parent = target.parent().unwrap_or(anchor);
        let is_cleared = match cleared.get(parent) {
            Some(known) => *known,
            None => *cleared.entry(parent).or_insert(self.check_parents(change, parent)?),
        };
        let found = if is_cleared || parent != &**anchor { None } else { self.root.inspect(target)? };
        let linked = match &item.kind {
            Kind::HardLink(other) => self.link_target(item, other)?,
            _ => None,
        };
        let Some(found) = found else {
            return Ok(if matches!(item.kind, Kind::Absent) { Action::Nothing } else { Action::Create });
        };
        let may_replace = item.overwrite.is_none() || self.ledger.claimed.contains(item.path.as_str());
        Ok(match &item.kind {
            _ if item.overwrite == Some(true) && self.state_directory.starts_with(target) => {
                return Err(Error::failed(format!(
                    "{} holds the agent's own state; remove its `overwrite`",
                    item.path
                )));
            }
            Kind::Directory if item.overwrite == Some(true) => Action::ClearAndCreate,
            _ if item.overwrite == Some(true) && found.is_dir() => Action::ClearAndCreate,
            _ if item.overwrite == Some(true) => Action::Create,
            _ if item.must_be_new && !may_replace => return Err(in_the_way(item, &found)),
            Kind::Directory if found.is_dir() => Action::Keep(found.into()),
            Kind::File { contents: None, .. } if found.is_file() => Action::Keep(found.into()),
            Kind::Symlink(to)
                if fs::read_link(target).is_ok_and(|now| now.as_os_str() == to.as_str())
                    && item.overwrite.is_some() =>
            {
                Action::Nothing
            }
            Kind::HardLink(_) if linked.is_some_and(|to| (to.dev(), to.ino()) == (found.dev(), found.ino())) => {
                Action::Nothing
            }
            Kind::File { contents: Some(_), .. } | Kind::Symlink(_) | Kind::HardLink(_) | Kind::Absent
                if may_replace && !found.is_dir() =>
            {
                Action::Create
            }
            _ => return Err(in_the_way(item, &found)),
        })
    }

    fn check_parents(&self, change: &Change<'_>, parent: &Path) -> Result<bool> {
        let blocked = |above: &Path, what: &str| {
            Err(Error::failed(format!(
                "cannot create {}: {} is {what}; choose another path",
                change.item.path,
                self.root.shown(above)
            )))
        };
        let mut is_cleared = false;
        for (above, item) in parent.ancestors().filter_map(|above| Some((above, self.planned.get(above)?))) {
            match item.kind {
                Kind::Directory => is_cleared |= item.overwrite == Some(true),
                _ => return blocked(above, "to be a file or a link"),
            }
        }
        let first_missing = parent.ancestors().take_while(|above| *above != &*change.anchor).last();
        match first_missing.filter(|_| !is_cleared) {
            Some(above) if self.root.inspect(above)?.is_some() => blocked(above, "not a directory"),
            _ => Ok(is_cleared),
        }
    }

    /// What a hard link is to point at, unless this run is yet to put it there.
    fn link_target(&self, item: &Item, other: &str) -> Result<Option<Metadata>> {
        let resolved = self.root.resolve_entry(other)?;
        let is_cleared = |above: &Path| self.planned.get(above).is_some_and(|item| item.overwrite == Some(true));
        // Hard links are made in the order of the items, so this one and later ones cannot be its target.
        let comes_first =
            |other: &&&Item| !matches!(other.kind, Kind::HardLink(_)) || ptr::from_ref(**other) < ptr::from_ref(item);
        match (
            self.planned.get(resolved.as_path()).filter(comes_first).map(|planned| &planned.kind),
            self.root.inspect(&resolved)?,
        ) {
            (Some(Kind::File { contents: None, appended, .. }), found) if appended.is_empty() => Ok(found),
            (Some(Kind::File { .. } | Kind::Symlink(_) | Kind::HardLink(_)), _) => Ok(None),
            (None, Some(found)) if !found.is_dir() && !resolved.ancestors().any(is_cleared) => Ok(Some(found)),
            _ => Err(Error::failed(format!(
                "the hard link {} needs a file at its target {other}; add it to `files`",
                item.path
            ))),
        }
    }
}

fn in_the_way(item: &Item, found: &Metadata) -> Error {
    let advice = "set `overwrite: true` to replace it, or choose another path";
    Error::failed(format!("{} already exists, as {}; {advice}", item.path, kind_of(found)))
}

fn kind_of(found: &Metadata) -> &'static str {
    match found.file_type() {
        kind if kind.is_dir() => "a directory",
        kind if kind.is_symlink() => "a symbolic link",
        kind if kind.is_file() => "a file",
        _ => "a special file",
    }
}
