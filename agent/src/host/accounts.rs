//! Owners' names → numbers.

use std::collections::HashMap;

use nix::unistd::{Group, User, geteuid};

use super::Root;
use crate::error::{Context, Error, Result};
use crate::spec::Owner;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Ids {
    pub user: Option<u32>,
    pub group: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Database {
    Users,
    Groups,
}

pub struct Accounts<'a> {
    root: &'a Root,
    known: HashMap<(Database, String), u32>,
}

impl<'a> Accounts<'a> {
    pub fn new(root: &'a Root) -> Self {
        Self { root, known: HashMap::new() }
    }

    /// Only root can give a file away. For anyone else there are no owners to set.
    pub fn ids(&mut self, owner: Option<&Owner>, path: &str) -> Result<Ids> {
        let Some(owner) = owner.filter(|_| geteuid().is_root()) else { return Ok(Ids::default()) };
        let mut id =
            |database, name: &Option<String>| name.as_ref().map(|name| self.id(database, name, path)).transpose();
        Ok(Ids { user: id(Database::Users, &owner.user)?, group: id(Database::Groups, &owner.group)? })
    }

    fn id(&mut self, database: Database, name: &str, path: &str) -> Result<u32> {
        if let Some(id) = name.parse().ok().or((name == "root").then_some(0)) {
            return Ok(id);
        }
        let key = (database, name.to_owned());
        if let Some(id) = self.known.get(&key) {
            return Ok(*id);
        }
        let id = self.look_up(database, name)?.ok_or_else(|| {
            let kind = if database == Database::Users { "user" } else { "group" };
            Error::failed(format!(
                "{path} is to belong to the {kind} `{name}`, which does not exist; add it under `{kind}s`"
            ))
        })?;
        self.known.insert(key, id);
        Ok(id)
    }

    fn look_up(&self, database: Database, name: &str) -> Result<Option<u32>> {
        if self.root.is_live() {
            let found = match database {
                Database::Users => User::from_name(name).map(|user| user.map(|user| user.uid.as_raw())),
                Database::Groups => Group::from_name(name).map(|group| group.map(|group| group.gid.as_raw())),
            };
            return found.context(|| format!("cannot look up `{name}`"));
        }
        self.root.account_id(if database == Database::Users { "/etc/passwd" } else { "/etc/group" }, name)
    }
}
