//! Makes each file, link and folder whole in staging, and durable. A failure here leaves the node's files as they were.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, fchown, lchown, symlink};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::thread;

use nix::unistd::getegid;

use crate::base::error::{Context, Result};
use crate::base::parallel::{in_shares, lock};
use crate::base::paths;
use crate::desired::model::{Contents, Kind};
use crate::host::{FileAttributes, Ids, Root, Staging, sync};
use crate::remote::fetch::{Blob, SMALL, Spool};
use crate::write::changes::Change;
use crate::write::manifest::{Look, Manifest};
use crate::write::undo::{Undo, UndoEntry};

const FILES_A_THREAD: usize = 200;
const THREADS: usize = 8;
static OWN_GROUP: LazyLock<u32> = LazyLock::new(|| getegid().as_raw());

pub struct Staged<'a> {
    pub(super) root: &'a Root,
    staging: &'a Staging,
    /// In the order in which they are made.
    pub(super) changes: Vec<StagedChange<'a>>,
}

pub(super) struct StagedChange<'a> {
    pub change: Change<'a>,
    /// What is to be renamed to the target.
    pub staged: Option<PathBuf>,
    pub old: Option<Box<Replaced>>,
}

/// Where what is replaced waits until the change has ended.
pub(super) enum Replaced {
    /// It has this second name, so the path is never without the old or the new.
    AlsoAt(PathBuf),
    MovedTo(PathBuf),
}

/// Everything staged is on the disk, so no power cut can leave a renamed file short.
pub struct Flushed<'a>(Staged<'a>);

impl<'a> Staged<'a> {
    pub fn new(root: &'a Root, staging: &'a Staging, changes: Vec<Change<'a>>) -> Result<Self> {
        let due = changes.into_iter().filter(|change| change.put.is_some() || change.sets_attributes_in_place());
        let mut changes = Vec::from_iter(due.map(|change| StagedChange { change, staged: None, old: None }));
        changes.sort_by_cached_key(|prepared| placing_order(&prepared.change));
        let threads = match changes.len() / FILES_A_THREAD {
            0 | 1 => 1,
            worthwhile => thread::available_parallelism().map_or(1, usize::from).min(worthwhile).min(THREADS),
        };
        let adopted = Mutex::default();
        in_shares(&mut changes, threads, |prepared| prepared.prepare(staging, &adopted))?;
        Ok(Self { root, staging, changes })
    }

    /// Records the `Look` of each file that is large or was appended to, since that does not follow from what was wanted.
    pub fn describe(&self, manifest: &mut Manifest) -> Result<()> {
        for StagedChange { change, staged, .. } in &self.changes {
            if let (Some(Kind::File(Contents::Whole(blob))), Some(staged)) = (&change.put, staged)
                && let Some(record) = manifest.paths.get_mut(&change.path)
                && record.wanted.is_some()
                && record.edits.look.is_none()
                && (!record.additions.is_empty() || blob.size()? > SMALL as u64)
            {
                // Any user but root is kept out by a mode such as 0200.
                record.written = Look::of(&change.path, staged, self.root.inspect(staged)?.as_ref()).ok();
            }
        }
        Ok(())
    }

    /// Adds one of the agent's own records, unless the disk has it as it is.
    pub fn add_record(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        if self.root.read(path)?.is_some_and(|found| found == bytes) {
            return Ok(());
        }
        let (mut file, spooled) = Spool::create(self.staging)?;
        file.write_all(bytes).context(|| format!("cannot write {path}"))?;
        let change = Change::of_record(self.root, path, Blob::Spooled(spooled))?;
        let mut prepared = StagedChange { change, staged: None, old: None };
        prepared.prepare(self.staging, &Mutex::default())?;
        self.changes.push(prepared);
        Ok(())
    }

    /// Also writes down what is about to happen.
    pub fn flush(self, undo: &mut Undo) -> Result<Flushed<'a>> {
        if self.changes.is_empty() {
            return Ok(Flushed(self));
        }
        let entries = self.changes.iter().flat_map(|prepared| prepared.entries(self.root));
        // After a power cut in the flush, a staged file that was lost looks like one that was renamed. That does harm
        // only where something of the old tree is still at its target, so only then does the log wait for the flush.
        if self.changes.iter().any(|prepared| matches!(prepared.old.as_deref(), Some(Replaced::MovedTo(_)))) {
            self.sync(&[])?;
            undo.note_durably(entries)?;
        } else {
            undo.note(entries)?;
            self.sync(&[&undo.path()?, &self.root.resolve(paths::STATE_DIRECTORY)?])?;
        }
        Ok(Flushed(self))
    }

    /// What is under /run outlives no power cut.
    pub(super) fn for_run_only(self) -> Flushed<'a> {
        Flushed(self)
    }

    /// `more` lie beside the main area.
    fn sync(&self, more: &[&Path]) -> Result<()> {
        let files = self.changes.iter().filter(|prepared| matches!(prepared.change.put, Some(Kind::File(_))));
        let staged = files.filter_map(|prepared| prepared.staged.as_deref());
        // The areas themselves count: a staged link or folder is flushed only through its directory.
        let areas = self.staging.areas();
        let areas: Vec<_> = areas.iter().map(PathBuf::as_path).collect();
        let paths: Vec<_> = staged.chain(areas.iter().chain(more).copied()).collect();
        sync::all(&paths, &areas)
    }
}

