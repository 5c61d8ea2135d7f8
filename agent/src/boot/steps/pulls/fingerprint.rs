//! Tells whether a hook has touched the files of a containerd that was started before it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// What containerd reads only as it starts.
const READ_AT_START: [&str; 13] = [
    "/etc/containerd/*",
    "/etc/containerd/*/*.toml",
    "/etc/default/containerd",
    "/etc/sysconfig/containerd",
    "/etc/systemd/system/containerd.service",
    "/usr/lib/systemd/system/containerd.service",
    "/etc/systemd/system/containerd.service.d/*",
    "/run/systemd/system/containerd.service.d/*",
    "/usr/lib/systemd/system/containerd.service.d/*",
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/usr/bin/containerd",
    "/usr/local/bin/containerd",
];
/// A hook may mount a disk here.
const DATA: &str = "/var/lib/containerd";

/// Differs once any of containerd's files has been touched.
#[derive(PartialEq)]
pub struct Fingerprint(BTreeMap<PathBuf, Stamp>);

/// The device, the inode and, of a file, when it last changed.
type Stamp = (u64, u64, Option<(i64, i64)>);

impl Fingerprint {
    pub fn take() -> Self {
        let paths = READ_AT_START.iter().flat_map(|pattern| glob::glob(pattern)).flatten().flatten();
        let look = |path: PathBuf| {
            let found = fs::metadata(&path).ok().filter(|found| found.is_file() || path.as_os_str() == DATA)?;
            Some((path, (found.dev(), found.ino(), found.is_file().then(|| (found.ctime(), found.ctime_nsec())))))
        };
        Self(paths.chain([DATA.into()]).filter_map(look).collect())
    }
}
