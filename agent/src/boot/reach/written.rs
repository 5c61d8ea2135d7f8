//! The files and links that a change writes or removes.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::base::error::Result;
use crate::desired::disks::units::holds_mounts;
use crate::desired::model::{Contents, Kind};
use crate::host::Coming;
use crate::write::changes::{Change, Changes};

pub struct Written<'a> {
    pub changes: &'a Changes<'a>,
    pub paths: BTreeSet<String>,
    /// By where each really is.
    places: BTreeMap<&'a Path, &'a Change<'a>>,
}

impl<'a> Written<'a> {
    pub fn new(changes: &'a Changes<'a>) -> Self {
        let is_folder = |change: &Change| match &change.put {
            Some(Kind::Absent) => change.found.as_ref().is_some_and(|found| found.metadata.is_dir()),
            put => matches!(put, Some(Kind::Directory)),
        };
        let written = changes.paths.iter().filter(|change| change.put.is_some() && change.is_shown());
        let places: BTreeMap<_, _> = written
            .filter(|change| !is_folder(change) && !holds_mounts(&change.path))
            .map(|change| (change.target.as_path(), change))
            .collect();
        Self { changes, paths: places.values().map(|change| change.path.clone()).collect(), places }
    }

    /// For a file whose change needs no restart.
    pub fn disregard(&mut self, path: &str) {
        self.paths.remove(path);
        self.places.retain(|_, change| change.path != path);
    }

    /// The first changed path that whoever opens `path` comes to: the file itself, or a link on the way.
    pub fn on_the_way_to(&self, path: &Path) -> Option<&'a str> {
        let first_met = RefCell::new(None);
        // A path that leads nowhere names nothing.
        let _ = self.changes.root.resolve_as(path, |place| {
            first_met.replace_with(|first| first.or(self.places.get(place).copied()));
            Coming::AsItIs
        });
        first_met.into_inner().map(|change| change.path.as_str())
    }

    /// Those at `path` or below it.
    pub fn within(&self, path: &str) -> impl Iterator<Item = &'a Change<'a>> {
        let top = self.changes.root.resolve(path).ok();
        let below = |top: &Path| {
            let all = self.places.range::<Path, _>((std::ops::Bound::Included(top), std::ops::Bound::Unbounded));
            Vec::from_iter(all.take_while(|(place, _)| place.starts_with(top)).map(|(_, change)| *change))
        };
        top.map(|top| below(&top)).into_iter().flatten()
    }

    /// A file as it is. One that a plan without privileges cannot read counts as missing.
    pub fn before(&self, path: &str) -> Option<Vec<u8>> {
        self.changes.root.read(path).ok().flatten()
    }

    /// A file as it will be.
    pub fn after(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let place = self.changes.root.resolve(path).unwrap_or_default();
        match self.places.get(place.as_path()).and_then(|change| change.put.as_ref()) {
            Some(Kind::File(Contents::Whole(blob))) => blob.bytes().map(Some),
            Some(Kind::Absent) => Ok(None),
            _ => Ok(self.before(path)),
        }
    }
}
