//! What is mounted, as the kernel lists it.

use std::path::Path;

use crate::error::{Context, Error, Result};

const TABLE: &str = "/proc/self/mountinfo";

pub struct Mount {
    /// `MAJOR:MINOR`.
    pub device: String,
    /// The folder of the filesystem that is shown.
    part: String,
    folder: String,
    source: String,
    options: String,
}

pub struct Mounts(Vec<Mount>);

impl Mounts {
    pub fn read() -> Result<Self> {
        let table = std::fs::read(TABLE).context(|| format!("cannot read {TABLE}"))?;
        let mount = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [_, _, device, part, folder, .., source, options] => Some(Mount {
                device: device.into(),
                part: part.into(),
                folder: folder.into(),
                source: source.into(),
                options: options.into(),
            }),
            _ => None,
        };
        Ok(Self(String::from_utf8_lossy(&table).lines().filter_map(mount).collect()))
    }

    /// The topmost.
    pub fn at(&self, folder: &str) -> Option<&Mount> {
        self.0.iter().rfind(|mount| mount.folder == folder)
    }

    /// Whether `folder` shows this part of this device. Anything else there is an error.
    pub fn has(&self, folder: &str, device: &str, part: &str) -> Result<bool> {
        match self.at(folder) {
            None => Ok(false),
            Some(mount) if mount.device == device && mount.part == part => Ok(true),
            Some(Mount { source, .. }) => Err(Error::failed(format!(
                "{source} is already mounted at {folder}; unmount it, or choose another folder"
            ))),
        }
    }

    /// A mount that lies in `folder` or is made of its contents, as a running pod's are.
    pub fn using(&self, folder: &str) -> Option<&str> {
        let is_within = |path: &str| Path::new(path).starts_with(folder);
        let uses = |mount: &&Mount| is_within(&mount.folder) || mount.options.split([',', '=', ':']).any(is_within);
        self.0.iter().find(uses).map(|mount| mount.folder.as_str())
    }
}
