//! What the agent has put on this disk.
//!
//! A write step records its manifest beforehand, under another name. While that one exists the step is unfinished, and
//! each path counts as whichever of the two the disk bears out.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Result};
use crate::config::spec::{Mode, Owner, is_default};
use crate::desired::model::Author;
use crate::host::{Accounts, Attributes, Ids, Root, is_privileged};
use crate::remote::fetch::SMALL;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub paths: BTreeMap<String, Record>,
    /// An earlier manifest was lost, so there may be files that this one does not know.
    pub is_incomplete: bool,
    /// When scripts and hooks got their turn, in milliseconds since 1970, until their edits are recorded.
    pub unsettled_since: Option<i64>,
    #[serde(skip)]
    pub is_unfinished: bool,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    #[serde(skip_serializing_if = "is_default")]
    pub author: Author,
    #[serde(skip_serializing_if = "is_default")]
    pub is_secret: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_hard_link: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub before: Before,
    /// What was wanted there. `None` where that is not known, or would give away a secret that is kept off the disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wanted: Option<Look>,
    /// How a file that is large, or was appended to, looked once it was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<Look>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// What the agent appended. Of the first release's two, either may be there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub additions: Vec<Addition>,
    #[serde(skip_serializing_if = "is_default")]
    pub edits: Edits,
}

/// What was at the path before the agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Before {
    #[default]
    Nothing,
    /// It is still there: the agent has at most set its mode and owner, or appended to it.
    Same,
    /// It is at `paths::original`.
    Kept,
    /// It was too large or too private to keep.
    Lost,
}

/// What a boot's scripts and hooks made of the path.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Edits {
    pub look: Option<Look>,
    pub mode: Option<Mode>,
    pub owner: Option<Owner>,
}

/// What is at a path, in short: a small file's hash, a large one's size and time, or a link's target.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Look(pub String);

#[derive(Clone, Deserialize, Serialize)]
pub struct Addition {
    offset: usize,
    length: usize,
    sha256: String,
}

impl Look {
    pub fn absent() -> Self {
        Self("absent".into())
    }

    pub fn directory() -> Self {
        Self("directory".into())
    }

    pub fn symlink(target: &str) -> Self {
        Self(format!("link to {target}"))
    }

    /// Of the node's `path`, which is really `resolved`.
    pub fn of(path: &str, resolved: &Path, found: Option<&Metadata>) -> Result<Self> {
        let look = || match found {
            None => Ok(Self::absent()),
            Some(found) if found.is_dir() => Ok(Self::directory()),
            Some(found) if found.is_symlink() => fs::read_link(resolved).map(|to| Self::symlink(&to.to_string_lossy())),
            Some(found) if found.is_file() && found.len() <= SMALL as u64 => {
                crate::base::digest::of_file(path, fs::File::open(resolved)?).map(Self)
            }
            Some(found) => {
                let time = found.modified()?.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
                Ok(Self(format!("{} bytes at {}", found.len(), time.as_nanos())))
            }
        };
        look().context(|| format!("cannot read {path}"))
    }

    pub fn at(root: &Root, path: &str) -> Result<Self> {
        let resolved = root.resolve_entry(path)?;
        Self::of(path, &resolved, root.inspect(&resolved)?.as_ref())
    }
}

impl Record {
    pub fn is_directory(&self) -> bool {
        self.wanted == Some(Look::directory())
    }

    /// What comes before and after the agent's addition, if `contents` has it.
    pub fn around_addition<'a>(&self, contents: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let found = self.additions.iter().filter_map(|addition| addition.split(contents));
        found.min_by_key(|(before, after)| before.len() + after.len())
    }

    /// Whether the path is as the agent left it. One of which nothing is known is taken to be.
    pub fn is_intact(&self, look: &Look) -> bool {
        self.written.as_ref().or(self.wanted.as_ref()).is_none_or(|own| own == look)
    }
}

