//! Tells whether a hook has touched the files of a containerd that was started before it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::desired::kube::RUNTIME_UNIT;
use crate::write::changes::restarts::{READ_AT_START, UNIT_FOLDERS};

/// A hook may mount a disk here.
const DATA: &str = "/var/lib/containerd";

/// Differs once any of containerd's files has been touched.
#[derive(PartialEq)]
pub struct Fingerprint(BTreeMap<PathBuf, InodeStamp>);

/// The device, the inode and, of a file, when it last changed.
type InodeStamp = (u64, u64, Option<(i64, i64)>);

impl Fingerprint {
    pub fn take() -> Self {
        let config_files =
            READ_AT_START.iter().filter(|(_, unit)| *unit == RUNTIME_UNIT).map(|(pattern, _)| pattern.to_string());
        let unit_files =
            UNIT_FOLDERS.iter().flat_map(|folder| ["", ".d/*"].map(|end| format!("{folder}/{RUNTIME_UNIT}{end}")));
        let paths = config_files.chain(unit_files).flat_map(|pattern| glob::glob(&pattern)).flatten().flatten();
        let look = |path: PathBuf| {
            let found = fs::metadata(&path).ok().filter(|found| found.is_file() || path.as_os_str() == DATA)?;
            Some((path, (found.dev(), found.ino(), found.is_file().then(|| (found.ctime(), found.ctime_nsec())))))
        };
        Self(paths.chain([DATA.into()]).filter_map(look).collect())
    }
}
