//! An archive's members, as items like any other.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::Desired;
use super::item::{Author, Contents, Item, Kind};
use super::recipe::Fetched;
use super::volatile::Volatile;
use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::config::spec::{File, Link, Located, Mode, NodePath};
use crate::remote::fetch::archive::Member;

impl Desired {
    /// A path that a document lists wins over any archive, a later archive over an earlier, and all over a generated file.
    pub fn add_archives(&mut self, archives: Vec<(&File, &Place, Fetched)>, links: &[Located<Link>]) -> Result<()> {
        if archives.is_empty() {
            return Ok(());
        }
        let mut members = IndexMap::new();
        for (archive, place, fetched) in archives {
            self.count(archive);
            self.note_source(archive, fetched.hash.clone());
            for (name, member) in fetched.members.iter().flatten() {
                let item = item(archive, place, name, member)?;
                members.insert(item.path.clone(), (item, archive.is_secret()));
            }
            if archive.is_secret()
                && fetched.members.is_some()
                && NodePath::trusted(format!("{}/", archive.path)).is_volatile()
            {
                let (volatile, copy) = Volatile::of_archive(archive, place, fetched.stored, &fetched.header_vars)?;
                self.startup.volatile.push(volatile);
                self.items.extend(copy);
            }
        }
        self.items.retain(|item| item.author == Author::User || !members.contains_key(&item.path));
        let listed: HashSet<_> =
            self.items.iter().map(|item| &item.path).chain(links.iter().map(|link| &link.path)).cloned().collect();
        self.items.reserve(members.len());
        for (item, is_restored_whole) in members.into_values().filter(|(item, _)| !listed.contains(&item.path)) {
            if is_restored_whole { self.items.push(item) } else { self.add(item, None)? }
        }
        Ok(())
    }
}

fn item(archive: &File, place: &Place, name: &str, member: &Member) -> Result<Item> {
    let below = |name: &str| format!("{}{name}", archive.path);
    let path = below(name).parse().map_err(|why| Error::failed(format!("cannot unpack {}: {why}", archive.path)))?;
    let (is_secret, owner) = (archive.is_secret(), archive.owner.clone());
    let item = Item { place: place.clone(), owner, ..Item::new(path, Kind::Directory) };
    Ok(match member.clone() {
        Member::File { contents, mode, checksum } => Item {
            kind: Kind::File(Contents::Whole(contents)),
            mode: Some(if is_secret { Mode(mode.0 & 0o700) } else { mode }),
            pin: Some(checksum),
            is_secret,
            ..item
        },
        Member::Directory(mode) => Item { mode, ..item },
        Member::Symlink(target) => Item { kind: Kind::Symlink(target), ..item },
        Member::HardLink(target) => Item { kind: Kind::HardLink(below(&target)), owner: None, is_secret, ..item },
    })
}
