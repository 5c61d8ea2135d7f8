//! The agent's own files: records, markers and locks.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::stat::{Mode, umask};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use serde::Serialize;

use super::{Root, if_present, sync};
use crate::base::error::{Context, Error, Result};
use crate::base::paths;

/// Longer than any boot, whose own waits each have a deadline.
const LOCK_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Store {
    root: Root,
}

/// Released when dropped, or when the process ends.
pub struct Lock {
    _file: File,
    /// Another process had it first.
    pub was_contended: bool,
}

impl Store {
    pub fn open(root: &Root) -> Result<Self> {
        // Directories, and what hooks create, must not depend on who started the agent.
        umask(Mode::from_bits_truncate(0o022));
        let store = Self { root: root.clone() };
        store.make_directory(paths::RUN_DIRECTORY)?;
        // On a full or read-only disk this is told later, once the reporters are known.
        let _ = store.make_directory(paths::STATE_DIRECTORY);
        Ok(store)
    }

    pub fn make_directory(&self, directory: &str) -> Result<()> {
        fs::create_dir_all(self.root.resolve(directory)?)
            .context(|| format!("cannot create {directory} (run as root, or give a writable folder as --root)"))
    }

    /// Replaces a file whole. A power cut may undo it.
    pub fn put(&self, path: &str, bytes: &[u8]) -> Result<PathBuf> {
        self.replace(path, bytes, |_| Ok(()))
    }

    /// A file that is for other programs, and that anyone may read.
    pub fn put_public(&self, path: &str, bytes: &[u8]) -> Result<()> {
        let target = self.root.resolve(path)?;
        let created = target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| open_regular(&target, 0o666));
        created
            .and_then(|mut file| file.set_len(0).and_then(|()| file.write_all(bytes)))
            .context(|| format!("cannot create {path}"))
    }

    pub fn append_durably(&self, path: &str, text: &str) -> Result<()> {
        let append = |mut file: File| file.write_all(text.as_bytes()).and_then(|()| file.sync_data());
        open_regular(&self.root.resolve(path)?, 0o600).and_then(append).context(|| format!("cannot write {path}"))
    }

    pub fn put_durably(&self, path: &str, bytes: &[u8]) -> Result<()> {
        sync_parent(&self.replace(path, bytes, File::sync_all)?)
    }

    fn replace(&self, path: &str, bytes: &[u8], flush: fn(&File) -> std::io::Result<()>) -> Result<PathBuf> {
        let target = self.root.resolve_entry(path)?;
        replace_file(&target, bytes, 0o600, flush).context(|| format!("cannot write {path}"))?;
        Ok(target)
    }

    /// Removes a file, a link, or a directory with all in it. Says whether anything was there.
    pub fn remove(&self, path: &str) -> Result<bool> {
        let target = self.root.resolve_entry(path)?;
        let Some(found) = self.root.inspect(&target)? else { return Ok(false) };
        let removed = if found.is_dir() { fs::remove_dir_all(&target) } else { fs::remove_file(&target) };
        removed.map(|()| true).context(|| format!("cannot remove {path}"))
    }

    /// Removes what a process left of the file's replacement, if it was killed in the middle of that.
    pub fn remove_draft(&self, path: &str) -> Result<()> {
        self.remove(&draft_of(Path::new(path)).to_string_lossy()).map(drop)
    }

    /// Takes a shared lock. It never waits long: only `Root::is_locked` takes such a file exclusively, for an instant.
    pub fn share(&self, path: &str) -> Result<Lock> {
        Lock::take(self.open_lock(path)?, path, File::try_lock_shared)
    }

    pub fn lock(&self, path: &str) -> Result<Lock> {
        Lock::take(self.open_lock(path)?, path, File::try_lock)
    }

    fn open_lock(&self, path: &str) -> Result<File> {
        let file = open_regular(&self.root.resolve(path)?, 0o600);
        file.context(|| format!("cannot lock {path} (run as root, or give a writable folder as --root)"))
    }
}

impl Lock {
    /// `file` is open at `path`.
    pub fn take(file: File, path: &str, attempt: fn(&File) -> Result<(), TryLockError>) -> Result<Self> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        let mut was_contended = false;
        while let Err(error) = attempt(&file) {
            if let TryLockError::Error(error) = error {
                return Err(error).context(|| format!("cannot lock {path}"));
            }
            if Instant::now() > deadline {
                return Err(Error::failed(format!(
                    "another nodeboot has held {path} for a day; see `nodeboot status`"
                )));
            }
            if !was_contended {
                was_contended = true;
                tracing::info!("waiting for the run that is under way");
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(Self { _file: file, was_contended })
    }
}

/// Opens a file for appending, and makes it if need be. Opening a FIFO would wait for a reader, for ever.
pub fn open_regular(path: &Path, mode: u32) -> std::io::Result<File> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(std::io::Error::other("it is not a regular file; remove it"));
    }
    File::options().append(true).create(true).mode(mode).open(path)
}

/// For plaintexts on their way, which must touch no disk. It goes when it is dropped.
pub fn folder_in_memory(root: &Root) -> Result<tempfile::TempDir> {
    let created = tempfile::TempDir::new_in(root.resolve(paths::RUN_DIRECTORY)?);
    created.context(|| format!("cannot create a folder in {}", paths::RUN_DIRECTORY))
}

pub fn to_json(record: &impl Serialize) -> Result<Vec<u8>> {
    let mut json = serde_json::to_vec_pretty(record).context(|| "cannot encode the agent's state".into())?;
    json.push(b'\n');
    Ok(json)
}

/// The one way to replace a single file whole. `flush` is given the new one before it takes its place.
pub fn replace_file(
    target: &Path,
    bytes: &[u8],
    mode: u32,
    flush: fn(&File) -> std::io::Result<()>,
) -> std::io::Result<()> {
    let draft = draft_of(target);
    let write = || {
        if_present(fs::remove_file(&draft))?;
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        file.write_all(bytes)?;
        if mode != 0o600 {
            file.set_permissions(fs::Permissions::from_mode(mode))?;
        }
        flush(&file)?;
        swap_in(&draft, target)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn draft_of(target: &Path) -> PathBuf {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    target.with_file_name(format!(".{name}.new"))
}

/// ext4 takes a rename over a file as a request to flush the new one, which costs more than a whole step.
fn swap_in(draft: &Path, target: &Path) -> std::io::Result<()> {
    // Not through nix, which needs glibc 2.28 for this call.
    if !target.is_dir() && renameat_with(CWD, draft, CWD, target, RenameFlags::EXCHANGE).is_ok() {
        return fs::remove_file(draft);
    }
    // There is nothing to swap with yet, or the file system cannot swap.
    fs::rename(draft, target)
}

fn sync_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), sync::one)
}
