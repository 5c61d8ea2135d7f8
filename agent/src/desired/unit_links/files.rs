//! systemd's folders as they will be after the write step, and how a name leads to a unit's file in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::section::UnitName;
use crate::base::error::Result;
use crate::config::spec::UNIT_DIRECTORY;
use crate::desired::model::{Contents, Item, Kind};
use crate::host::Root;

/// An earlier folder's file hides a later one's of the same name.
pub const SEARCH_PATH: [&str; 5] = [
    UNIT_DIRECTORY,
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
pub const NULL: &str = "/dev/null";
/// Links in a row. More are a loop.
const HOPS: usize = 40;

pub struct UnitFolders<'a> {
    root: &'a Root,
    delivered: BTreeMap<&'a str, &'a Kind>,
    /// Each link's target, or `None` to remove it.
    links: BTreeMap<String, Option<String>>,
}

pub enum UnitLookup {
    Missing,
    Masked,
    /// `texts` are its file's and its drop-ins', in the order in which they count.
    Unit {
        path: String,
        texts: Vec<String>,
    },
}

impl<'a> UnitFolders<'a> {
    pub fn new(root: &'a Root, delivered: &'a [Item]) -> Self {
        let delivered = delivered.iter().map(|item| (item.path.as_str(), &item.kind)).collect();
        Self { root, delivered, links: BTreeMap::new() }
    }

    /// What the configuration itself puts at a path stays.
    pub fn set_link(&mut self, path: String, target: Option<String>) {
        if !self.delivered.contains_key(path.as_str()) {
            self.links.insert(path, target);
        }
    }

    pub fn into_links(self) -> BTreeMap<String, Option<String>> {
        self.links
    }

    /// The target of the link at `path`, as it is written.
    pub fn link(&self, path: &str) -> Result<Option<String>> {
        Ok(match (self.links.get(path), self.delivered.get(path)) {
            (Some(target), _) => target.clone(),
            (_, Some(Kind::Symlink(target))) => Some(target.clone()),
            (_, Some(_)) => None,
            _ => fs::read_link(self.root.resolve_entry(path)?).ok().map(|target| target.display().to_string()),
        })
    }

    /// The path at the end of any links.
    pub fn follow(&self, path: &str) -> Result<String> {
        let mut path = path.to_owned();
        for _ in 0..HOPS {
            let Some(target) = self.link(&path)? else { break };
            path = absolute(&path, &target);
        }
        Ok(path)
    }

    /// Of a regular file, at the end of any links.
    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let path = self.follow(path)?;
        let bytes = match self.delivered.get(path.as_str()) {
            _ if self.links.contains_key(&path) => None,
            Some(Kind::File(Contents::Whole(blob))) => Some(blob.bytes()?),
            Some(Kind::File(Contents::Added(blob))) => {
                Some([self.root.read(&path)?.unwrap_or_default(), blob.bytes()?].concat())
            }
            Some(Kind::File(Contents::Kept)) => Some(self.root.read(&path)?.unwrap_or_default()),
            _ => self.root.read(&path)?,
        };
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn list(&self, folder: &str) -> Result<BTreeSet<String>> {
        let start = format!("{folder}/");
        let delivered = self.delivered.range(start.as_str()..).map_while(|(path, _)| path.strip_prefix(&start));
        let linked = self.links.range(start.clone()..).map_while(|(path, _)| path.strip_prefix(&start));
        let coming = delivered.chain(linked).filter_map(|rest| rest.split('/').next()).map(String::from);
        Ok(coming.chain(self.root.list(folder)?).collect())
    }

    /// With the unit's own name, if `name` is an alias.
    pub fn find(&self, name: &str) -> Result<(String, UnitLookup)> {
        let mut seen = BTreeSet::new();
        let mut name = name.to_owned();
        while seen.insert(name.clone()) {
            let Some(path) = self.search(&name)? else { break };
            let target = self.link(&path)?.map(|target| absolute(&path, &target));
            let beside = target.as_ref().and_then(|target| target.rsplit_once('/'));
            let alias = beside.filter(|(folder, _)| SEARCH_PATH.contains(folder));
            if let Some(real_name) = alias.map(|(_, file)| UnitName::completed_by(file, &name))
                && real_name != name
            {
                name = real_name;
                continue;
            }
            let path = self.follow(&path)?;
            let found = match self.text(&path)? {
                text if path == NULL || text.as_deref() == Some("") => UnitLookup::Masked,
                Some(text) => {
                    let mut texts = self.dropins(&name)?;
                    // systemctl follows a link only after it has read the drop-ins.
                    texts.insert(if target.is_some() { texts.len() } else { 0 }, text);
                    UnitLookup::Unit { path, texts }
                }
                None => UnitLookup::Missing,
            };
            return Ok((name, found));
        }
        Ok((name, UnitLookup::Missing))
    }

    fn search(&self, name: &str) -> Result<Option<String>> {
        for path in paths(name) {
            if self.link(&path)?.is_some() || self.text(&path)?.is_some() {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// Sorted by name. Of two with one name, the first in the search path counts.
    fn dropins(&self, name: &str) -> Result<Vec<String>> {
        let mut chosen = BTreeMap::new();
        for folder in paths(name).map(|path| format!("{path}.d")) {
            for file in self.list(&folder)?.into_iter().filter(|file| file.ends_with(".conf")) {
                chosen.entry(file).or_insert_with_key(|file| format!("{folder}/{file}"));
            }
        }
        chosen.values().map(|path| Ok(self.text(path)?.unwrap_or_default())).collect()
    }
}

fn paths(name: &str) -> impl Iterator<Item = String> {
    let names = std::iter::once(name.to_owned()).chain(UnitName::of(name).template());
    names.flat_map(|name| SEARCH_PATH.map(|folder| format!("{folder}/{name}")))
}

fn absolute(link: &str, target: &str) -> String {
    let start = if target.starts_with('/') { String::new() } else { format!("{link}/..") };
    let mut names = Vec::new();
    for name in start.split('/').chain(target.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}
