//! nodeboot, Ignition and cloud-init, each set to apply one configuration to a new folder.

use std::path::Path;
use std::process::Command;

use nodeboot_testkit::{Agent, Entry, Tree, sha256, tool};
use serde_json::{Value, json};

use crate::measure::{Made, Trial};

/// Where the work's files go.
pub const FOLDER: &str = "/opt/bench";
const UNITS: &str = "/etc/systemd/system";

pub fn ignition_config(files: Vec<Value>, units: Vec<Value>) -> String {
    json!({"ignition": {"version": "3.3.0"}, "storage": {"files": files}, "systemd": {"units": units}}).to_string()
}

/// With facts from a file, as the peers also ask no metadata service.
pub fn nodeboot(agent: Agent, config: &str) -> Trial {
    agent.work.write("config", config);
    agent.work.write("facts.json", r#"{"instance": {"id": "i-1"}}"#);
    let commands = vec![agent.command(&["run", "--config", "config", "--facts", "facts.json"])];
    Trial {
        commands,
        made: Box::new(move || {
            // Captures the whole agent, so that its folders last.
            let agent = &agent;
            made(agent.root.clone())
        }),
    }
}

pub fn ignition(config: &str) -> Trial {
    let folder = tempfile::tempdir().unwrap();
    let work = Tree::at(folder.path());
    work.write("config.ign", config);
    // Debian's build always relabels.
    work.write("root/etc/selinux/config", "SELINUXTYPE=none\n");
    work.write_executable("bin/setfiles", "#!/bin/sh\ncat >/dev/null\n");
    let program = tool("ignition").join("bin/ignition");
    let stage = |stage| {
        let mut command = Command::new(&program);
        command.args(["-platform", "file", "-stage", stage, "-log-to-stdout", "-root"]).arg(work.path("root"));
        command.args(["-config-cache", "cache.json", "-state-file", "state", "-neednet", "neednet"]);
        command.current_dir(work.path("")).env_clear().env("IGNITION_CONFIG_FILE", work.path("config.ign"));
        command.env("PATH", format!("{}:/usr/bin:/bin", work.path("bin").display()));
        command
    };
    Trial {
        commands: ["fetch", "files"].map(stage).into(),
        made: Box::new(move || made(Tree::at(folder.path().join("root")))),
    }
}

/// Its `write_files` module alone, in a chroot of the boot rig's image. It enables no unit.
pub fn cloud_init(files: &[Value]) -> Trial {
    const MOUNT: &str = r#"cd "$2"; mkdir -p upper work chroot
        mount -t overlay overlay chroot -o "lowerdir=$1,upperdir=upper,workdir=work"
        for path in /opt/bench /etc/systemd/system; do
            mkdir -p "root$path" "chroot$path"; mount --bind "root$path" "chroot$path"
        done
        mount -t proc proc chroot/proc"#;
    let folder = tempfile::tempdir().unwrap();
    let work = Tree::at(folder.path());
    work.write("upper/etc/cloud/cloud.cfg.d/99-bench.cfg", "datasource_list: [None]\n");
    work.write("upper/bench.yaml", json!({"write_files": files}).to_string());
    crate::shell(MOUNT, &[&tool("image").join("root"), folder.path()]);
    let mut command = Command::new("/usr/sbin/chroot");
    command.arg(work.path("chroot")).args(["cloud-init", "--file", "/bench.yaml", "single", "--name", "write_files"]);
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin");
    let made = move || {
        crate::shell(r#"umount --recursive "$1/chroot""#, &[folder.path()]);
        made(Tree::at(folder.path().join("root")))
    };
    Trial { commands: vec![command], made: Box::new(made) }
}

/// The work's files and unit files, with their modes. The three enable units in ways that cannot be compared.
pub fn made(root: Tree) -> Made {
    let is_work = |path: &str| [FOLDER, UNITS].iter().any(|folder| Path::new(path).starts_with(folder));
    let files = root.entries().into_iter().filter_map(|(path, entry)| match entry {
        Entry::File { mode, content } if is_work(&path) => Some((path, format!("{mode:o} {}", sha256(content)))),
        _ => None,
    });
    files.collect()
}
