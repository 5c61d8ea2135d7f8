//! The users and groups that are wanted, against the node's tables.

use std::collections::{BTreeSet, HashMap};

use super::change::Action;
use crate::base::error::{Error, Result};
use crate::config::spec::{Group, Located, Opaque, User};
use crate::desired::model::Desired;
use crate::host::{Accounts, Root, is_privileged};

#[derive(Clone, Copy)]
pub enum GroupOrUser<'a> {
    Group(&'a Located<Group>),
    User(&'a Located<User>),
}

pub struct AccountChange<'a> {
    pub account: GroupOrUser<'a>,
    pub action: Action,
}

impl<'a> GroupOrUser<'a> {
    /// No password matches it.
    pub const NO_PASSWORD: &'static str = "*";

    pub fn kind(self) -> &'static str {
        if matches!(self, Self::Group(_)) { "group" } else { "user" }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Group(group) => &group.name,
            Self::User(user) => &user.name,
        }
    }
}

/// Groups first, so that users can join them.
pub fn diff<'a>(root: &Root, known: &Accounts, desired: &'a Desired) -> Vec<AccountChange<'a>> {
    let has_password = |shadow: &str, name: &str, wanted: &Option<Opaque>| {
        let Some(wanted) = wanted else { return true };
        // In a folder only root sets passwords, so for anyone else they never differ.
        if !root.is_live() && !is_privileged() {
            return true;
        }
        let hash = wanted.expose();
        let hash = if hash.is_empty() { GroupOrUser::NO_PASSWORD.as_bytes() } else { hash };
        known.password_hash(shadow, name).is_some_and(|now| now.as_bytes() == hash)
    };
    let groups = desired.groups.iter().map(|group| {
        let is_same = known.groups.get(&group.name).map(|now| {
            group.gid.is_none_or(|gid| gid == now.gid)
                && has_password("/etc/gshadow", &group.name, &group.password_hash)
        });
        AccountChange { account: GroupOrUser::Group(group), action: action(group.should_exist, is_same) }
    });
    let users = desired.users.iter().map(|user| {
        let is_same = known.users.get(&user.name).map(|now| {
            let texts = [(&user.gecos, &now.gecos), (&user.home_dir, &now.home), (&user.shell, &now.shell)];
            let joined =
                known.groups.values().filter(|group| group.members.contains(&user.name)).map(|group| Some(group.gid));
            let groups: BTreeSet<_> = user.groups.iter().map(|name| known.gid(name)).collect();
            texts.iter().all(|(wanted, now)| wanted.as_ref().is_none_or(|wanted| wanted == *now))
                && user.uid.is_none_or(|uid| uid == now.uid)
                && user.primary_group.as_ref().is_none_or(|name| known.gid(name) == Some(now.gid))
                && (groups.is_empty() || groups == joined.collect())
                && has_password("/etc/shadow", &user.name, &user.password_hash)
        });
        AccountChange { account: GroupOrUser::User(user), action: action(user.should_exist, is_same) }
    });
    groups.chain(users).collect()
}

pub fn check_groups(known: &Accounts, changes: &[AccountChange]) -> Result<()> {
    let mut made = BTreeSet::new();
    for AccountChange { account, action } in changes {
        if !matches!(action, Action::Create | Action::Update) {
            continue;
        }
        let is_missing = |name: &&String| known.gid(name).is_none() && !made.contains(name.as_str());
        if let GroupOrUser::User(user) = account
            && let Some(group) = user.primary_group.iter().chain(&user.groups).find(is_missing)
        {
            let (place, name) = (&user.place, &user.name);
            return Err(Error::failed(format!(
                "{place}: cannot set up the user {name}: the group '{group}' does not exist; add it under `groups`"
            )));
        }
        if *action == Action::Create {
            made.insert(account.name());
        }
    }
    Ok(())
}

/// The account tools refuse an ID that is taken, and the removal of a group that is a user's primary one.
pub fn check_ids(known: &Accounts, changes: &[AccountChange]) -> Result<()> {
    let users = known.users.iter().map(|(name, user)| (("user", name.as_str()), user.uid));
    let groups = known.groups.iter().map(|(name, group)| (("group", name.as_str()), group.gid));
    let ids: HashMap<_, _> = users.chain(groups).collect();
    let mut holders: HashMap<_, _> = ids.iter().map(|((kind, name), id)| ((*kind, *id), *name)).collect();
    for &AccountChange { account, action } in changes.iter().filter(|change| change.action != Action::Keep) {
        let (kind, name) = (account.kind(), account.name());
        let (place, wanted) = match account {
            GroupOrUser::Group(group) => (&group.place, group.gid),
            GroupOrUser::User(user) => (&user.place, user.uid),
        };
        let refuse = |why: String| Err(Error::failed(format!("{place}: cannot set up the {kind} {name}: {why}")));
        let now = ids.get(&(kind, name)).copied();
        if let (GroupOrUser::Group(_), Action::Remove) = (account, action)
            && let Some((user, _)) = known.users.iter().find(|(_, user)| Some(user.gid) == now)
        {
            return refuse(format!("it is the primary group of {user}; remove only the user, or change that first"));
        }
        let next = if action == Action::Remove { None } else { wanted.or(now) };
        if next != now {
            if let Some(id) = now {
                holders.remove(&(kind, id));
            }
            if let Some(id) = next
                && let Some(holder) = holders.insert((kind, id), name)
            {
                return refuse(format!("the ID {id} belongs to {holder}; choose another"));
            }
        }
    }
    Ok(())
}

/// `is_same` is `None` for an account that does not exist.
fn action(should_exist: Option<bool>, is_same: Option<bool>) -> Action {
    match (should_exist.unwrap_or(true), is_same) {
        (true, None) => Action::Create,
        (true, Some(false)) => Action::Update,
        (true, Some(true)) | (false, None) => Action::Keep,
        (false, Some(_)) => Action::Remove,
    }
}
