//! An archive's members, as items like any other.

use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Desired;
use super::item::{Author, Contents, Item, Kind};
use super::recipe::Fetched;
use super::volatile::Volatile;
use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::config::spec::{File, Link, Located, Mode, NodePath};
use crate::remote::fetch::archive::{Member, relinked};

impl Desired {
    /// A path that a document lists wins over any archive, a later archive over an earlier, and all over a generated file.
    pub fn add_archives(&mut self, archives: Vec<(&File, &Place, Fetched)>, links: &[Located<Link>]) -> Result<()> {
        if archives.is_empty() {
            return Ok(());
        }
        let user_paths = self.items.iter().filter(|item| item.author == Author::User).map(|item| &item.path);
        let link_paths = links.iter().map(|link| &link.path);
        let listed: HashSet<_> = user_paths.chain(link_paths).map(ToString::to_string).collect();
        let mut members = IndexMap::new();
        for (index, (archive, place, fetched)) in archives.iter().enumerate() {
            self.count(archive);
            self.note_source(archive, fetched.hash.clone());
            let is_taken = |name: &str| {
                let path = format!("{}{name}", archive.path.as_prefix());
                let mut later = archives.iter().skip(index + 1);
                listed.contains(&path) || later.any(|(other, _, fetched)| has_member(other, fetched, &path))
            };
            let folder = Arc::from(archive.path.as_str());
            for (name, member) in fetched.members.iter().flat_map(|members| relinked(members, &is_taken)) {
                let item = Item { archive: Some(Arc::clone(&folder)), ..member_item(archive, place, name, member)? };
                members.insert(item.path.clone(), (item, archive.is_secret()));
            }
            if archive.is_secret()
                && fetched.members.is_some()
                && NodePath::trusted(format!("{}/", archive.path)).is_volatile()
            {
                let (volatile, copy) =
                    Volatile::of_archive(archive, place, fetched.stored.clone(), &fetched.header_vars)?;
                self.startup.volatile.push(volatile);
                self.items.extend(copy);
            }
        }
        self.items.retain(|item| item.author == Author::User || !members.contains_key(&item.path));
        self.items.reserve(members.len());
        for (item, is_restored_whole) in members.into_values() {
            if listed.contains(item.path.as_str()) {
                continue;
            }
            // After a reboot a secret archive is unpacked again, so its members need no copies.
            if is_restored_whole {
                self.items.push(item);
            } else {
                self.add(item, None)?;
            }
        }
        Ok(())
    }
}

fn has_member(archive: &File, fetched: &Fetched, path: &str) -> bool {
    let name = path.strip_prefix(archive.path.as_prefix());
    name.zip(fetched.members.as_ref()).is_some_and(|(name, members)| members.contains_key(name))
}

fn member_item(archive: &File, place: &Place, name: &str, member: Member) -> Result<Item> {
    let below = |name: &str| format!("{}{name}", archive.path.as_prefix());
    let path = below(name).parse().map_err(|why| Error::failed(format!("cannot unpack {}: {why}", archive.path)))?;
    let is_secret = archive.is_secret();
    let item = Item { place: place.clone(), owner: archive.owner.clone(), ..Item::new(path, Kind::Directory) };
    Ok(match member {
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
