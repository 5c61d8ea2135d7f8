//! Makes each file and link whole in staging, and durable. A failure here leaves the node's files as they were.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, fchown, lchown, symlink};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};
use std::thread;

use nix::unistd::getegid;

use crate::base::error::{Context, Result};
use crate::base::parallel::{in_shares, lock};
use crate::desired::model::{Contents, Kind};
use crate::host::{Ids, Root, Staging, sync};
use crate::remote::fetch::{Blob, SMALL};
use crate::write::changes::Change;
use crate::write::manifest::{Look, Manifest};

const FILES_A_THREAD: usize = 200;
const THREADS: usize = 8;
static OWN_GROUP: LazyLock<u32> = LazyLock::new(|| getegid().as_raw());

pub struct Staged<'a> {
    pub root: &'a Root,
    pub staging: &'a Staging,
    /// In the order in which they are made, each with its file or symbolic link in staging.
    pub changes: Vec<(Change<'a>, Option<PathBuf>)>,
    records: Vec<PathBuf>,
}

/// Everything staged is on the disk, so no power cut can leave a renamed file short.
pub struct Flushed<'a>(Staged<'a>);

impl<'a> Staged<'a> {
    pub fn new(root: &'a Root, staging: &'a Staging, changes: Vec<Change<'a>>) -> Result<Self> {
        let mut changes: Vec<_> = changes.into_iter().map(|change| (change, None)).collect();
        changes.sort_by_cached_key(|(change, _)| match (&change.put, change.item.map(|item| &item.kind)) {
            // A copy of what is replaced must outlive a cut.
            (Some(Kind::File(_) | Kind::Symlink(_)), _) if !change.is_shown() => (0, 0),
            (Some(Kind::Absent), _) => (0, 1),
            (Some(Kind::Directory), _) | (_, Some(Kind::Directory)) => (1, change.target.components().count()),
            (Some(Kind::HardLink(_)), _) => (3, 0),
            _ => (2, 0),
        });
        let threads = match changes.iter().filter(|(change, _)| change.put.is_some()).count() / FILES_A_THREAD {
            0 | 1 => 1,
            worthwhile => thread::available_parallelism().map_or(1, usize::from).min(worthwhile).min(THREADS),
        };
        let adopted = Mutex::default();
        in_shares(&mut changes, threads, |(change, staged)| {
            if matches!(change.put, Some(Kind::File(_) | Kind::Symlink(_))) {
                let area = staging.area_for(&change.anchor)?;
                *staged =
                    Some(stage(change, staging, &area, &adopted).context(|| format!("cannot write {}", change.path))?);
            }
            Ok(())
        })?;
        Ok(Self { root, staging, changes, records: Vec::new() })
    }

    /// Notes how the files look whose look does not follow from what was wanted.
    pub fn describe(&self, manifest: &mut Manifest) -> Result<()> {
        for (change, staged) in &self.changes {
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

    /// Stages one of the agent's own records, to be flushed with the rest and then put in place by the caller.
    pub fn add_record(&mut self, bytes: &[u8]) -> Result<PathBuf> {
        let created = self.staging.create(self.staging.main_area());
        let path = created.and_then(|(mut file, path)| file.write_all(bytes).map(|()| path));
        let path = path.context(|| "cannot write the agent's state".into())?;
        self.records.extend((!bytes.is_empty()).then(|| path.clone()));
        Ok(path)
    }

    /// `more` lie beside the main area.
    pub fn flush(self, more: &[&Path]) -> Result<Flushed<'a>> {
        let files = self.changes.iter().filter(|(change, _)| matches!(change.put, Some(Kind::File(_))));
        let staged = files.filter_map(|(_, staged)| staged.as_deref()).chain(self.records.iter().map(PathBuf::as_path));
        // The areas themselves count: a staged symbolic link is flushed only through its directory.
        let areas = self.staging.areas();
        let areas: Vec<_> = areas.iter().map(PathBuf::as_path).collect();
        sync::all(&staged.chain(areas.iter().chain(more).copied()).collect::<Vec<_>>(), &areas)?;
        Ok(Flushed(self))
    }
}

impl<'a> Flushed<'a> {
    pub fn staged(&self) -> &Staged<'a> {
        &self.0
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
            return symlink(target, &path).and_then(|()| lchown(&path, user, group)).map(|()| path);
        }
        _ => return Err(io::Error::other("its contents are not at hand")),
    };
    // The owner goes first, because changing it clears the setuid bit.
    if user.is_some_and(|user| user != 0) || group.is_some_and(|group| group != *OWN_GROUP) {
        fchown(&file, user, group)?;
    }
    file.set_permissions(Permissions::from_mode(change.mode.map_or(0o644, |mode| mode.0)))?;
    Ok(path)
}
