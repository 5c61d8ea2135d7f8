//! The node's file system: `/`, or the folder given as `--root`.
//!
//! Links are followed here and not by the kernel, with the root as their `/`. Every path that the
//! agent opens comes from here, so no link can lead it outside.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use crate::base::error::{Context, Error, Result};
use crate::base::paths;
use crate::config::spec::DecryptPattern;

/// Linux's own limit.
const LINKS: usize = 40;

#[derive(Clone, Debug)]
pub struct Root {
    folder: PathBuf,
    /// Paths that are seen as they were before the agent wrote them.
    unwritten: Arc<BTreeSet<String>>,
}

/// What will be at a place once some changes have been made.
#[derive(Clone)]
pub enum Coming {
    AsItIs,
    /// Nothing, or else something new that is no link.
    Gone,
    Link(PathBuf),
}

impl Root {
    /// `None` is the running system. The folder need not exist yet.
    pub fn new(folder: Option<&Path>) -> Result<Self> {
        let folder = folder.unwrap_or(Path::new("/"));
        let path = match fs::canonicalize(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => std::path::absolute(folder),
            other => other,
        };
        let folder = path.context(|| format!("cannot use {} as the root", folder.display()))?;
        Ok(Self { folder, unwritten: Arc::default() })
    }

    /// For reading: the node as the image had it at these paths.
    pub fn before_writing(&self, unwritten: BTreeSet<String>) -> Self {
        Self { folder: self.folder.clone(), unwritten: unwritten.into() }
    }

    fn original(&self, path: &Path) -> Option<String> {
        path.to_str().filter(|path| self.unwritten.contains(*path)).map(paths::original)
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// Whether this is the running system, whose services the agent manages.
    pub fn is_live(&self) -> bool {
        self.folder == Path::new("/")
    }

    /// Where a path on the node really is, with no link left in it. It need not exist.
    pub fn resolve(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        self.resolve_as(path.as_ref(), |_| Coming::AsItIs)
    }

    /// As it will be once each place on the way is what `coming` says.
    pub fn resolve_as(&self, path: &Path, coming: impl Fn(&Path) -> Coming) -> Result<PathBuf> {
        if let Some(original) = self.original(path) {
            return self.resolve(original);
        }
        let mut resolved = self.folder.clone();
        let mut pending: Vec<OsString> = names_in_reverse(path).collect();
        let mut links = 0;
        let mut is_missing = false;
        while let Some(name) = pending.pop() {
            if name == ".." {
                if resolved != self.folder {
                    resolved.pop();
                }
                is_missing = false;
                continue;
            }
            resolved.push(name);
            let target = match coming(&resolved) {
                Coming::Link(target) => target,
                Coming::AsItIs if !is_missing => match self.inspect(&resolved)? {
                    Some(found) if found.is_symlink() => fs::read_link(&resolved)
                        .context(|| format!("cannot read the link {}", self.shown(&resolved)))?,
                    found => {
                        is_missing = found.is_none();
                        continue;
                    }
                },
                _ => {
                    is_missing = true;
                    continue;
                }
            };
            is_missing = false;
            links += 1;
            if links > LINKS {
                return Err(Error::failed(format!(
                    "{} leads into a loop of links; remove one of them",
                    path.display()
                )));
            }
            resolved.pop();
            if target.has_root() {
                resolved.clone_from(&self.folder);
            }
            pending.extend(names_in_reverse(&target));
        }
        Ok(resolved)
    }

    /// As `resolve`, but a link in the last place is itself the result.
    pub fn resolve_entry(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let original = self.original(path.as_ref());
        let path = original.as_ref().map_or(path.as_ref(), Path::new);
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => Ok(self.resolve(parent)?.join(name)),
            _ => self.resolve(path),
        }
    }

    /// What is at a resolved path, without following a link there.
    pub fn inspect(&self, resolved: &Path) -> Result<Option<fs::Metadata>> {
        if_present(fs::symlink_metadata(resolved)).context(|| format!("cannot look at {}", self.shown(resolved)))
    }

