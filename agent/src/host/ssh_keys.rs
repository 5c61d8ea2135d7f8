//! Users' SSH keys → what to write in their homes.
//!
//! The keys join those that ~/.ssh/authorized_keys has, such as the instance's key pair. A copy in
//! authorized_keys.d says which are the agent's, so that a later configuration can withdraw them.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK};

use super::write::{Item, Kind};
use super::{Root, if_present, users};
use crate::error::{Context, Error, Result};
use crate::fetch::Blob;
use crate::spec::{Located, Mode, NodePath, Opaque, Owner, User};

/// `written` are the configuration's own items, which are in place by now and keep their modes.
pub fn items(root: &Root, users: &[Located<User>], written: &[Item]) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for user in users.iter().filter(|user| user.should_exist != Some(false)) {
        let own = for_user(root, user).context(|| format!("cannot give {} its SSH keys", user.name))?;
        let is_settled =
            |item: &Item| matches!(item.kind, Kind::Directory) && written.iter().any(|other| other.path == item.path);
        items.extend(own.into_iter().filter(|item| !is_settled(item)));
    }
    Ok(items)
}

fn for_user(root: &Root, user: &User) -> Result<Vec<Item>> {
    let entry = users::entry(root, "/etc/passwd", &user.name)?.unwrap_or_default();
    let [_, _, uid, gid, _, home, ..] = entry.as_slice() else { return Err(Error::failed("it is not in /etc/passwd")) };
    let folder = format!("{}/.ssh", home.trim_end_matches('/'));
    let copies = format!("{folder}/authorized_keys.d");
    let (all, own) = (format!("{folder}/authorized_keys"), format!("{copies}/nodeboot"));
    if user.ssh_authorized_keys.is_empty() && !root.exists(&own) {
        return Ok(Vec::new());
    }
    // The user controls these names, and must not be able to aim root's reads and writes elsewhere.
    for path in [&folder, &copies, &all, &own] {
        if root
            .inspect(&root.resolve_entry(path)?)?
            .is_some_and(|found| found.is_symlink() || found.is_file() && found.nlink() > 1)
        {
            return Err(Error::failed(format!("{path} is a link; remove it, or write the keys as a file of your own")));
        }
    }
    let wanted: String = user.ssh_authorized_keys.iter().map(|key| format!("{}\n", key.trim_end())).collect();
    let merged = merge(&read(root, &all)?, &read(root, &own)?, &wanted);

    let owner = Owner { user: Some(uid.clone()), group: Some(gid.clone()) };
    let item = |path: &str, mode: u32, kind: Kind| Item {
        mode: Some(Mode(mode)),
        owner: Some(owner.clone()),
        ..Item::new(NodePath::trusted(path), kind)
    };
    let file = |path: &str, text: &str| {
        let contents = Some(Blob::Memory(Opaque::new(text)));
        item(path, 0o600, Kind::File { contents, appended: Vec::new(), secret: false })
    };
    let new_home = Some(home.trim_end_matches('/')).filter(|home| !root.exists(home));
    let folders = new_home.into_iter().chain([folder.as_str(), &copies]).map(|path| item(path, 0o700, Kind::Directory));
    Ok(folders.chain([file(&all, &merged), file(&own, &wanted)]).collect())
}

fn read(root: &Root, path: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let file = File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(root.resolve_entry(path)?);
    if_present(file.and_then(|mut file| file.read_to_end(&mut bytes))).context(|| format!("cannot read {path}"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The lines that are there, less those withdrawn, and then the new ones.
fn merge(present: &str, earlier: &str, wanted: &str) -> String {
    let set = |text| str::lines(text).collect::<HashSet<&str>>();
    let (is_present, was_ours, is_wanted) = (set(present), set(earlier), set(wanted));
    let kept = present.lines().filter(|line| is_wanted.contains(line) || !was_ours.contains(line));
    kept.chain(wanted.lines().filter(|line| !is_present.contains(line))).flat_map(|line| [line, "\n"]).collect()
}
