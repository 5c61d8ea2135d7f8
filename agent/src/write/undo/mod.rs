//! What takes a change back. It is written down before the change is made, so the next run can follow it after a kill.
//!
//! The log is `paths::UNDO`, with one entry a line. A change has happened for good once its log is gone.

mod files;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

pub use files::{move_tree, put_back, restore_attributes, set_attributes};
use serde::{Deserialize, Serialize};

use crate::base::error::{Context, Error, Result};
use crate::base::paths;
use crate::config::spec::Mode;
use crate::desired::static_pod::StaticPod;
use crate::host::store::open_regular;
use crate::host::{self, Root, if_present, sync};
use crate::write::encoding::VERSION;

/// A stored format. Paths are the node's.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum UndoEntry {
    /// The first line.
    Begin {
        version: u32,
        boot_id: Option<String>,
    },
    /// For the history: which revision this change would have been.
    Attempt {
        name: Option<String>,
        revision: String,
    },

    /// `(staged, target)`: a rename to where nothing is. It has happened if `staged` is gone.
    Create(String, String),
    /// `(staged, target, kept)`: a rename over a file, of which `kept` is one more name.
    Replace(String, String, String),
    /// `(target, aside)`: a rename into staging.
    MoveAside(String, String),
    /// The mode and the owner that `target` had.
    Attributes {
        target: String,
        mode: Mode,
        user: u32,
        group: u32,
    },
    /// Another program is about to change `target`.
    Copied {
        copy: String,
        target: String,
    },
    /// Another program may be about to make this file, or this empty folder.
    Absent(String),
    /// The same, of a folder with all in it.
    AbsentTree(String),
    /// A program and its arguments, which undo what another did.
    Run(Vec<String>),

    /// `path` is below /proc/sys.
    Sysctl {
        path: String,
        value: String,
    },
    /// It was not loaded.
    Module(String),
    Unit(UnitBefore),
    /// It is about to read its files again.
    Reloaded(String),
    /// A static pod as it was, which is about to be started afresh.
    Pod(StaticPod),
    /// The Node's values of the labels that are about to change.
    Labels(BTreeMap<String, Option<String>>),
    /// The cluster's CA as discovery had stored it.
    Authority(String),
    /// kubelet was held.
    Held,
    /// What has no way back, as a sentence for the user.
    Stays(String),
}

/// A unit that the change may start, stop or restart.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UnitBefore {
    pub name: String,
    pub was_running: bool,
    /// `UnitState::start_mark`.
    pub start_mark: String,
}

/// The log of the change that is under way. It exists from its first entry on.
pub struct Undo {
    root: Root,
    file: Option<File>,
}

impl Undo {
    pub fn new(root: &Root) -> Self {
        Self { root: root.clone(), file: None }
    }

    pub fn path(&self) -> Result<PathBuf> {
        self.root.resolve(paths::UNDO)
    }

    /// A power cut may lose them, until the log has been flushed.
    pub fn note(&mut self, entries: impl IntoIterator<Item = UndoEntry>) -> Result<()> {
        let failure = || format!("cannot write {}; check that the disk has room", paths::UNDO);
        let mut entries = entries.into_iter().peekable();
        if entries.peek().is_none() {
            return Ok(());
        }
        let begin = self.file.is_none().then(|| UndoEntry::Begin { version: VERSION, boot_id: host::boot_id() });
        let path = self.path()?;
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(open_regular(&path, 0o600).context(failure)?),
        };
        let mut writer = BufWriter::new(file);
        for entry in begin.into_iter().chain(entries) {
            serde_json::to_writer(&mut writer, &entry).context(failure)?;
            writer.write_all(b"\n").context(failure)?;
        }
        writer.flush().context(failure)
    }

    pub fn note_durably(&mut self, entries: impl IntoIterator<Item = UndoEntry>) -> Result<()> {
        self.note(entries)?;
        if self.file.is_none() {
            return Ok(());
        }
        let log = self.path()?;
        let folder = self.root.resolve(paths::STATE_DIRECTORY)?;
        sync::one(&log)?;
        sync::one(&folder)
    }

    /// Ends the change, whether it has been made or taken back.
    pub fn close(&mut self) -> Result<()> {
        self.file = None;
        let removed = if_present(std::fs::remove_file(self.path()?));
        match removed.context(|| format!("cannot remove {}", paths::UNDO))? {
            Some(()) => sync::one(&self.root.resolve(paths::STATE_DIRECTORY)?),
            None => Ok(()),
        }
    }

    /// `None` if no change is under way.
    pub fn read(&self) -> Result<Option<Vec<UndoEntry>>> {
        let Some(log) = self.root.read(paths::UNDO)? else { return Ok(None) };
        // A line that was cut short was never acted on, and neither was any after it.
        let lines = log.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let entries = Vec::from_iter(lines.map_while(|line| serde_json::from_slice(line).ok()));
        match entries.first() {
            Some(UndoEntry::Begin { version, .. }) if *version > VERSION => Err(Error::failed(format!(
                "a later nodeboot was cut short in a change, which {} describes; run that one again",
                paths::UNDO
            ))),
            _ => Ok(Some(entries)),
        }
    }
}

impl UndoEntry {
    /// The path whose contents it is about.
    pub fn written_path(&self) -> Option<&str> {
        match self {
            Self::Create(_, target) | Self::Replace(_, target, _) | Self::MoveAside(target, _) => Some(target),
            _ => None,
        }
    }
}