impl Addition {
    pub fn new(offset: usize, bytes: &[u8]) -> Self {
        Self { offset, length: bytes.len(), sha256: hex::encode(digest(&SHA256, bytes)) }
    }

    /// That of a file whose contents are left to others.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// What comes before and after it, if it is in `contents`. Edits above it may have moved it to another line.
    fn split<'a>(&self, contents: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        const LINES_TRIED: usize = 1000;
        let at = |offset: usize| {
            let (before, rest) = contents.split_at_checked(offset)?;
            let (own, after) = rest.split_at_checked(self.length)?;
            (Self::new(offset, own).sha256 == self.sha256).then_some((before, after))
        };
        let lines = contents.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n').map(|(end, _)| end + 1);
        let at_the_end = contents.len().checked_sub(self.length);
        [self.offset].into_iter().chain(at_the_end).chain(lines.take(LINES_TRIED)).find_map(at)
    }
}

impl Manifest {
    pub fn finish_reading(mut self, root: &Root, unfinished: Option<Self>) -> Self {
        let Some(unfinished) = unfinished else { return self };
        for (path, mut record) in unfinished.paths {
            let look = Look::at(root, &path).ok().filter(|look| *look != Look::absent());
            if look.is_some_and(|look| record.is_intact(&look)) {
                // Where nothing tells the two apart, either may be what is there.
                if let Some(earlier) = self.paths.remove(&path).filter(|_| record.wanted.is_none()) {
                    record.is_secret |= earlier.is_secret;
                    record.additions.extend(earlier.additions);
                }
                self.paths.insert(path, record);
            }
        }
        Self { is_incomplete: self.is_incomplete || unfinished.is_incomplete, is_unfinished: true, ..self }
    }

    /// Records what has been changed since `unsettled_since` as edits. Gives the paths with new contents.
    pub fn settle(&mut self, root: &Root) -> Result<Vec<String>> {
        let Some(since) = self.unsettled_since.take() else { return Ok(Vec::new()) };
        let (accounts, mut edited) = (Accounts::read(root)?, Vec::new());
        for (path, record) in self.paths.iter_mut().filter(|(_, record)| record.author != Author::Shared) {
            let Ok(resolved) = root.resolve_entry(path) else { continue };
            let nearest = resolved.ancestors().find_map(|near| near.symlink_metadata().ok());
            if nearest.is_none_or(|nearest| Attributes::of(&nearest).changed_ms < since) {
                continue;
            }
            let found = root.inspect(&resolved)?;
            // What the agent cannot read, it cannot have written either.
            let Ok(look) = Look::of(path, &resolved, found.as_ref()) else { continue };
            let now = found.as_ref().filter(|found| !found.is_symlink()).map(Attributes::of);
            let ids = record.owner.as_ref().map_or(Ok(Ids::default()), |owner| accounts.ids(owner)).unwrap_or_default();
            let has_owner = record.owner.is_some() || (record.mode.is_some() && !record.is_directory());
            let ids = Ids { user: ids.user.or(Some(0)), group: ids.group.or(Some(0)) };
            let edits = Edits {
                look: Some(look).filter(|look| !record.is_intact(look)),
                mode: now.map(|now| now.mode).filter(|now| record.mode.is_some_and(|wanted| wanted != *now)),
                owner: now.filter(|now| has_owner && is_privileged() && !ids.are_those_of(*now)).map(owner_of),
            };
            edited.extend((edits.look.is_some() && edits.look != record.edits.look).then(|| path.clone()));
            record.edits = edits;
        }
        Ok(edited)
    }

    pub fn secrets(&self) -> impl Iterator<Item = (&str, &Record)> {
        self.paths.iter().filter(|(_, record)| record.is_secret).map(|(path, record)| (path.as_str(), record))
    }
}

fn owner_of(found: Attributes) -> Owner {
    Owner { user: Some(found.user.to_string()), group: Some(found.group.to_string()) }
}
