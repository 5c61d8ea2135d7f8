//! Who is using a folder that is about to be covered. They would go on writing to the copy that nobody sees.

use std::fs;
use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::warn::OrWarn;
use crate::config::spec::{Timeout, overlap};
use crate::host::mounts::Mounts;
use crate::host::systemd::{Systemctl, Systemd};

/// An image may start these before the agent, and they do not always hold a file open.
const SERVICES: [(&str, &[&str]); 4] = [
    ("kubelet.service", &["/var/lib/kubelet", "/var/lib/containerd", "/var/log/pods"]),
    ("docker.service", &["/var/lib/docker", "/var/lib/containerd"]),
    ("containerd.service", &["/var/lib/containerd", "/var/log/pods"]),
    ("soci-snapshotter.service", &["/var/lib/soci-snapshotter-grpc"]),
];

/// What to do about one of `SERVICES` that uses the folder.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InUse {
    /// Stop it meanwhile: the node has no workload yet.
    Pause,
    Refuse,
}

/// The services that were stopped. Dropping it starts them again.
pub struct PausedServices {
    in_use: InUse,
    units: Vec<&'static str>,
}

impl PausedServices {
    pub fn new(in_use: InUse) -> Self {
        Self { in_use, units: Vec::new() }
    }

    pub fn vacate(&mut self, folder: &str) -> Result<()> {
        let refuse = |user: &str| {
            Err(Error::failed(format!(
                "{folder} is in use by {user}, so it was not moved; stop that, or replace the node"
            )))
        };
        if let Some(mount) = Mounts::read()?.using(folder) {
            return refuse(&format!("the mount {mount}"));
        }
        let concerned = SERVICES.iter().filter(|(_, folders)| folders.iter().any(|used| overlap(used, folder)));
        let units: Vec<&str> = concerned.map(|(unit, _)| *unit).filter(|unit| !self.units.contains(unit)).collect();
        let states = Systemctl.show(&units)?;
        for (unit, state) in units.into_iter().zip(states) {
            match self.in_use {
                // One that is only queued is waiting for the disks' service.
                InUse::Refuse if state.is_active() => return refuse(unit),
                InUse::Pause if state.is_active() || state.is_pending() => {
                    self.units.push(unit);
                    Systemctl.act("stop", unit, Timeout::minutes(3))?;
                }
                _ => {}
            }
        }
        process_in(Path::new(folder)).map_or(Ok(()), |process| refuse(&process))
    }
}

impl Drop for PausedServices {
    fn drop(&mut self) {
        Systemctl.queue("start", &self.units).or_warn();
    }
}

/// The name and ID of a process that has something open in `folder`.
fn process_in(folder: &Path) -> Option<String> {
    let entries = |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    entries(Path::new("/proc")).find_map(|process| {
        let id: u32 = process.file_name()?.to_str()?.parse().ok()?;
        let mut links = entries(&process.join("fd")).chain([process.join("cwd"), process.join("exe")]);
        links.find(|link| fs::read_link(link).is_ok_and(|target| target.starts_with(folder)))?;
        Some(format!("{} (process {id})", fs::read_to_string(process.join("comm")).ok()?.trim()))
    })
}
