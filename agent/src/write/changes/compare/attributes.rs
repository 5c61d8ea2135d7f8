//! The mode and the owner that a path is to have.

use std::collections::HashMap;

use crate::base::error::{Error, Result};
use crate::config::spec::{Mode, Owner};
use crate::desired::model::{Contents, Item, Kind};
use crate::host::{Accounts, Ids, Root, is_privileged};
use crate::write::changes::accounts::{AccountChange, GroupOrUser};
use crate::write::changes::change::{Action, Change};
use crate::write::changes::rules::{OnEdit, Removes, Rules};
use crate::write::manifest::{Had, PriorState, Record};

const ROOT: Ids = Ids { user: Some(0), group: Some(0) };

pub struct Owners<'a> {
    known: &'a Accounts,
    /// Whether each account that is made or deleted first will exist, by its kind and name.
    coming: HashMap<(&'static str, &'a str), bool>,
    /// In a folder, anyone but root has no owners to set.
    are_set: bool,
}

impl<'a> Owners<'a> {
    pub fn new(root: &Root, known: &'a Accounts, accounts: &'a [AccountChange<'a>]) -> Self {
        let mut coming = HashMap::new();
        for AccountChange { account, action } in accounts {
            if !matches!(action, Action::Create | Action::Remove) {
                continue;
            }
            coming.insert((account.kind(), account.name()), *action == Action::Create);
            if let (GroupOrUser::User(user), Action::Create) = (account, action)
                && !user.no_user_group
                && user.primary_group.is_none()
            {
                coming.insert(("group", &user.name), true);
            }
        }
        Self { known, coming, are_set: root.is_live() || is_privileged() }
    }

    /// `None` for an account that is yet to be made.
    fn ids(&self, owner: &Owner, path: &str) -> Result<Option<Ids>> {
        let names = [("user", &owner.user), ("group", &owner.group)];
        let mut is_yet_to_be_made = false;
        for (kind, name) in names {
            let Some(name) = name.as_deref().filter(|name| !name.is_empty()) else { continue };
            let alone = if kind == "user" {
                Owner { group: None, ..owner.clone() }
            } else {
                Owner { user: None, ..owner.clone() }
            };
            match (self.known.ids(&alone).is_ok(), self.coming.get(&(kind, name))) {
                (false, Some(true)) => is_yet_to_be_made = true,
                (true, None | Some(true)) => {}
                _ => {
                    let advice = format!("which does not exist; add it under `{kind}s`");
                    return Err(Error::failed(format!("{path} is to belong to the {kind} `{name}`, {advice}")));
                }
            }
        }
        Ok(if is_yet_to_be_made { None } else { self.known.ids(owner).ok() })
    }
}

pub fn compare(
    item: &Item,
    change: &mut Change,
    earlier: Option<&Record>,
    record: &mut Record,
    owners: &Owners,
    rules: Rules,
) -> Result<()> {
    let is_kind = |found: &std::fs::Metadata| match item.kind {
        Kind::File(_) => found.is_file(),
        Kind::Directory => found.is_dir() && change.put.is_none(),
        _ => found.is_symlink(),
    };
    let found = change.found.as_deref().filter(|found| is_kind(&found.metadata));
    // Hard links and removals have no attributes to set. Nor has a path that an edit has made something else of.
    if matches!(item.kind, Kind::HardLink(_) | Kind::Absent) || (found.is_none() && change.put.is_none()) {
        return Ok(());
    }
    let pruned = earlier.filter(|earlier| rules.removes == Removes::All && earlier.before == PriorState::Nothing);
    // What an earlier document gave one of the image's own files or folders goes with that document.
    let gave_any =
        earlier.is_some_and(|earlier| earlier.mode.is_some() || earlier.owner.is_some()) && !record.is_secret;
    let had = if gave_any && rules.removes == Removes::All { record.had } else { None };
    let (usual_mode, usual_ids) = match (&item.kind, found) {
        (Kind::File(Contents::Added(_) | Contents::Kept) | Kind::Directory, Some(_)) if had.is_some() => {
            (had.map(|had| had.mode), had.map(Had::ids).unwrap_or_default())
        }
        (Kind::File(Contents::Added(_)), Some(_)) if gave_any && pruned.is_some() => (Some(item.mode_if_new), ROOT),
        (Kind::File(Contents::Added(_) | Contents::Kept), Some(found)) => (Some(found.attributes().mode), found.ids()),
        (Kind::File(_), _) => (Some(item.mode_if_new), ROOT),
        (Kind::Directory, _) => {
            let gave_mode = pruned.is_some_and(|earlier| earlier.mode.is_some());
            let gave_owner = pruned.is_some_and(|earlier| earlier.owner.is_some());
            (gave_mode.then_some(Mode(0o755)), if gave_owner { ROOT } else { Ids::default() })
        }
        _ => (None, Ids::default()),
    };
    let is_whole = matches!(item.kind, Kind::File(Contents::Whole(_) | Contents::Unopened));
    record.mode = if is_whole { item.mode.or(usual_mode) } else { item.mode };
    record.owner = item.owner.clone();
    // A folder that was there before the archive keeps its mode, and its owner too if the archive only implies it.
    if item.is_member() && matches!(item.kind, Kind::Directory) && found.is_some() && record.before == PriorState::Same
    {
        record.mode = None;
        record.owner = if item.mode.is_some() { item.owner.clone() } else { None };
    }

    let edited = if rules.on_edit == OnEdit::Overwrite { None } else { earlier };
    record.edits.mode = edited.filter(|earlier| earlier.mode == record.mode).and_then(|earlier| earlier.edits.mode);
    record.edits.owner =
        edited.filter(|earlier| earlier.owner == record.owner).and_then(|earlier| earlier.edits.owner.clone());
    change.mode = record.edits.mode.or(record.mode).or(usual_mode);
    if owners.are_set {
        let owner = record.edits.owner.as_ref().or(record.owner.as_ref());
        let ids = match owner {
            Some(owner) => owners.ids(owner, &change.path)?,
            None => Some(Ids::default()),
        };
        let given = ids.unwrap_or_default();
        change.ids = Ids { user: given.user.or(usual_ids.user), group: given.group.or(usual_ids.group) };
        change.has_new_owner = found.is_some_and(|found| ids.is_none() || !change.ids.are_those_of(found.attributes()));
    }
    if change.action == Action::Keep && differ(change) {
        change.action = Action::Update;
    }
    Ok(())
}

/// Whether the wanted mode or owner differs from that of what is found.
pub fn differ(change: &Change) -> bool {
    let now = change.found.as_ref().map(|found| found.attributes().mode);
    change.has_new_owner || change.mode.zip(now).is_some_and(|(wanted, now)| wanted != now)
}
