//! A folder → a tar archive whose bytes depend only on its names, contents, links and who may read and execute what.

use std::fs::{self, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};

use crate::base::limits::{ARCHIVE_BYTES, ARCHIVE_MEMBERS};
use crate::config::spec::Resource;
use crate::remote::fetch::origin::BUFFER;

pub struct Found {
    /// Below the folder.
    pub name: String,
    pub path: PathBuf,
    pub metadata: Metadata,
}

pub fn check_pins(resource: &Resource) -> Result<(), String> {
    match resource.sha256.is_some() || resource.sha512.is_some() {
        true => Err("a folder has no hash; remove it, and `nodeboot pack` pins the archive that it makes".into()),
        false => Ok(()),
    }
}

/// All below it, by name. No link is followed.
pub fn list(folder: &Path) -> io::Result<Vec<Found>> {
    let (mut all, mut waiting, mut bytes) = (Vec::new(), vec![(String::new(), folder.to_owned())], 0);
    while let Some((prefix, directory)) = waiting.pop() {
        for entry in fs::read_dir(&directory).map_err(|error| about(&directory, error))? {
            let entry = entry?;
            let (path, metadata) = (entry.path(), entry.metadata()?);
            let name = entry.file_name().into_string().ok().filter(|name| !name.contains(char::is_control));
            let name =
                prefix.clone() + &name.ok_or_else(|| about(&path, "its name is not plain UTF-8 text; rename it"))?;
            if metadata.is_dir() {
                waiting.push((format!("{name}/"), path.clone()));
            } else if !metadata.is_file() && !metadata.is_symlink() {
                return Err(about(&path, "it is neither a file, a directory nor a link; remove it"));
            }
            bytes += if metadata.is_file() { metadata.len() } else { 0 };
            all.push(Found { name, path, metadata });
            if all.len() > ARCHIVE_MEMBERS || bytes > ARCHIVE_BYTES {
                let limit = format!("{ARCHIVE_MEMBERS} members or {} GiB", ARCHIVE_BYTES >> 30);
                return Err(io::Error::other(format!("it is past the limit of {limit}; split it")));
            }
        }
    }
    all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

impl Found {
    /// Whether it is a link to something that the archive does not bring along.
    pub fn leads_out_of(&self, folder: &Path) -> bool {
        let Ok(target) = fs::read_link(&self.path) else { return false };
        let (behind, folder) = (fs::canonicalize(&self.path), fs::canonicalize(folder));
        // An absolute link that leads nowhere here can only be meant for the node.
        behind.ok().zip(folder.ok()).is_some_and(|(behind, folder)| target.is_absolute() || !behind.starts_with(folder))
    }
}

pub fn write(folder: &Path, output: impl Write) -> io::Result<()> {
    let (all, mut archive) = (list(folder)?, Builder::new(BufWriter::with_capacity(BUFFER, output)));
    for Found { name, path, metadata } in all {
        let mut header = Header::new_gnu();
        let mode = if metadata.is_dir() || is_executable(&metadata) { 0o755 } else { 0o644 };
        header.set_mode(if metadata.is_file() && is_private(&metadata) { mode & 0o700 } else { mode });
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_size(if metadata.is_file() { metadata.len() } else { 0 });
        if metadata.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            archive.append_link(&mut header, name, fs::read_link(path)?)?;
        } else if metadata.is_dir() {
            header.set_entry_type(EntryType::Directory);
            archive.append_data(&mut header, name, io::empty())?;
        } else {
            let mut contents = fs::File::open(&path).map_err(|error| about(&path, error))?.take(metadata.len());
            header.set_entry_type(EntryType::Regular);
            archive.append_data(&mut header, name, &mut contents)?;
            if contents.limit() > 0 {
                return Err(about(&path, "it changed while it was read; try again"));
            }
        }
    }
    archive.into_inner()?.flush()
}

fn about(path: &Path, why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{}: {why}", path.display()))
}

#[cfg(unix)]
fn is_executable(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o100 != 0
}

#[cfg(not(unix))]
fn is_executable(_: &Metadata) -> bool {
    false
}

/// Only its owner may read it.
#[cfg(unix)]
fn is_private(metadata: &Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o044 == 0
}

#[cfg(not(unix))]
fn is_private(_: &Metadata) -> bool {
    false
}
