//! Does for new files what the system did early in this boot, before they were there.

pub mod kernel;

use std::collections::BTreeSet;
use std::process::Command;

use crate::base::error::{Context, Error, Result};
use crate::config::spec::{MODULES_FILE, SYSCTLS_FILE, Timeout};
use crate::desired::activation::{Activation, HOST_NAME_FILE, service_of};
use crate::desired::resolve::authorities::TrustStore;
use crate::host::{Root, process};

/// How far the node has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// It has no workload, so all is done as a boot would do it.
    Boot,
    /// Only what the files themselves name is touched.
    Running,
}

/// As on any boot, a failure is only a warning, except in `kernel` and `trust`.
pub fn activate(root: &Root, activation: Activation, paths: &[String], moment: Moment) -> Result<()> {
    let is_the_users = |path: &&str| ![MODULES_FILE, SYSCTLS_FILE].contains(path) && root.exists(path);
    let files: Vec<_> = paths.iter().map(String::as_str).filter(is_the_users).collect();
    let read_with = |program: &str, options: &[&str]| {
        if !files.is_empty() {
            attempt(root, program, &[options, &files].concat());
        }
    };
    match (activation, moment) {
        (Activation::Modules, _) => {
            read_with("systemd-modules-load", &[]);
            return kernel::load_modules(root);
        }
        // All of them: a later file wins, and the image's may have waited for a module.
        (Activation::Sysctls, Moment::Boot) => {
            attempt(root, "systemd-sysctl", &[]);
            return kernel::set_sysctls(root);
        }
        (Activation::Sysctls, Moment::Running) => {
            read_with("systemd-sysctl", &[]);
            return kernel::set_sysctls(root);
        }
        (Activation::Users, _) => read_with("systemd-sysusers", &[]),
        (Activation::TemporaryFiles, Moment::Boot) => read_with("systemd-tmpfiles", &["--create", "--boot"]),
        (Activation::TemporaryFiles, Moment::Running) => read_with("systemd-tmpfiles", &["--create"]),
        (Activation::BinaryFormats, _) => read_with("systemd-binfmt", &[]),
        (Activation::DeviceRules, _) => {
            // A second `add` would have a running node's network interfaces set up anew.
            let action = if moment == Moment::Boot { "--action=add" } else { "--action=change" };
            let _ = attempt(root, "udevadm", &["control", "--reload"])
                && attempt(root, "udevadm", &["trigger", action])
                && attempt(root, "udevadm", &["settle", "--timeout=60"]);
        }
        (Activation::HostName, Moment::Boot) => set_host_name(root)?,
        (Activation::Services, _) => {
            for unit in BTreeSet::from_iter(paths.iter().filter_map(|path| service_of(path))) {
                attempt(root, "systemctl", &["try-restart", &unit]);
            }
        }
        // A running kubelet's Node has the old name.
        (Activation::HostName, Moment::Running) | (Activation::NextBoot, _) => tracing::warn!(
            "the system has already read {}, so the change waits for a reboot, unless a hook puts it in force",
            paths.join(", ")
        ),
        (Activation::Trust, _) => return update_trust(root),
    }
    Ok(())
}

/// The store's own tool joins its files into the bundles that programs read.
fn update_trust(root: &Root) -> Result<()> {
    let missing =
        || Error::failed("`trust` needs a store of authorities; add the package ca-certificates to the image");
    process::output(Command::new(TrustStore::of(root).ok_or_else(missing)?.tool), &[], Timeout::minutes(5))?;
    // The tools sync nothing, and a later boot does not run them again.
    let synced = std::fs::File::open("/etc").and_then(|etc| Ok(nix::unistd::syncfs(etc)?));
    synced.context(|| "cannot flush the store of authorities to the disk".into())
}

fn set_host_name(root: &Root) -> Result<()> {
    let text = root.text(HOST_NAME_FILE)?;
    let name = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    if let Some(Err(error)) = name.map(nix::unistd::sethostname) {
        tracing::warn!("the kernel refuses the name in {HOST_NAME_FILE}: {error}; use at most 64 characters");
    }
    Ok(())
}

/// Whether it succeeded. What it prints, such as a name that it passed over, is a warning either way.
fn attempt(root: &Root, program: &str, arguments: &[&str]) -> bool {
    let private = ["/usr/lib/systemd", "/lib/systemd"].map(|folder| format!("{folder}/{program}"));
    let mut command = Command::new(private.iter().find(|path| root.exists(path)).map_or(program, String::as_str));
    command.args(arguments).env("SYSTEMD_LOG_TARGET", "console").env("SYSTEMD_LOG_LEVEL", "notice");
    let outcome = process::output(command, &[], Timeout::minutes(2));
    match &outcome {
        Ok(printed) => printed.lines().for_each(|line| tracing::warn!("{program}: {line}")),
        Err(error) => tracing::warn!("some of the files written are not in force: {error}"),
    }
    outcome.is_ok()
}
