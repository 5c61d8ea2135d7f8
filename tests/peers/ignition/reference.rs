//! Debian's Ignition, kept to a folder.

use std::fs;
use std::process::Command;

use nodeboot_testkit::{Outcome, Tree, tool};
use serde_json::Value;
use tempfile::TempDir;

/// All but the folder is read-only, because Ignition lets the kernel follow a link that leads to a link.
/// It only lists the units to enable, for systemd's first boot; `systemctl` then does what that would.
const SCRIPT: &str = r#"
mount --bind "$PWD" "$PWD" && cd "$PWD" && mount -o remount,bind,ro / && mount -t tmpfs none /run || exit 99
for stage in fetch files; do
  "$0" -platform file -stage $stage -root "$PWD/root" -config-cache "$PWD/cache.json" -state-file "$PWD/state" \
    -neednet "$PWD/neednet" -log-to-stdout || exit 1
done
for unit in $(sed -n 's/^enable //p' root/etc/systemd/system-preset/20-ignition.preset); do
  systemctl --root "$PWD/root" enable "$unit" || true
done
"#;

pub struct Ignition {
    pub root: Tree,
    work: Tree,
    _folder: TempDir,
}

impl Ignition {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let work = Tree::at(folder.path());
        fs::create_dir(work.path("root")).unwrap();
        Self { root: Tree::at(work.path("root")), work, _folder: folder }
    }

    /// The error is its last complaint.
    pub fn apply(&self, config: &Value) -> Result<(), String> {
        static TOOL: std::sync::LazyLock<std::path::PathBuf> = std::sync::LazyLock::new(|| tool("ignition"));
        // This build always relabels.
        self.root.write("/etc/selinux/config", "SELINUXTYPE=none\n");
        self.work.write_executable("bin/setfiles", "#!/bin/sh\ncat >/dev/null\n");
        let path =
            format!("{}:{}:/usr/sbin:/usr/bin:/sbin:/bin", self.work.path("bin").display(), TOOL.join("bin").display());
        let mut command = Command::new("unshare");
        command.args(["--net", "--mount", "sh", "-c", SCRIPT]).arg(TOOL.join("bin/ignition"));
        command.current_dir(self.work.path("")).env_clear().env("PATH", path).env("TMPDIR", self.work.path(""));
        command.env("IGNITION_CONFIG_FILE", self.work.write("config.ign", config.to_string()));
        let outcome = Outcome::of(command);
        let mut complaints =
            outcome.stdout.lines().filter(|line| line.starts_with("CRITICAL") || line.starts_with("ERROR"));
        match outcome.code {
            0 => Ok(()),
            1 => Err(complaints.next().unwrap_or(&outcome.stderr).into()),
            _ => panic!("Ignition could not be run: {}", outcome.stderr),
        }
    }
}
