//! A user's SSH keys → what to write in their home.
//!
//! The keys join those that ~/.ssh/authorized_keys has, such as the instance's key pair. A copy in
//! authorized_keys.d says which are the agent's, so that a later configuration can withdraw them.

use std::collections::HashSet;

use super::item::{Author, Contents, Item, Kind};
use crate::base::error::Result;
use crate::config::spec::{Located, Mode, NodePath, Opaque, Owner, User};
use crate::remote::fetch::Blob;

/// Below the home.
pub const FOLDERS: [&str; 2] = [".ssh", ".ssh/authorized_keys.d"];
pub const ALL: &str = ".ssh/authorized_keys";
pub const OWN: &str = ".ssh/authorized_keys.d/nodeboot";

/// A home as it will be once its user exists.
pub struct Home {
    pub path: String,
    pub exists: bool,
    /// The text of `ALL`.
    pub all_keys: String,
    /// The text of `OWN`: the keys that the agent has added.
    pub agent_keys: String,
}

/// Where the configuration lists one of the paths too, a folder keeps its mode, and a file its lines.
pub fn add(user: &Located<User>, home: &Home, items: &mut Vec<Item>) -> Result<()> {
    let item = |path: String, mode: u32, kind: Kind| Item {
        author: Author::Shared,
        place: user.place.clone(),
        mode: Some(Mode(mode)),
        owner: Some(Owner::login(&user.name)),
        ..Item::new(NodePath::trusted(path), kind)
    };
    let below = |name: &str| format!("{}/{name}", home.path);
    let new_home = (!home.exists).then(|| home.path.clone());
    for path in new_home.into_iter().chain(FOLDERS.map(below)) {
        if items.iter().all(|listed| listed.path.as_str() != path) {
            items.push(item(path, 0o700, Kind::Directory));
        }
    }
    let listed = items.iter().position(|listed| listed.path.as_str() == below(ALL)).map(|index| items.remove(index));
    let text = |blob: &Blob| blob.bytes().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let present = match listed.as_ref().map(|listed| &listed.kind) {
        Some(Kind::File(Contents::Whole(blob))) => text(blob)?,
        Some(Kind::File(Contents::Added(blob))) => merge(&home.all_keys, "", &text(blob)?),
        _ => home.all_keys.clone(),
    };
    let wanted: String = user.ssh_authorized_keys.iter().map(|key| format!("{}\n", key.trim_end())).collect();
    let whole = |text: &str| Kind::File(Contents::Whole(Blob::Memory(Opaque::new(text))));
    let all = item(below(ALL), 0o600, whole(&merge(&present, &home.agent_keys, &wanted)));
    items.push(match listed {
        Some(Item { kind: Kind::File(Contents::Unopened), .. }) => Item { kind: Kind::File(Contents::Unopened), ..all },
        Some(Item { kind: Kind::File(Contents::Whole(_)), author, is_secret, .. }) => Item { author, is_secret, ..all },
        _ => all,
    });
    items.push(item(below(OWN), 0o600, whole(&wanted)));
    Ok(())
}

/// The lines that are there, less those withdrawn, and then the new ones.
fn merge(present: &str, earlier: &str, wanted: &str) -> String {
    let set = |text| str::lines(text).collect::<HashSet<&str>>();
    let is_present = set(present);
    let was_ours = set(earlier);
    let is_wanted = set(wanted);
    let kept = present.lines().filter(|line| is_wanted.contains(line) || !was_ours.contains(line));
    let new = wanted.lines().filter(|line| !is_present.contains(line));
    kept.chain(new).flat_map(|line| [line, "\n"]).collect()
}