    /// A resolved path as the node sees it.
    pub fn shown(&self, resolved: &Path) -> String {
        format!("/{}", resolved.strip_prefix(&self.folder).unwrap_or(resolved).display())
    }

    pub fn exists(&self, path: &str) -> bool {
        self.resolve(path).is_ok_and(|resolved| resolved.exists())
    }

    /// Whether any process has a lock on the file.
    pub fn is_locked(&self, path: &str) -> bool {
        let file = self.resolve(path).ok().filter(|path| path.is_file()).and_then(|path| fs::File::open(path).ok());
        file.is_some_and(|file| file.try_lock().is_err())
    }

    /// `None` unless it is a regular file: reading a device or a pipe might never end.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let resolved = self.resolve(path)?;
        match self.inspect(&resolved)? {
            Some(found) if found.is_file() => if_present(fs::read(resolved)).context(|| format!("cannot read {path}")),
            _ => Ok(None),
        }
    }

    /// Empty where there is no such file.
    pub fn text(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(path)?.unwrap_or_default()).into_owned())
    }

    /// The names in a directory, sorted. A missing directory has none.
    pub fn list(&self, directory: &str) -> Result<Vec<String>> {
        let read = |resolved| -> io::Result<Vec<OsString>> {
            fs::read_dir(resolved)?.map(|entry| Ok(entry?.file_name())).collect()
        };
        let names = if_present(read(self.resolve(directory)?)).context(|| format!("cannot list {directory}"))?;
        let mut names: BTreeSet<_> = names.into_iter().flatten().filter_map(|name| name.into_string().ok()).collect();
        let start = format!("{}/", directory.trim_end_matches('/'));
        for name in self.unwritten.range(start.clone()..).map_while(|path| path.strip_prefix(&start)) {
            let existed = name.contains('/') || self.inspect(&self.resolve_entry(format!("{start}{name}"))?)?.is_some();
            if existed {
                names.extend(name.split('/').next().map(String::from));
            } else {
                names.remove(name);
            }
        }
        Ok(names.into_iter().collect())
    }

    /// The regular files that a pattern matches.
    pub fn matching(&self, pattern: &DecryptPattern) -> Result<Vec<String>> {
        let mut paths = vec![String::new()];
        for wanted in &pattern.names {
            let mut below = Vec::new();
            for parent in &paths {
                let names = self.list(&format!("{parent}/"))?.into_iter().filter(|name| wanted.matches(name));
                below.extend(names.map(|name| format!("{parent}/{name}")));
            }
            paths = below;
        }
        paths.retain(|path| pattern.matches(path) && self.resolve(path).is_ok_and(|resolved| resolved.is_file()));
        Ok(paths)
    }
}

fn names_in_reverse(path: &Path) -> impl Iterator<Item = OsString> {
    let names = path.components().filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    names.rev().map(|name| name.as_os_str().to_owned())
}

/// `None` in place of the errors that mean that nothing is there.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn path(absolute: bool, names: &[&str]) -> String {
        format!("{}{}", if absolute { "/" } else { "" }, names.join("/"))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_arrangement_of_links_leads_outside(
            links in prop::collection::vec((any::<bool>(), prop::collection::vec(prop::sample::select(vec!["a", "b", "d", "..", "etc"]), 1..5)), 4),
            asked in prop::collection::vec(prop::sample::select(vec!["a", "b", "d", "..", "x"]), 1..6),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let root = Root::new(Some(folder.path())).unwrap();
            fs::create_dir(root.path().join("d")).unwrap();
            for (name, (absolute, target)) in ["a", "b", "d/a", "d/b"].into_iter().zip(&links) {
                std::os::unix::fs::symlink(path(*absolute, target), root.path().join(name)).unwrap();
            }
            match root.resolve(path(true, &asked)) {
                Ok(resolved) => {
                    prop_assert!(resolved.starts_with(root.path()));
                    prop_assert!(resolved.components().all(|part| part != Component::ParentDir));
                    prop_assert!(!resolved.ancestors().any(Path::is_symlink));
                }
                Err(error) => prop_assert!(error.to_string().contains("loop of links")),
            }
        }
    }
}
