//! Where each wanted path really is, and what will be there when its turn comes.

use std::cell::OnceCell;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::change::{Action, Change, ExistingPath, anchor_of};
use super::rules::{Empties, Rules};
use crate::base::error::{Error, Result};
use crate::desired::model::{Author, Contents, Desired, Item, Kind};
use crate::host::{Accounts, Coming, Root};

pub struct PathLayout<'a> {
    root: &'a Root,
    desired: &'a Desired,
    /// The paths that are to be whole files. Few nodes have a link that makes this matter.
    files: OnceCell<HashSet<&'a str>>,
    /// What is removed or emptied first.
    cleared: HashSet<PathBuf>,
    removed: HashSet<PathBuf>,
    /// The image's own that come back: a link's target, or `None` for a file.
    restored: HashMap<PathBuf, Option<PathBuf>>,
    /// Each home that is yet to be made or moved, and the folder whose contents it will have.
    homes: Vec<(PathBuf, PathBuf)>,
    parents: HashMap<&'a str, Parent>,
    planned: HashMap<PathBuf, &'a Item>,
    implied: HashSet<PathBuf>,
}

struct Parent {
    resolved: PathBuf,
    anchor: Arc<Path>,
    is_checked: bool,
}

impl<'a> PathLayout<'a> {
    pub fn new(
        root: &'a Root,
        desired: &'a Desired,
        known: &Accounts,
        removals: &[Change],
        rules: Rules,
    ) -> Result<Self> {
        let removed = || removals.iter().filter(|change| change.action == Action::Remove);
        let mut layout = Self {
            root,
            desired,
            files: OnceCell::new(),
            cleared: removed().map(|change| change.target.clone()).collect(),
            removed: removed().map(|change| change.target.clone()).collect(),
            restored: removals.iter().filter_map(restored).collect(),
            homes: Vec::new(),
            parents: HashMap::new(),
            planned: HashMap::with_capacity(desired.items.len()),
            implied: HashSet::new(),
        };
        let is_overwriting_folder = |item: &&Item| matches!(item.kind, Kind::Directory) && item.overwrite == Some(true);
        for item in desired.items.iter().filter(is_overwriting_folder) {
            let (parent, name) = split(item);
            let target = layout.resolve(parent)?.join(name);
            if root.inspect(&target)?.is_some_and(|found| !found.is_dir() || rules.empties == Empties::All) {
                layout.cleared.insert(target);
            }
        }
        for user in desired.users.iter().filter(|user| user.should_exist != Some(false)) {
            if let (home, Some(from)) = known.home(user)?
                && home != from
            {
                layout.homes.push((root.resolve(home)?, root.resolve(from)?));
            }
        }
        for item in &desired.items {
            let (parent, name) = split(item);
            let Ok(target) = layout.parent(parent).map(|parent| parent.resolved.join(name)) else { continue };
            match layout.planned.entry(target) {
                Entry::Vacant(free) => drop(free.insert(item)),
                Entry::Occupied(taken) => {
                    let (first, second) = (&taken.get().path, &item.path);
                    let shown = root.shown(taken.key());
                    return Err(Error::failed(format!("{first} and {second} are both {shown} on this node; keep one")));
                }
            }
        }
        Ok(layout)
    }

    pub fn locate(&mut self, item: &'a Item, change: &mut Change) -> Result<()> {
        let (parent, name) = split(item);
        let parent = self.parent(parent)?;
        change.target = parent.resolved.join(name);
        change.anchor = parent.anchor.clone();
        let exists = parent.resolved == *parent.anchor;
        if !parent.is_checked {
            parent.is_checked = true;
            self.check_parents(change)?;
        }
        let in_home = |(home, from): &(PathBuf, PathBuf)| {
            Some(from.join(change.target.parent()?.strip_prefix(home).ok()?).join(name))
        };
        change.found = if exists && !self.removed.contains(&change.target) {
            ExistingPath::at(self.root, &change.target)?
        } else if let Some(coming) = self.homes.iter().find_map(in_home) {
            ExistingPath::at(self.root, &coming)?
        } else {
            None
        };
        Ok(())
    }

    /// The missing parents that no entry lists, and that have not been asked for yet.
    pub fn missing_parents(&mut self, change: &Change) -> Vec<PathBuf> {
        // The agent makes its own folders, which are private.
        if change.put.is_none() || change.author == Author::Internal {
            return Vec::new();
        }
        let missing = change.target.ancestors().skip(1).take_while(|above| *above != &*change.anchor);
        let unlisted =
            missing.filter(|above| above.starts_with(self.root.path()) && !self.planned.contains_key(*above));
        unlisted.filter(|above| self.implied.insert(above.into())).map(PathBuf::from).collect()
    }