impl StagedChange<'_> {
    fn prepare(&mut self, staging: &Staging, adopted: &Mutex<HashSet<PathBuf>>) -> Result<()> {
        let change = &self.change;
        let Some(put) = &change.put else { return Ok(()) };
        let area = staging.area_for(&change.anchor)?;
        if !matches!(put, Kind::Absent) {
            let staged = stage(change, staging, &area, adopted);
            self.staged = Some(staged.context(|| format!("cannot write {}", change.path))?);
        }
        if let Some(found) = &change.found {
            let name = staging.new_name(&area);
            let is_renamed_over = !found.metadata.is_dir() && !matches!(put, Kind::Absent | Kind::Directory);
            // Some file systems have no hard links.
            let is_linked = is_renamed_over && fs::hard_link(&change.target, &name).is_ok();
            self.old = Some(Box::new(if is_linked { Replaced::AlsoAt(name) } else { Replaced::MovedTo(name) }));
        }
        Ok(())
    }

    /// What takes it back.
    fn entries(&self, root: &Root) -> impl Iterator<Item = UndoEntry> + use<> {
        let target = root.shown(&self.change.target);
        let staged = self.staged.as_ref().map(|staged| root.shown(staged));
        let entries = match (self.old.as_deref(), staged, &self.change.found) {
            (Some(Replaced::AlsoAt(kept)), Some(staged), _) => {
                [Some(UndoEntry::Replace(staged, target, root.shown(kept))), None]
            }
            (Some(Replaced::MovedTo(aside)), staged, _) => {
                let create = staged.map(|staged| UndoEntry::Create(staged, target.clone()));
                [Some(UndoEntry::MoveAside(target, root.shown(aside))), create]
            }
            (_, Some(staged), _) => [Some(UndoEntry::Create(staged, target)), None],
            (_, None, Some(found)) => {
                let FileAttributes { mode, user, group, .. } = found.attributes();
                [Some(UndoEntry::Attributes { target, mode, user, group }), None]
            }
            (_, None, None) => [None, None],
        };
        entries.into_iter().flatten()
    }
}

impl<'a> Flushed<'a> {
    pub(super) fn staged(&self) -> &Staged<'a> {
        &self.0
    }
}

/// Removals, then folders from the outside in, then files and symbolic links, and last the hard links to those.
fn placing_order(change: &Change) -> (u8, usize) {
    match (&change.put, change.item.map(|item| &item.kind)) {
        (Some(Kind::Absent), _) => (0, 0),
        (Some(Kind::Directory), _) | (_, Some(Kind::Directory)) => (1, change.target.components().count()),
        (Some(Kind::HardLink(_)), _) => (3, 0),
        _ => (2, 0),
    }
}

/// `adopted` are the spooled files that are to be renamed into place as they are.
fn stage(change: &Change, staging: &Staging, area: &Path, adopted: &Mutex<HashSet<PathBuf>>) -> io::Result<PathBuf> {
    let Ids { user, group } = change.ids;
    let (file, path) = match &change.put {
        Some(Kind::File(Contents::Whole(Blob::Spooled(path))))
            if path.starts_with(area) && lock(adopted).insert(path.clone()) =>
        {
            (File::open(path)?, path.clone())
        }
        Some(Kind::File(Contents::Whole(blob))) => {
            let (mut file, path) = staging.create(area)?;
            match blob {
                Blob::Memory(bytes) => file.write_all(bytes.expose())?,
                Blob::Spooled(other) => drop(io::copy(&mut File::open(other)?, &mut file)?),
            }
            (file, path)
        }
        Some(Kind::Symlink(target)) => {
            let path = staging.new_name(area);
            symlink(target, &path)?;
            lchown(&path, user, group)?;
            return Ok(path);
        }
        Some(Kind::HardLink(_)) => return staging.create(area).map(|(_, path)| path),
        Some(Kind::Directory) => return stage_folder(change, staging.new_name(area)),
        _ => return Err(io::Error::other("its contents are not at hand")),
    };
    // The owner goes first, because changing it clears the setuid bit.
    if user.is_some_and(|user| user != 0) || group.is_some_and(|group| group != *OWN_GROUP) {
        fchown(&file, user, group)?;
    }
    file.set_permissions(Permissions::from_mode(change.mode.map_or(0o644, |mode| mode.0)))?;
    Ok(path)
}

/// Its owner can enter it, until all that belongs in it is there.
fn stage_folder(change: &Change, path: PathBuf) -> io::Result<PathBuf> {
    const SETGID: u32 = 0o2000;
    let mode = change.mode.map_or(0o755, |mode| mode.0) | 0o700;
    DirBuilder::new().mode(mode).create(&path)?;
    // As it would if it were made in its place.
    let above = FileAttributes::of(&change.anchor.metadata()?);
    if above.mode.0 & SETGID != 0 && lchown(&path, None, Some(above.group)).is_ok() {
        fs::set_permissions(&path, Permissions::from_mode(mode | SETGID))?;
    }
    Ok(path)
}
