//! One wanted path against what is there, and what the manifest knows of it.

mod attributes;
mod contents;

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use self::contents::ContentsDifference;
use super::accounts::AccountChange;
use super::change::{Action, Change, ExistingPath};
use super::layout::PathLayout;
use super::rules::{Empties, OnEdit, Removes, Rules};
use crate::base::error::{Error, Result};
use crate::base::paths;
use crate::config::spec::Opaque;
use crate::desired::model::{Author, Contents, Item, Kind};
use crate::host::{Accounts, Root};
use crate::remote::fetch::Blob;
use crate::write::manifest::{Addition, Look, Manifest, PriorState, Record};

pub struct Comparison<'a, 'b> {
    root: &'b Root,
    owners: attributes::Owners<'b>,
    manifest: &'b mut Manifest,
    rules: Rules,
    state_directory: PathBuf,
    /// What no entry asks for: missing parents, and copies of what is replaced.
    implied: Vec<Change<'a>>,
}

impl<'a, 'b> Comparison<'a, 'b> {
    pub fn new(
        root: &'b Root,
        known: &'b Accounts,
        accounts: &'b [AccountChange<'b>],
        manifest: &'b mut Manifest,
        rules: Rules,
    ) -> Result<Self> {
        let owners = attributes::Owners::new(root, known, accounts);
        let state_directory = root.resolve(paths::STATE_DIRECTORY)?;
        Ok(Self { root, owners, manifest, rules, state_directory, implied: Vec::new() })
    }

    /// Fills in `change`, and records it. `linked` is the change at a hard link's target, if there is one.
    pub fn compare(
        &mut self,
        item: &Item,
        change: &mut Change,
        linked: Option<&Change>,
        layout: &PathLayout,
    ) -> Result<()> {
        let earlier = self.earlier(item, change)?;
        change.was_secret = earlier.as_ref().is_some_and(|earlier| earlier.is_secret);
        let difference = contents::compare(self.root, item, change, earlier.as_ref(), self.rules, linked, layout)?;
        let ContentsDifference { put, is_certain, mut record, fits_edits } = difference;
        change.action = Action::Keep;
        let edited =
            earlier.as_ref().filter(|earlier| earlier.edits.look.is_some() && self.rules.on_edit != OnEdit::Overwrite);
        let is_unopened = matches!(item.kind, Kind::File(Contents::Unopened));
        let would_lose_edit = put.is_some() && !fits_edits;
        let edit_decides = match edited {
            // Only its contents can tell whether the edit stays.
            Some(_) if would_lose_edit && is_unopened => {
                change.action = Action::Unknown;
                true
            }
            Some(earlier) if would_lose_edit && is_certain => self.respect_edit(change, earlier, &mut record)?,
            _ => false,
        };
        if !edit_decides {
            self.check_replaceable(item, change, earlier.as_ref(), put.is_some())?;
            if let Some(put) = put {
                change.replace(put);
            }
            self.keep_original(item, change, earlier.as_ref(), &mut record)?;
        }
        attributes::compare(item, change, earlier.as_ref(), &mut record, &self.owners, self.rules)?;
        // In place, a new mode or owner would reach the file's other names too.
        if change.sets_attributes_in_place()
            && let (Kind::File(Contents::Whole(_)), Some(found)) = (&item.kind, change.found.as_deref())
            && found.attributes().links > 1
            && !edit_decides
        {
            change.replace(item.kind.clone());
            self.keep_original(item, change, earlier.as_ref(), &mut record)?;
        }
        if !is_certain && change.found.is_some() && !attributes::differ(change) {
            change.action = Action::Unknown;
        }
        if is_unopened {
            change.put = None;
        } else if item.author != Author::Internal
            && (earlier.is_some() || change.put.is_some() || change.found.is_some())
        {
            self.manifest.paths.insert(change.path.clone(), record);
        }
        Ok(())
    }

    pub fn add_parents(&mut self, child: &Change, missing: Vec<PathBuf>) {
        for target in missing {
            let path = self.root.shown(&target);
            let record = Record { author: Author::Internal, wanted: Some(Look::directory()), ..Record::default() };
            let mut parent =
                Change { target, anchor: child.anchor.clone(), ..Change::unplaced(&path, Author::Internal) };
            parent.replace(Kind::Directory);
            if child.item.is_some_and(|item| item.covers_new_parents) {
                parent.mode = child.mode;
                parent.ids = child.ids;
            }
            self.manifest.paths.entry(path).or_insert(record);
            self.implied.push(parent);
        }
    }

    pub fn into_implied(self) -> Vec<Change<'a>> {
        self.implied
    }

    /// Where the manifest was lost, a text that the file already has is taken to have been appended by the agent.
    fn earlier(&self, item: &Item, change: &Change) -> Result<Option<Record>> {
        Ok(match (self.manifest.paths.get(&change.path), &item.kind) {
            (None, Kind::File(Contents::Added(more))) if self.manifest.is_incomplete && change.found.is_some() => {
                let additions = vec![Addition::new(0, &more.bytes()?)];
                Some(Record { before: PriorState::Same, additions, ..Record::default() })
            }
            (earlier, _) => earlier.cloned(),
        })
    }

    /// Says whether the edit decides what happens.
    fn respect_edit(&self, change: &mut Change, earlier: &Record, record: &mut Record) -> Result<bool> {
        let path = &change.path.clone();
        let found = change.found.as_deref();
        let is_as_edited = |found: Option<&ExistingPath>| {
            let resolved = found.map_or(&change.target, |found| &found.at);
            let look = Look::of(path, resolved, found.map(|found| &found.metadata))?;
            Result::<_>::Ok(Some(look) == earlier.edits.look)
        };
        let copy = ExistingPath::at(self.root, &self.root.resolve_entry(paths::edited(path))?)?;
        match copy {
            _ if earlier.wanted == record.wanted && is_as_edited(found)? => {}
            Some(copy) if earlier.wanted == record.wanted && is_as_edited(Some(&copy))? => {
                change.replace(Kind::File(Contents::Whole(copy.blob())));
            }
            _ if self.rules.on_edit == OnEdit::Conflict => change.action = Action::Conflict,
            _ => {
                tracing::warn!("{path} is written anew, and loses what a script or hook did to it");
                return Ok(false);
            }
        }
        *record = Record { author: record.author, is_secret: record.is_secret, ..earlier.clone() };
        Ok(true)
    }

    /// Fails if what is at the path may not be replaced.
    fn check_replaceable(&self, item: &Item, change: &Change, earlier: Option<&Record>, differs: bool) -> Result<()> {
        let Some(ExistingPath { metadata: found, at }) = change.found.as_deref() else { return Ok(()) };
        let is_unsure = self.manifest.is_incomplete;
        let is_ours = match earlier {
            Some(earlier) => is_unsure || earlier.before != PriorState::Same,
            None => is_unsure && !differs,
        };
        let may_replace = item.overwrite.is_none() || is_ours;
        let is_free = match &item.kind {
            _ if item.overwrite == Some(true) && self.state_directory.starts_with(&change.target) => {
                return Err(Error::failed(format!(
                    "{} holds the agent's own state; remove its `overwrite`",
                    item.path
                )));
            }
            Kind::Directory if item.overwrite == Some(true) => true,
            _ if item.overwrite == Some(true) => {
                let is_new = self.rules.empties == Empties::Replaced && earlier.is_none_or(Record::is_directory);
                let holds_data = is_folder_with_entries(at, found);
                if holds_data && self.rules.empties != Empties::All && !is_new {
                    let advice = "move what it holds, or choose another path";
                    return Err(Error::failed(format!("{} is a directory that is not empty; {advice}", item.path)));
                }
                true
            }
            _ if item.must_be_new && !may_replace => false,
            Kind::Directory => found.is_dir(),
            Kind::File(Contents::Added(_)) if is_ours && self.rules.removes == Removes::All => !found.is_dir(),
            Kind::File(Contents::Added(_) | Contents::Kept) => found.is_file(),
            Kind::Symlink(_) | Kind::HardLink(_) if !differs => true,
            _ => may_replace && !found.is_dir(),
        };
        if is_free {
            return Ok(());
        }
        let advice = self.advice_for_obstacle(
            item,
            at,
            found,
            earlier.is_some_and(|earlier| earlier.before != PriorState::Same),
        );
        Err(Error::failed(format!("{} already exists, as {}; {advice}", item.path, kind_of(found))))
    }

    /// `overwrite` is advised only where it costs no more than the one thing that is in the way.
    fn advice_for_obstacle(&self, item: &Item, at: &Path, found: &Metadata, is_ours: bool) -> String {
        let behind = self.root.resolve(item.path.as_str()).ok();
        let behind = behind.filter(|behind| found.is_symlink() && behind.is_dir());
        let holds_data = is_folder_with_entries(at, found);
        match behind {
            _ if item.is_member() && is_ours => {
                "the archive's member has changed its kind, so move the old one away, and apply again".into()
            }
            _ if item.is_member() => "leave that member out of the archive, or unpack it elsewhere".into(),
            Some(behind) if !is_ours && matches!(item.kind, Kind::Directory) => {
                format!("write {}, the folder that it leads to", self.root.shown(&behind))
            }
            Some(_) if !is_ours => "choose another path, since programs may reach a folder through this link".into(),
            _ if holds_data => "choose another path, since `overwrite: true` would delete all that it holds".into(),
            _ if found.is_file() && found.len() > 0 => {
                "choose another path, since `overwrite: true` would replace what it holds".into()
            }
            _ => "set `overwrite: true` to replace it, or choose another path".into(),
        }
    }

    /// So that what the image had can be put back, once nothing else is wanted there.
    fn keep_original(
        &mut self,
        item: &Item,
        change: &Change,
        earlier: Option<&Record>,
        record: &mut Record,
    ) -> Result<()> {
        let stays = |found: &ExistingPath| match item.kind {
            Kind::Directory => found.metadata.is_dir(),
            Kind::File(Contents::Added(_) | Contents::Kept) => true,
            _ => item.author == Author::Shared || item.author == Author::Internal,
        };
        let Some(found) = change.found.as_deref() else { return Ok(()) };
        if change.put.is_none() || stays(found) || record.before != PriorState::Same {
            return Ok(());
        }
        record.before = if item.path.is_volatile() { PriorState::Nothing } else { PriorState::Lost };
        if found.may_be_copied() && !change.was_secret && !item.path.is_volatile() && !self.rules.is_lenient {
            let mut copy = Change::at(self.root, &paths::original(&change.path), Author::Internal)?;
            copy.replace_with_copy(found)?;
            // What the agent has appended is no part of the original.
            if let Some(earlier) = earlier
                && found.metadata.is_file()
                && !earlier.additions.is_empty()
                && let Some((start, end)) = earlier.around_addition(&found.blob().bytes()?)
            {
                copy.put = Some(Kind::File(Contents::Whole(Blob::Memory(Opaque::new([start, end].concat())))));
            }
            self.implied.push(copy);
            record.before = PriorState::Kept;
        }
        Ok(())
    }
}

fn is_folder_with_entries(at: &Path, found: &Metadata) -> bool {
    found.is_dir() && at.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

fn kind_of(found: &Metadata) -> &'static str {
    match found.file_type() {
        kind if kind.is_dir() => "a directory",
        kind if kind.is_symlink() => "a symbolic link",
        kind if kind.is_file() => "a file",
        _ => "a special file",
    }
}
