//! What is mounted, as the kernel lists it.

use std::path::Path;

use crate::base::error::{Context, Error, Result};

const TABLE: &str = "/proc/self/mountinfo";

pub struct MountedFilesystem {
    /// `MAJOR:MINOR`.
    pub device: String,
    /// The folder of the filesystem that is shown.
    part: String,
    folder: String,
    kind: String,
    source: String,
    options: String,
}

#[derive(Default)]
pub struct Mounts(Vec<MountedFilesystem>);

impl MountedFilesystem {
    fn parse(line: &str) -> Option<Self> {
        let [_, _, device, part, folder, .., kind, source, options] = Vec::from_iter(line.split(' '))[..] else {
            return None;
        };
        let unescape = |text: &str| {
            text.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
        };
        let [device, part, folder, kind, source, options] = [device, part, folder, kind, source, options].map(unescape);
        Some(Self { device, part, folder, kind, source, options })
    }
}

impl Mounts {
    pub fn read() -> Result<Self> {
        let table = std::fs::read(TABLE).context(|| format!("cannot read {TABLE}"))?;
        Ok(Self(String::from_utf8_lossy(&table).lines().filter_map(MountedFilesystem::parse).collect()))
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|mount| Path::new(&mount.folder))
    }

    pub fn has_kind(&self, kind: &str) -> bool {
        self.0.iter().any(|mount| mount.kind == kind)
    }

    /// Of several mounts at one folder, the topmost.
    pub fn at(&self, folder: &str) -> Option<&MountedFilesystem> {
        self.0.iter().rfind(|mount| mount.folder == folder)
    }

    /// Whether `folder` shows this part of this device. Anything else there is an error.
    pub fn has(&self, folder: &str, device: &str, part: &str) -> Result<bool> {
        match self.at(folder) {
            None => Ok(false),
            Some(mount) if mount.device == device && mount.part == part => Ok(true),
            Some(MountedFilesystem { source, .. }) => Err(Error::failed(format!(
                "{source} is already mounted at {folder}; unmount it, or choose another folder"
            ))),
        }
    }

    /// A mount that lies in `folder` or is made of its contents, as a running pod's are.
    pub fn using(&self, folder: &str) -> Option<&str> {
        let is_within = |path: &str| Path::new(path).starts_with(folder);
        let uses = |mount: &&MountedFilesystem| {
            is_within(&mount.folder) || mount.options.split([',', '=', ':']).any(is_within)
        };
        self.0.iter().find(uses).map(|mount| mount.folder.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_known_by_its_real_name() {
        let line = r"36 35 98:0 /a\040b /mnt/my\040data rw shared:1 - ext4 /dev/sdf rw";
        let mounts = Mounts(Vec::from_iter(MountedFilesystem::parse(line)));
        assert!(mounts.has("/mnt/my data", "98:0", "/a b").unwrap() && mounts.has_kind("ext4"));
        assert_eq!(mounts.using("/mnt"), Some("/mnt/my data"));
    }
}
