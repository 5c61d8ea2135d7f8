//! A folder → a tar archive whose bytes depend only on its names, contents, links and who may read and execute what.

use std::fs::{self, Metadata};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};

use crate::base::limits::{ARCHIVE_BYTES, ARCHIVE_MEMBERS};
use crate::config::spec::Resource;
use crate::remote::fetch::origin::BUFFER;

pub struct FolderEntry {
    /// Below the folder.
    pub name: String,
    pub path: PathBuf,
    pub metadata: Metadata,
}

pub fn check_pins(resource: &Resource) -> Result<(), String> {
    if resource.sha256.is_some() || resource.sha512.is_some() {
        return Err("a folder has no hash; remove it, and `nodeboot pack` pins the archive that it makes".into());
    }
    Ok(())
}

/// Everything below `folder`, sorted by name. No link is followed.
pub fn list(folder: &Path) -> io::Result<Vec<FolderEntry>> {
    let mut all = Vec::new();
    let mut unlisted = vec![(String::new(), folder.to_owned())];
    let mut bytes = 0;
    while let Some((prefix, directory)) = unlisted.pop() {
        for entry in fs::read_dir(&directory).map_err(|error| error_at(&directory, error))? {
            let entry = entry?;
            let path = entry.path();
            let metadata = entry.metadata()?;
            let name = entry.file_name().into_string().ok().filter(|name| !name.contains(char::is_control));
            let name =
                prefix.clone() + &name.ok_or_else(|| error_at(&path, "its name is not plain UTF-8 text; rename it"))?;
            if metadata.is_dir() {
                unlisted.push((format!("{name}/"), path.clone()));
            } else if !metadata.is_file() && !metadata.is_symlink() {
                return Err(error_at(&path, "it is neither a file, a directory nor a link; remove it"));
            }
            if metadata.is_file() {
                bytes += metadata.len();
            }
            all.push(FolderEntry { name, path, metadata });
            if all.len() > ARCHIVE_MEMBERS || bytes > ARCHIVE_BYTES {
                let limit = format!("{ARCHIVE_MEMBERS} members or {} GiB", ARCHIVE_BYTES >> 30);
                return Err(io::Error::other(format!("it is past the limit of {limit}; split it")));
            }
        }
    }
    all.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(all)
}

impl FolderEntry {
    /// Whether it is a link to something that the archive does not bring along.
    pub fn leads_out_of(&self, folder: &Path) -> bool {
        let Ok(target) = fs::read_link(&self.path) else { return false };
        // An absolute link that leads nowhere here can only be meant for the node.
        let (Ok(resolved), Ok(folder)) = (fs::canonicalize(&self.path), fs::canonicalize(folder)) else { return false };
        target.is_absolute() || !resolved.starts_with(folder)
    }
}

pub fn write(folder: &Path, output: impl Write) -> io::Result<()> {
    let all = list(folder)?;
    let mut archive = Builder::new(BufWriter::with_capacity(BUFFER, output));
    for FolderEntry { name, path, metadata } in all {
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
            let mut contents = fs::File::open(&path).map_err(|error| error_at(&path, error))?.take(metadata.len());
            header.set_entry_type(EntryType::Regular);
            archive.append_data(&mut header, name, &mut contents)?;
            if contents.limit() > 0 {
                return Err(error_at(&path, "it changed while it was read; try again"));
            }
        }
    }
    archive.into_inner()?.flush()
}

fn error_at(path: &Path, why: impl std::fmt::Display) -> io::Error {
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
