//! A renamed file keeps the label of the staging area, so it is given the one that the policy has for its path.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use super::{Root, process};
use crate::base::error::{Context, Result};
use crate::config::spec::Timeout;

pub fn is_on(root: &Root) -> bool {
    root.is_live() && root.exists("/sys/fs/selinux/enforce")
}

pub fn relabel<'a>(root: &Root, paths: impl Iterator<Item = &'a Path>) -> Result<()> {
    if !is_on(root) {
        return Ok(());
    }
    let list: Vec<u8> = paths.flat_map(|path| [path.as_os_str().as_bytes(), b"\n"]).flatten().copied().collect();
    if list.is_empty() {
        return Ok(());
    }
    let mut restorecon = Command::new("restorecon");
    restorecon.args(["-F", "-i", "-f", "-"]);
    process::output(restorecon, &list, Timeout::minutes(5))
        .map(drop)
        .context(|| "SELinux is on, and the new files could not be labelled (the image needs policycoreutils)".into())
}

/// A policy may have no label for programs in this folder, as Fedora CoreOS up to 42 has none in /opt/bin.
pub fn label_as_program(root: &Root, path: &Path) -> Result<()> {
    if !is_on(root) {
        return Ok(());
    }
    let mut chcon = Command::new("chcon");
    chcon.arg("--type=bin_t").arg(path);
    let labelled = process::output(chcon, &[], Timeout::minutes(1));
    labelled.map(drop).context(|| format!("systemd may not be allowed to run {}", path.display()))
}
