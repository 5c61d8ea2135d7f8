//! What an EKS node needs on each boot besides its files.

use std::process::Command;

use super::Boot;
use crate::error::Result;
use crate::host::{process, systemd};
use crate::kube::{Identity, Preparation};
use crate::spec::Timeout;

/// While it is absent, systemd-networkd takes over each new interface, those of the VPC CNI too.
const MARKER: &str = "/run/nodeadm/init";
const RESOLVER: &str = "systemd-resolved.service";
/// Formatting large disks is the slowest of the commands.
const TIMEOUT: Timeout = Timeout::minutes(15);

impl Boot {
    /// As soon as its settings are written, so that scripts and hooks use the new name servers.
    pub(super) fn restart_resolver(&self) {
        if self.preparation().is_some_and(|preparation| preparation.restarts_resolver) {
            let restarted = systemd::act("restart", RESOLVER, Timeout::minutes(1));
            restarted.unwrap_or_else(|error| tracing::warn!("instance.network has no effect: {error}"));
        }
    }

    pub(super) fn before_containerd(&mut self) -> Result<()> {
        let Some(preparation) = self.preparation().cloned() else { return Ok(()) };
        if self.startup.membership.as_ref().is_some_and(|cluster| matches!(cluster.identity, Identity::Eks { .. })) {
            self.store.put_marker(MARKER)?;
        }
        let mounts = self.root.read("/proc/mounts")?.unwrap_or_default();
        let has_bpf = String::from_utf8_lossy(&mounts).lines().any(|line| line.split(' ').nth(2) == Some("bpf"));
        if preparation.mounts_bpf && !has_bpf {
            let mount = ["mount", "-t", "bpf", "-o", "nosuid,nodev,noexec,mode=700", "bpffs", "/sys/fs/bpf"];
            self.run_tool(&mount.map(String::from)).unwrap_or_else(|error| tracing::warn!("--mount-bpf-fs: {error}"));
        }
        preparation.before_containerd.iter().try_for_each(|words| self.run_tool(words))
    }

    pub(super) fn after_containerd(&mut self) -> Result<()> {
        let commands = self.preparation().map(|preparation| preparation.after_containerd.clone());
        commands.iter().flatten().try_for_each(|words| self.run_tool(words))
    }

    fn preparation(&self) -> Option<&Preparation> {
        self.startup.membership.as_ref().filter(|_| self.root.is_live()).map(|cluster| &cluster.preparation)
    }

    fn run_tool(&mut self, words: &[String]) -> Result<()> {
        let Some((program, arguments)) = words.split_first() else { return Ok(()) };
        self.progress.say(&format!("running {}", words.join(" ")));
        let mut command = Command::new(program);
        command.args(arguments).envs(self.startup.environment.clone());
        self.progress.waiting(|| process::output(command, &[], TIMEOUT)).map(drop)
    }
}
