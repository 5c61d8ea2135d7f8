//! A folder, addressed by the paths that a node would use.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Tree(PathBuf);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    File { mode: u32, content: Vec<u8> },
    Directory { mode: u32 },
    Link(PathBuf),
}

impl Tree {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// Where `path` really is. A leading slash makes no difference.
    pub fn path(&self, path: &str) -> PathBuf {
        match path.trim_start_matches('/') {
            "" => self.0.clone(),
            inside => self.0.join(inside),
        }
    }

    /// Writes a file, with its parents, and returns where it really is.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(path);
        fs::create_dir_all(path.parent().expect("a parent")).expect("the file's folder");
        fs::write(&path, content).expect("a writable file");
        path.display().to_string()
    }

    pub fn write_executable(&self, path: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.write(path, content);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).expect("a new mode");
        path
    }

    /// True of a dangling link too.
    pub fn exists(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn bytes(&self, path: &str) -> Vec<u8> {
        let found = fs::read(self.path(path));
        found.unwrap_or_else(|error| panic!("{path}: {error}; there are {:#?}", self.files()))
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        String::from_utf8(self.bytes(path)).expect("UTF-8")
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> serde_json::Value {
        serde_json::from_slice(&self.bytes(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    #[track_caller]
    pub fn mode(&self, path: &str) -> u32 {
        let found = self.path(path).symlink_metadata();
        let found = found.unwrap_or_else(|error| panic!("{path}: {error}"));
        found.mode() & 0o7777
    }

    /// Everything in the folder, by its path from `/`.
    pub fn entries(&self) -> BTreeMap<String, Entry> {
        let mut entries = BTreeMap::new();
        walk(&self.0, "", &mut entries);
        entries
    }

    /// [`Self::entries`], less the agent's own state and the folders that only hold it.
    pub fn node_entries(&self) -> BTreeMap<String, Entry> {
        let mut entries = self.entries();
        for own in ["/var/lib/nodeboot", "/run/nodeboot"] {
            entries.retain(|path, _| !Path::new(path).starts_with(own));
        }
        for parent in ["/var/lib", "/var", "/run"] {
            let inside = format!("{parent}/");
            if !entries.keys().any(|path| path.starts_with(&inside)) {
                entries.remove(parent);
            }
        }
        entries
    }

    /// The paths of all regular files.
    pub fn files(&self) -> Vec<String> {
        self.files_containing("")
    }

    pub fn files_containing(&self, text: &str) -> Vec<String> {
        let mut entries = self.entries();
        entries.retain(|_, entry| match entry {
            Entry::File { content, .. } => String::from_utf8_lossy(content).contains(text),
            _ => false,
        });
        entries.into_keys().collect()
    }
}

/// Entries that vanish meanwhile are left out, so that a test can watch a running agent.
fn walk(folder: &Path, prefix: &str, entries: &mut BTreeMap<String, Entry>) {
    for child in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = format!("{prefix}/{}", child.file_name().to_string_lossy());
        let Ok(metadata) = child.metadata() else {
            continue;
        };
        let mode = metadata.mode() & 0o7777;
        let entry = if metadata.is_dir() {
            walk(&child.path(), &name, entries);
            Ok(Entry::Directory { mode })
        } else if metadata.is_symlink() {
            fs::read_link(child.path()).map(Entry::Link)
        } else if metadata.is_file() {
            fs::read(child.path()).map(|content| Entry::File { mode, content })
        } else {
            continue;
        };
        if let Ok(entry) = entry {
            entries.insert(name, entry);
        }
    }
}
