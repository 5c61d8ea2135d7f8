//! Makes many files durable at once.
//!
//! One `syncfs` is the fastest way, but it also waits for all that other programs have written. An
//! `fsync` for each file waits only for ours. The benchmark's `busy` row shows the difference.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Root;
use crate::base::error::{Context, Result};

/// One `fsync` takes about as long as writing this much.
const FSYNC_COST_KIB: usize = 64;
/// Concurrent `fsync`s share their journal commits and cache flushes.
const THREADS: usize = 16;

pub fn one(path: &Path) -> Result<()> {
    fsync(path).context(|| failure(path))
}

/// `paths` are regular files and directories. `places` has a path on each of their file systems.
pub fn all(paths: &[&Path], places: &[&Path]) -> Result<()> {
    if unwritten_kib().is_some_and(|unwritten| unwritten < paths.len() * FSYNC_COST_KIB) {
        return whole_file_systems(places);
    }
    crate::base::parallel::in_shares(&mut paths.to_vec(), THREADS, |path| one(path))
}

pub fn flush_everything(root: &Root) {
    if root.is_live() {
        nix::unistd::sync();
    }
}

fn fsync(path: &Path) -> io::Result<()> {
    match File::open(path) {
        // Any user but root is kept out by a mode such as 0200.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => syncfs(path),
        opened => opened?.sync_all(),
    }
}

fn syncfs(path: &Path) -> io::Result<()> {
    let opened = path.ancestors().find_map(|near| File::open(near).ok()).ok_or(io::ErrorKind::PermissionDenied)?;
    Ok(nix::unistd::syncfs(opened)?)
}

fn whole_file_systems(places: &[&Path]) -> Result<()> {
    let mut devices = HashSet::new();
    for path in places {
        if devices.insert(fs::metadata(path).context(|| failure(path))?.dev()) {
            syncfs(path).context(|| failure(path))?;
        }
    }
    Ok(())
}

/// What all programs have written that is not yet on a disk.
fn unwritten_kib() -> Option<usize> {
    let memory = fs::read_to_string("/proc/meminfo").ok()?;
    let amount = |name| {
        memory.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<usize>().ok())
    };
    Some(amount("Dirty:")? + amount("Writeback:")?)
}

fn failure(path: &Path) -> String {
    format!("cannot flush {} to the disk; check that it is healthy and has room", path.display())
}
