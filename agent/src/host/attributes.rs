//! What Unix knows of a file. Elsewhere all of it is zero.

use std::fs::Metadata;

use crate::config::spec::Mode;
use crate::remote::fetch::SMALL;

#[derive(Clone, Copy)]
pub struct FileAttributes {
    pub mode: Mode,
    pub user: u32,
    pub group: u32,
    /// The device's number, and the inode's on that device.
    pub inode: (u64, u64),
    pub links: u64,
    /// When anything about it last changed, in milliseconds since 1970.
    pub changed_ms: i64,
}

impl FileAttributes {
    #[cfg(unix)]
    pub fn of(found: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self {
            mode: Mode(found.mode() & 0o7777),
            user: found.uid(),
            group: found.gid(),
            inode: (found.dev(), found.ino()),
            links: found.nlink(),
            changed_ms: found.ctime().saturating_mul(1000).saturating_add(found.ctime_nsec() / 1_000_000),
        }
    }

    #[cfg(not(unix))]
    pub fn of(_: &Metadata) -> Self {
        Self { mode: Mode(0o644), user: 0, group: 0, inode: (0, 0), links: 1, changed_ms: 0 }
    }
}

/// Whether the state may hold a copy. What others may not read could be a secret, and the state holds none.
pub fn is_small_and_public(found: &Metadata) -> bool {
    found.is_file() && found.len() <= SMALL as u64 && FileAttributes::of(found).mode.0 & 0o004 != 0
}

/// Only root can give a file away, or set a password.
pub fn is_privileged() -> bool {
    #[cfg(target_os = "linux")]
    return nix::unistd::geteuid().is_root();
    #[cfg(not(target_os = "linux"))]
    false
}
