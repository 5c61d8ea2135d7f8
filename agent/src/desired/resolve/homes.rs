//! Looks at the homes that SSH keys and other files go into.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;

use crate::base::error::{Context, Error, Result};
use crate::base::problem::Place;
use crate::config::spec::{Located, User};
use crate::desired::model::ssh_keys::{self, ALL, FOLDERS, Home, OWN};
use crate::desired::model::{Author, Desired, Item};
use crate::host::{Accounts, FileAttributes, Root, if_present};

/// Below these are the system's accounts, whose homes are often folders such as /var or /bin.
const LOGIN_UIDS: std::ops::Range<u32> = 1000..60000;

/// A missing parent is made for root, as Ignition makes it, and then its user cannot add to it.
pub fn warn_of_new_folders(root: &Root, users: &[Located<User>], items: &[Item]) -> Result<()> {
    let known = Accounts::read(root)?;
    // Each with its user, and the folder whose contents it will have.
    let logins = known.users.iter().filter(|(_, user)| LOGIN_UIDS.contains(&user.uid));
    let mut homes: HashMap<_, _> =
        logins.map(|(name, user)| (user.home.clone(), (name, Some(user.home.clone())))).collect();
    for user in users.iter().filter(|user| user.should_exist != Some(false) && user.name != "root") {
        let (path, from) = known.home(user)?;
        homes.insert(path, (&user.name, from));
    }
    let mut listed_or_seen: HashSet<&str> = items.iter().map(|item| item.path.as_str()).collect();
    for item in items.iter().filter(|item| item.author == Author::User && !item.covers_new_parents) {
        let path = item.path.as_str();
        let parents = path.rmatch_indices('/').filter_map(|(end, _)| path.get(..end)).filter(|path| !path.is_empty());
        let Some((home, (user, from))) = parents.clone().find_map(|parent| homes.get_key_value(parent)) else {
            continue;
        };
        let is_there = |folder: &str| from.as_ref().is_some_and(|from| root.exists(&folder.replacen(home, from, 1)));
        let below = parents.take_while(|parent| parent != home);
        let new = Vec::from_iter(below.filter(|folder| listed_or_seen.insert(folder) && !is_there(folder)));
        if !new.is_empty() {
            let place = &item.place;
            let new = new.join(" and ");
            tracing::warn!(
                "{place}: {new} will belong to root, in the home of {user}; list each under `directories`, with its owner"
            );
        }
    }
    Ok(())
}

pub fn add_ssh_keys(root: &Root, users: &[Located<User>], items: &mut Vec<Item>) -> Result<()> {
    if users.is_empty() {
        return Ok(());
    }
    let known = Accounts::read(root)?;
    for user in users.iter().filter(|user| user.should_exist != Some(false)) {
        let (path, from) = known.home(user)?;
        if user.ssh_authorized_keys.is_empty()
            && !from.as_ref().is_some_and(|from| root.exists(&format!("{from}/{OWN}")))
        {
            continue;
        }
        let texts = from.as_deref().map(|from| read_keys(root, from)).transpose();
        let [all_keys, agent_keys] =
            texts.context(|| format!("cannot give {} its SSH keys", user.name))?.unwrap_or_default();
        ssh_keys::add(user, &Home { path, exists: from.is_some(), all_keys, agent_keys }, items)?;
    }
    Ok(())
}

/// Of the users who are no longer listed. `shared` are the paths that the agent has written with others.
pub fn withdraw_ssh_keys<'a>(root: &Root, shared: impl Iterator<Item = &'a str>, desired: &mut Desired) -> Result<()> {
    let homes: HashSet<&str> = shared.filter_map(|path| path.strip_suffix(OWN)?.strip_suffix('/')).collect();
    if homes.is_empty() {
        return Ok(());
    }
    let known = Accounts::read(root)?;
    let listed: HashSet<&str> = desired.users.iter().map(|user| user.name.as_str()).collect();
    let (kept, dropped): (Vec<_>, Vec<_>) = known.users.iter().partition(|(name, _)| listed.contains(name.as_str()));
    let mut handled_homes: HashSet<&str> = kept.into_iter().map(|(_, user)| user.home.as_str()).collect();
    let mut users = Vec::new();
    for (name, user) in dropped.into_iter().filter(|(_, user)| homes.contains(user.home.trim_end_matches('/'))) {
        let failure = || format!("cannot withdraw the SSH keys of {name}");
        let [_, agent_keys] = read_keys(root, &user.home).context(failure)?;
        if !agent_keys.is_empty() && handled_homes.insert(&user.home) {
            users.push(Located::new(User { name: name.clone(), ..User::default() }, &Place::whole("no longer wanted")));
        }
    }
    add_ssh_keys(root, &users, &mut desired.items)
}

fn read_keys(root: &Root, home: &str) -> Result<[String; 2]> {
    // The user controls these names, and must not be able to aim root's reads and writes elsewhere.
    for path in FOLDERS.into_iter().chain([ALL, OWN]).map(|name| format!("{home}/{name}")) {
        let found = root.inspect(&root.resolve_entry(&path)?)?;
        if found.is_some_and(|found| found.is_symlink() || (found.is_file() && FileAttributes::of(&found).links > 1)) {
            return Err(Error::failed(format!("{path} is a link; remove it, or write the keys as a file of your own")));
        }
    }
    let mut options = File::options();
    #[cfg(target_os = "linux")]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK);
    let mut read = |name: &str| {
        let path = format!("{home}/{name}");
        let mut bytes = Vec::new();
        let file = options.read(true).open(root.resolve_entry(&path)?);
        if_present(file.and_then(|mut file| file.read_to_end(&mut bytes))).context(|| format!("cannot read {path}"))?;
        Result::<_>::Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok([read(ALL)?, read(OWN)?])
}
