//! What the agent has put on this disk.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Result};
use crate::base::paths;
use crate::config::spec::{Mode, Owner, is_default};
use crate::desired::model::Author;
use crate::host::{FileAttributes, Ids, Root, is_privileged};
use crate::remote::fetch::SMALL;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manifest {
    pub paths: BTreeMap<String, Record>,
    /// An earlier manifest was lost, so there may be files that this one does not know.
    pub is_incomplete: bool,
    /// When scripts and hooks got their turn, in milliseconds since 1970, until their edits are recorded.
    pub unsettled_since: Option<i64>,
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
    pub before: PriorState,
    /// The mode and the owner of what was there before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub had: Option<Had>,
    /// The path under which the original was kept, if a link has given the place another name since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_as: Option<String>,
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
    /// What the agent appended. If there are more, any of them may be what is there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub additions: Vec<Addition>,
    /// What it was appended to is the agent's too: the contents that an earlier document gave the file.
    #[serde(skip_serializing_if = "is_default")]
    pub has_own_base: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub edits: Edits,
}

/// What was at the path before the agent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum PriorState {
    #[default]
    Nothing,
    /// It is still there: the agent has at most set its mode and owner, or appended to it.
    Same,
    /// It is at `paths::original`.
    Kept,
    /// It was too large or too private to keep.
    Lost,
}

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
pub struct Had {
    pub mode: Mode,
    pub user: u32,
    pub group: u32,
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

impl Had {
    pub fn of(FileAttributes { mode, user, group, .. }: FileAttributes) -> Self {
        Self { mode, user, group }
    }

    /// Only root can give a file away.
    pub fn ids(self) -> Ids {
        if is_privileged() { Ids { user: Some(self.user), group: Some(self.group) } } else { Ids::default() }
    }
}

impl Record {
    /// Where a copy is, if it is `Before::Kept`.
    pub fn original(&self, path: &str) -> String {
        paths::original(self.kept_as.as_deref().unwrap_or(path))
    }

    /// Whether all of the file is the agent's, and not only what it appended.
    pub fn is_wholly_own(&self) -> bool {
        (self.additions.is_empty() || self.has_own_base)
            && matches!(self.before, PriorState::Nothing | PriorState::Kept)
    }

    pub fn is_directory(&self) -> bool {
        self.wanted == Some(Look::directory())
    }

    /// What comes before and after the agent's addition, if `contents` has it.
    pub fn around_addition<'a>(&self, contents: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let found = self.additions.iter().filter_map(|addition| addition.split(contents));
        found.min_by_key(|(before, after)| before.len() + after.len())
    }

    /// Whether the path is as the agent left it. With no record of how that was, it counts as intact.
    pub fn is_intact(&self, look: &Look) -> bool {
        self.written.as_ref().or(self.wanted.as_ref()).is_none_or(|expected| expected == look)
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
            let (added, after) = rest.split_at_checked(self.length)?;
            (Self::new(offset, added).sha256 == self.sha256).then_some((before, after))
        };
        let lines = contents.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n').map(|(end, _)| end + 1);
        let at_the_end = contents.len().checked_sub(self.length);
        [self.offset].into_iter().chain(at_the_end).chain(lines.take(LINES_TRIED)).find_map(at)
    }
}

impl Manifest {
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &Record)> {
        self.paths.iter().filter(|(_, record)| record.is_secret).map(|(path, record)| (path.as_str(), record))
    }
}
