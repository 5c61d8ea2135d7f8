//! A containerd that starts before the pre hooks have ended, and so may have to start again.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::host::systemd::{self, UnitState, with_log};
use crate::kube::{KUBELET_UNIT, RUNTIME_UNIT};
use crate::spec::Timeout;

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

pub struct Units {
    kubelet: UnitState,
    runtime: UnitState,
}

impl Units {
    pub fn now() -> Result<Self> {
        let mut units = systemd::show(&[KUBELET_UNIT, RUNTIME_UNIT])?.into_iter();
        Ok(Self { kubelet: units.next().unwrap_or_default(), runtime: units.next().unwrap_or_default() })
    }

    pub fn has_kubelet(&self) -> bool {
        self.kubelet.is_active()
    }

    pub fn has_runtime(&self) -> bool {
        self.runtime.is_active()
    }

    /// For an image that starts it at boot. What requires it goes on, as it does over a crash.
    pub fn stop_runtime(&self, timeout: Timeout) -> Result<()> {
        // Cancelling its start would cancel theirs.
        let is_running =
            self.has_runtime() || (self.runtime.is_pending() && systemd::act("start", RUNTIME_UNIT, timeout).is_ok());
        if is_running { systemd::act_alone("stop", RUNTIME_UNIT, timeout) } else { Ok(()) }
    }

    pub fn restart_runtime(&self, timeout: Timeout) -> Result<()> {
        if self.runtime.get("NeedDaemonReload") == "yes" || !self.runtime.exists() {
            systemd::reload()?;
        }
        if !self.runtime.exists() && !systemd::show_one(RUNTIME_UNIT)?.exists() {
            return Err(Error::failed(format!(
                "there is no {RUNTIME_UNIT}; install containerd, or leave out `images`"
            )));
        }
        let act = if self.has_kubelet() { systemd::act_alone } else { systemd::act };
        act("restart", RUNTIME_UNIT, timeout).map_err(|error| with_log(&error.to_string(), RUNTIME_UNIT))
    }
}
