//! The node's users and groups, as its tables have them.

use std::collections::HashMap;

use super::{FileAttributes, Root};
use crate::base::error::Result;
use crate::config::spec::{Owner, User};

/// The tables, as they are started in a folder that has none.
pub const BARE_TABLES: [(&str, &str, u32); 4] = [
    ("/etc/shadow", "root:*:::::::\n", 0o600),
    ("/etc/gshadow", "root:*::\n", 0o600),
    ("/etc/group", "root:x:0:\n", 0o644),
    ("/etc/passwd", "root:x:0:0:root:/root:/bin/sh\n", 0o644),
];

/// `None` leaves that one as it is.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Ids {
    pub user: Option<u32>,
    pub group: Option<u32>,
}

pub struct UserEntry {
    pub uid: u32,
    pub gid: u32,
    pub gecos: String,
    pub home: String,
    pub shell: String,
}

pub struct GroupEntry {
    pub gid: u32,
    pub members: Vec<String>,
}

pub struct Accounts {
    root: Root,
    pub users: HashMap<String, UserEntry>,
    pub groups: HashMap<String, GroupEntry>,
}

impl Ids {
    /// The owner to give a copy of a file. Only root can choose one.
    pub fn for_copy_of(FileAttributes { user, group, .. }: FileAttributes) -> Self {
        if super::is_privileged() { Self { user: Some(user), group: Some(group) } } else { Self::default() }
    }

    pub fn are_those_of(self, found: FileAttributes) -> bool {
        self.user.is_none_or(|user| user == found.user) && self.group.is_none_or(|group| group == found.group)
    }
}

impl Accounts {
    pub fn read(root: &Root) -> Result<Self> {
        let users = table(root, "/etc/passwd", |fields| {
            let [_, uid, gid, gecos, home, shell] = fields else { return None };
            let [gecos, home, shell] = [gecos, home, shell].map(ToString::to_string);
            Some(UserEntry { uid: uid.parse().ok()?, gid: gid.parse().ok()?, gecos, home, shell })
        })?;
        let groups = table(root, "/etc/group", |fields| {
            let [_, gid, members] = fields else { return None };
            Some(GroupEntry { gid: gid.parse().ok()?, members: members.split(',').map(String::from).collect() })
        })?;
        Ok(Self { root: root.clone(), users, groups })
    }

    /// `shadow` is /etc/shadow or /etc/gshadow.
    pub fn password_hash(&self, shadow: &str, name: &str) -> Option<String> {
        table(&self.root, shadow, |fields| fields.first().map(ToString::to_string)).ok()?.remove(name)
    }

    /// The error is the kind of account that does not exist, and its name.
    pub fn ids<'a>(&self, owner: &'a Owner) -> Result<Ids, (&'static str, &'a str)> {
        let without_lookup = |name: &str| if name == "root" { Some(0) } else { name.parse().ok() };
        let uid = |name: &'a str| {
            without_lookup(name).or_else(|| self.uid_and_gid(name).map(|(uid, _)| uid)).ok_or(("user", name))
        };
        let gid = |name: &'a str| match (name, owner.user.as_deref()) {
            // An empty group stands for the user's primary group.
            ("", Some(login)) => self.uid_and_gid(login).map(|(_, gid)| gid).ok_or(("user", login)),
            _ => self.gid(name).or(without_lookup(name)).ok_or(("group", name)),
        };
        Ok(Ids {
            user: owner.user.as_deref().map(uid).transpose()?,
            group: owner.group.as_deref().map(gid).transpose()?,
        })
    }

    fn uid_and_gid(&self, name: &str) -> Option<(u32, u32)> {
        self.users.get(name).map(|user| (user.uid, user.gid)).or_else(|| self.other_user(name))
    }

    pub fn gid(&self, name: &str) -> Option<u32> {
        name.parse().ok().or_else(|| self.groups.get(name).map(|group| group.gid)).or_else(|| self.other_group(name))
    }

    /// Where a user's home will be, and the folder whose contents it will have.
    pub fn home(&self, user: &User) -> Result<(String, Option<String>)> {
        let defaults = self.root.text("/etc/default/useradd")?;
        let default = |key: &str, usual: &str| {
            let value = defaults.lines().rev().find_map(|line| line.trim().strip_prefix(key));
            value.unwrap_or(usual).trim_end_matches('/').to_owned()
        };
        let current_home = self.users.get(&user.name).map(|entry| entry.home.trim_end_matches('/').to_owned());
        let path = user
            .home_dir
            .clone()
            .or(current_home.clone())
            .unwrap_or_else(|| format!("{}/{}", default("HOME=", "/home"), user.name));
        let path = path.trim_end_matches('/').to_owned();
        let contents_from = if self.root.exists(&path) {
            Some(path.clone())
        } else if !self.root.is_live() && !super::is_privileged() {
            None
        } else if let Some(current_home) = current_home {
            self.root.exists(&current_home).then_some(current_home)
        } else if user.no_create_home {
            None
        } else {
            Some(default("SKEL=", "/etc/skel"))
        };
        Ok((path, contents_from))
    }

    /// The running system may know accounts that are in no table.
    fn other_user(&self, name: &str) -> Option<(u32, u32)> {
        if !self.root.is_live() {
            return None;
        }
        #[cfg(target_os = "linux")]
        return nix::unistd::User::from_name(name).ok()?.map(|user| (user.uid.as_raw(), user.gid.as_raw()));
        #[cfg(not(target_os = "linux"))]
        (name == "root").then_some((0, 0))
    }

    fn other_group(&self, name: &str) -> Option<u32> {
        if !self.root.is_live() {
            return None;
        }
        #[cfg(target_os = "linux")]
        return nix::unistd::Group::from_name(name).ok()?.map(|group| group.gid.as_raw());
        #[cfg(not(target_os = "linux"))]
        (name == "root").then_some(0)
    }
}

/// `entry` takes the fields that follow the name. Of two lines with one name, the first counts.
fn table<T>(root: &Root, path: &str, entry: impl Fn(&[&str]) -> Option<T>) -> Result<HashMap<String, T>> {
    let bare =
        || BARE_TABLES.iter().find(|(name, ..)| *name == path).map(|(_, text, _)| (*text).into()).unwrap_or_default();
    let bytes = root.read(path)?.unwrap_or_else(bare);
    let line = |line: &str| {
        let (name, rest) = line.split_once(':')?;
        Some((name.to_owned(), entry(&rest.split(':').collect::<Vec<_>>())?))
    };
    Ok(String::from_utf8_lossy(&bytes).lines().rev().filter_map(line).collect())
}
