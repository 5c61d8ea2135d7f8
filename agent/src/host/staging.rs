//! Where files are made whole before they are renamed into place.
//!
//! A rename cannot cross mounts, so each mount gets its own area. Only its owner can enter one.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Root, if_present, sync};
use crate::base::error::{Context, Result};
use crate::base::parallel::lock;
use crate::base::paths;
use crate::base::warn::OrWarn;
use crate::config::spec::NodePath;
use crate::remote::fetch::Spool;

const AREA: &str = ".nodeboot-staging";
/// Starts the name of a link, in the main area, to an area on another mount.
const ELSEWHERE: &str = "elsewhere-";
/// Files past these go into several directories, since each directory takes one new file at a time.
const FEW: usize = 256;
const SHARDS: usize = 16;

pub struct Staging {
    root: Root,
    main: PathBuf,
    /// The area for each existing directory that was asked about.
    areas: Mutex<HashMap<PathBuf, PathBuf>>,
    names: AtomicUsize,
}

impl Staging {
    pub fn new(root: &Root) -> Result<Self> {
        Self::sweep(root)?;
        let main = root.resolve_entry(paths::STAGING)?;
        make_area(root, &main)?;
        Ok(Self { root: root.clone(), main, areas: Mutex::default(), names: AtomicUsize::new(0) })
    }

    /// Removes every area, also those of a run that was killed.
    pub fn sweep(root: &Root) -> Result<()> {
        let remove = |area: &Path| {
            if_present(fs::remove_dir_all(area)).context(|| format!("cannot remove {}", root.shown(area)))
        };
        let main = root.resolve_entry(paths::STAGING)?;
        if root.inspect(&main)?.is_some_and(|found| found.is_dir()) {
            for name in root.list(paths::STAGING)?.iter().filter(|name| name.starts_with(ELSEWHERE)) {
                if let Some(area) = fs::read_link(main.join(name)).ok().filter(|area| area.ends_with(AREA)) {
                    remove(&root.resolve_entry(area)?)?;
                }
            }
        }
        remove(&main).map(drop)
    }

    pub fn areas(&self) -> HashSet<PathBuf> {
        let areas = lock(&self.areas);
        areas.values().chain([&self.main]).cloned().collect()
    }

    /// The area from which files can be renamed into an existing directory.
    pub fn area_for(&self, directory: &Path) -> Result<PathBuf> {
        let mut areas = lock(&self.areas);
        if let Some(area) = areas.get(directory) {
            return Ok(area.clone());
        }
        let mut area = self.main.clone();
        if !same_mount(directory, &self.main) {
            let within = |above: &&Path| above.starts_with(self.root.path()) && same_mount(directory, above);
            area = directory.ancestors().take_while(within).last().unwrap_or(directory).join(AREA);
            if !areas.values().any(|known| *known == area) {
                let link = self.main.join(format!("{ELSEWHERE}{}", areas.len()));
                symlink(self.root.shown(&area), &link)
                    .context(|| format!("cannot create {}", self.root.shown(&link)))?;
                sync::one(&self.main)?;
                make_area(&self.root, &area)?;
            }
        }
        areas.insert(directory.into(), area.clone());
        Ok(area)
    }

    pub fn new_name(&self, area: &Path) -> PathBuf {
        area.join(self.names.fetch_add(1, Ordering::Relaxed).to_string())
    }

    pub fn create(&self, area: &Path) -> std::io::Result<(File, PathBuf)> {
        let path = match self.names.fetch_add(1, Ordering::Relaxed) {
            number @ ..FEW => area.join(number.to_string()),
            number => area.join(format!("shard-{}/{number}", number % SHARDS)),
        };
        let create = || File::options().read(true).write(true).create_new(true).mode(0o600).open(&path);
        let file = match if_present(create())? {
            Some(file) => file,
            None => fs::create_dir_all(path.parent().unwrap_or(area)).and_then(|()| create())?,
        };
        Ok((file, path))
    }

    /// Spools on the mount of `destination`: nothing is copied later, and a secret bound for /run never touches a disk.
    pub fn spool(&self, destination: &NodePath) -> Box<dyn Spool + '_> {
        Box::new(SpoolOnSameMount { staging: self, destination: destination.clone() })
    }
}

impl Spool for Staging {
    fn create(&self) -> Result<(File, PathBuf)> {
        Self::create(self, &self.main).context(|| "cannot write the agent's state".into())
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // What a change has replaced is in here, and stays until that change has ended or been taken back.
        if !self.root.exists(paths::UNDO) {
            Self::sweep(&self.root).or_warn();
        }
    }
}

struct SpoolOnSameMount<'a> {
    staging: &'a Staging,
    destination: NodePath,
}

impl Spool for SpoolOnSameMount<'_> {
    fn create(&self) -> Result<(File, PathBuf)> {
        let resolved = self.staging.root.resolve_entry(self.destination.as_str())?;
        let existing = resolved.ancestors().skip(1).find(|above| above.is_dir()).unwrap_or(&self.staging.main);
        let area = self.staging.area_for(existing)?;
        self.staging.create(&area).context(|| format!("cannot stage {}", self.destination))
    }
}

fn make_area(root: &Root, area: &Path) -> Result<()> {
    let made = if_present(fs::remove_dir_all(area)).and_then(|_| DirBuilder::new().mode(0o700).create(area));
    made.context(|| format!("cannot create the staging folder {}", root.shown(area)))
}

/// Device numbers miss bind mounts. A rename does not, and compares the mounts before it looks for the file.
fn same_mount(a: &Path, b: &Path) -> bool {
    const ABSENT: &str = ".nodeboot-no-such-file";
    fs::rename(a.join(ABSENT), b.join(ABSENT))
        .err()
        .is_none_or(|error| error.kind() != std::io::ErrorKind::CrossesDevices)
}
