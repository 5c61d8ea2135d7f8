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

/// The outer error is a failure of the document's `kernel` or `trust`. The inner error is a failure of the user's own
/// files, after which a boot goes on.
pub fn activate(root: &Root, activation: Activation, paths: &[String], moment: Moment) -> Result<Result<()>> {
    let is_the_users = |path: &&str| ![MODULES_FILE, SYSCTLS_FILE].contains(path) && root.exists(path);
    let files: Vec<_> = paths.iter().map(String::as_str).filter(is_the_users).collect();
    let read_with = |program: &str, options: &[&str]| {
        if files.is_empty() { Ok(()) } else { run(root, program, &[options, &files].concat()) }
    };
    Ok(match (activation, moment) {
        (Activation::Modules, _) => {
            let outcome = read_with("systemd-modules-load", &[]);
            kernel::load_modules(root)?;
            outcome
        }
        (Activation::Sysctls, _) => {
            let outcome = read_with("systemd-sysctl", &[]);
            // All of them: a later file wins, and the image's may have waited for a module.
            if moment == Moment::Boot
                && let Err(error) = run(root, "systemd-sysctl", &[])
            {
                tracing::warn!("{error}");
            }
            kernel::set_sysctls(root)?;
            outcome
        }
        (Activation::Users, _) => read_with("systemd-sysusers", &[]),
        (Activation::TemporaryFiles, Moment::Boot) => read_with("systemd-tmpfiles", &["--create", "--boot"]),
        (Activation::TemporaryFiles, Moment::Running) => read_with("systemd-tmpfiles", &["--create"]),
        (Activation::BinaryFormats, _) => read_with("systemd-binfmt", &[]),
        (Activation::DeviceRules, _) => {
            // A second `add` would have a running node's network interfaces set up anew.
            let action = if moment == Moment::Boot { "--action=add" } else { "--action=change" };
            let commands = [&["control", "--reload"], &["trigger", action], &["settle", "--timeout=60"]];
            commands.into_iter().try_for_each(|arguments| run(root, "udevadm", arguments))
        }
        (Activation::HostName, Moment::Boot) => set_host_name(root),
        (Activation::Services, _) => {
            let units = BTreeSet::from_iter(paths.iter().filter_map(|path| service_of(path)));
            // The image need not have it.
            let is_running = |unit: &&String| run(root, "systemctl", &["is-active", "--quiet", unit]).is_ok();
            units.iter().filter(is_running).try_for_each(|unit| run(root, "systemctl", &["restart", unit]))
        }
        (Activation::Extensions, Moment::Boot) => merge_extensions(),
        // A running kubelet's Node has the old name, and to merge extensions again takes their programs away for a moment.
        (Activation::HostName | Activation::Extensions, Moment::Running) | (Activation::NextBoot, _) => {
            tracing::warn!(
                "the system has already read {}, so the change waits for a reboot, unless a hook puts it in force",
                paths.join(", ")
            );
            Ok(())
        }
        (Activation::Trust, _) => {
            update_trust(root)?;
            Ok(())
        }
    })
}

/// This avoids `run`, which would turn systemd-sysext's list of what it merges into warnings.
fn merge_extensions() -> Result<()> {
    for (program, action) in [("systemd-sysext", "refresh"), ("systemctl", "daemon-reload")] {
        let mut command = Command::new(program);
        command.arg(action);
        process::output(command, &[], Timeout::minutes(2))?;
    }
    Ok(())
}

/// The store's own tool joins its files into the bundles that programs read.
fn update_trust(root: &Root) -> Result<()> {
    let missing =
        || Error::failed("`trust` needs a store of authorities; add the package ca-certificates to the image");
    let store = TrustStore::of(root).ok_or_else(missing)?;
    process::output(Command::new(store.tool), &[], Timeout::minutes(5))?;
    // The tools sync nothing, and a later boot does not run them again.
    let synced = std::fs::File::open("/etc").and_then(|etc| Ok(nix::unistd::syncfs(etc)?));
    synced.context(|| "cannot flush the store of authorities to the disk".into())
}

fn set_host_name(root: &Root) -> Result<()> {
    let text = root.text(HOST_NAME_FILE)?;
    let name = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
    name.map_or(Ok(()), nix::unistd::sethostname)
        .context(|| format!("the kernel refuses the name in {HOST_NAME_FILE}; use at most 64 characters"))
}

/// What it prints in succeeding, such as a name that it passed over, is a warning.
fn run(root: &Root, program: &str, arguments: &[&str]) -> Result<()> {
    let private = ["/usr/lib/systemd", "/lib/systemd"].map(|folder| format!("{folder}/{program}"));
    let mut command = Command::new(private.iter().find(|path| root.exists(path)).map_or(program, String::as_str));
    command.args(arguments).env("SYSTEMD_LOG_TARGET", "console").env("SYSTEMD_LOG_LEVEL", "notice");
    let printed = process::output(command, &[], Timeout::minutes(2))?;
    printed.lines().for_each(|line| tracing::warn!("{program}: {line}"));
    Ok(())
}