    /// Where a path will be, with a link in the last place as itself.
    pub fn place_of(&self, path: &str) -> Result<PathBuf> {
        let (parent, name) = path.rsplit_once('/').unwrap_or_default();
        Ok(self.resolve(parent)?.join(name))
    }

    /// Whether one of an archive's folders is a link on the node, as /bin is. A member's must stay within the archive's.
    pub fn is_unpacked_behind_link(&self, item: &Item) -> bool {
        let (Kind::Directory, Some(folder)) = (&item.kind, &item.archive) else { return false };
        let asks_for_its_own = item.overwrite == Some(true) || (item.mode.is_some() && !item.is_member());
        if asks_for_its_own || !self.place_of(item.path.as_str()).is_ok_and(|place| place.is_symlink()) {
            return false;
        }
        let (Ok(behind), Ok(folder)) = (self.resolve(item.path.as_str()), self.resolve(folder)) else { return false };
        !behind.is_symlink() && behind.is_dir() && behind.starts_with(folder)
    }

    pub fn is_cleared(&self, resolved: &Path) -> bool {
        is_within(resolved, &self.cleared)
    }

    pub fn planned(&self, resolved: &Path) -> Option<&'a Item> {
        self.planned.get(resolved).copied()
    }

    fn parent(&mut self, path: &'a str) -> Result<&mut Parent> {
        let resolved = if self.parents.contains_key(path) { PathBuf::new() } else { self.resolve(path)? };
        Ok(self.parents.entry(path).or_insert_with(|| {
            let outermost = resolved.ancestors().filter(|above| self.cleared.contains(*above)).last();
            let anchor = anchor_of(self.root, outermost.unwrap_or(&resolved.join("any")));
            Parent { resolved, anchor, is_checked: false }
        }))
    }

    /// With the links as they will be.
    fn resolve(&self, path: &str) -> Result<PathBuf> {
        let is_file = |item: &&Item| matches!(item.kind, Kind::File(Contents::Whole(_)) | Kind::HardLink(_));
        let files = || self.desired.items.iter().filter(is_file).map(|item| item.path.as_str()).collect();
        let becomes_a_file =
            |place: &Path| place.is_symlink() && self.files.get_or_init(files).contains(&*self.root.shown(place));
        self.root.resolve_as(Path::new(path), |place| match self.restored.get(place) {
            Some(Some(target)) => Coming::Link(target.clone()),
            Some(None) => Coming::Gone,
            None if is_within(place, &self.cleared) || becomes_a_file(place) => Coming::Gone,
            None => Coming::AsItIs,
        })
    }

    fn check_parents(&self, change: &Change) -> Result<()> {
        let blocked = |above: &Path, what: &str| {
            let above = self.root.shown(above);
            Err(Error::failed(format!("cannot create {}: {above} is {what}; choose another path", change.path)))
        };
        let parents = || change.target.ancestors().skip(1);
        let is_no_folder = |item: &Item| !matches!(item.kind, Kind::Directory);
        if let Some(above) = parents().find(|above| self.planned(above).is_some_and(is_no_folder)) {
            return blocked(above, "to be a file or a link");
        }
        if let Some(above) = parents().find(|above| self.restored.contains_key(*above)) {
            return blocked(above, "not a directory");
        }
        match parents().take_while(|above| *above != &*change.anchor).last() {
            Some(above) if !self.is_cleared(above) && self.root.inspect(above)?.is_some() => {
                blocked(above, "not a directory")
            }
            _ => Ok(()),
        }
    }
}

fn is_within(resolved: &Path, cleared: &HashSet<PathBuf>) -> bool {
    !cleared.is_empty() && resolved.ancestors().any(|above| cleared.contains(above))
}

fn restored(removal: &Change) -> Option<(PathBuf, Option<PathBuf>)> {
    match &removal.put {
        Some(Kind::Symlink(target)) => Some((removal.target.clone(), Some(target.into()))),
        Some(Kind::File(_)) => Some((removal.target.clone(), None)),
        _ => None,
    }
}

fn split(item: &Item) -> (&str, &str) {
    item.path.as_str().rsplit_once('/').unwrap_or_default()
}
