//! One emulated machine, from new disks to power-off. See docs/contributing/testing.md.

use std::fs::{self, File};
use std::process::Command;
use std::thread;
use std::time::Duration;

use nodeboot_testkit::{Aws, Outcome, Running, Tree, base64, repository, tool};

use crate::cluster;

pub const NODE: &str = "ip-10-0-1-23.eu-west-1.compute.internal";
/// Emulation is some twenty times slower than the machine that it runs on.
pub const DEADLINE: Duration = Duration::from_secs(900);

/// Dropping it cuts the power.
pub struct Vm {
    /// The guest's metadata service and `AWS_ENDPOINT_URL`.
    pub aws: Aws,
    _machine_lock: File,
}

impl Vm {
    pub fn new() -> Self {
        Self::with_files(|_| {})
    }

    /// A machine that is off, with the agent installed. From here on this thread is in the rig's network namespace.
    pub fn with_files(add: impl FnOnce(&Tree)) -> Self {
        // One guest at a time, across checkouts too.
        let machine_lock = File::create(tool("vm-image").with_file_name("machine.lock")).unwrap();
        machine_lock.lock().unwrap();
        cluster::enter();
        let folder = tempfile::tempdir().unwrap();
        let files = Tree::at(folder.path());
        let units = Tree::at(repository("units"));
        files.write_executable("/usr/bin/nodeboot", fs::read(env!("CARGO_BIN_EXE_nodeboot")).unwrap());
        for unit in units.files() {
            files.write(&format!("/usr/lib/systemd/system{unit}"), units.bytes(&unit));
        }
        add(&files);
        let vm = Self { aws: Aws::bind("127.0.0.1:80"), _machine_lock: machine_lock };
        vm.command(&["new-disks", folder.path().to_str().unwrap()]).succeeds();
        vm
    }

    /// Returns at once. cloud-init is left out: it would take longer than all the rest.
    pub fn power_on(&self, kernel_arguments: &[&str]) {
        let name = format!("systemd.hostname={NODE}");
        self.command(&[&["on", "cloud-init=disabled", &name], kernel_arguments].concat()).succeeds();
    }

    pub fn cut_power(&self) {
        println!("this boot took {} processor seconds", self.command(&["cpu"]).stdout.trim_end());
        self.command(&["cut"]).succeeds();
    }

    /// Waits until the machine has booted and the agent has ended, however it ends.
    #[track_caller]
    pub fn settle(&self) {
        let agent = r#"until [[ $(systemctl show -P MainPID nodeboot) == 0 ]]; do sleep 3; done"#;
        self.sh(&format!("systemctl is-system-running --wait || true; udevadm settle; {agent}")).succeeds();
    }

    /// Runs a bash script in the guest, once that has booted far enough. Both its outputs are in `stdout`.
    pub fn sh(&self, script: &str) -> Outcome {
        self.command(&["sh", script])
    }

    /// What a script prints, which must succeed.
    #[track_caller]
    pub fn ask(&self, script: &str) -> String {
        self.sh(script).succeeds().stdout.trim_end().into()
    }

    /// Writes the documents to a file, and runs `script`, in which `$config` is the `--config` option for that file.
    pub fn with_config(&self, documents: &str, script: &str) -> Outcome {
        self.sh(&format!("base64 -d >/root/node <<<{}; config=--config=/root/node\n{script}", base64(documents)))
    }

    /// Runs the documents as a first boot would. The state goes first, or `run` would treat them as an `apply`.
    pub fn run(&self, documents: &str) -> Outcome {
        self.with_config(documents, "rm -f /var/lib/nodeboot/state.json; nodeboot run $config")
    }

    pub fn command(&self, args: &[&str]) -> Outcome {
        let mut command = Command::new(repository("tests/rig/vm"));
        command.args(args).env("VM_DIR", cluster::folder().join("vm")).env("VM_OWNER", std::process::id().to_string());
        Running::start(command, b"", DEADLINE).wait()
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        let folder = cluster::folder().join("vm");
        if thread::panicking() {
            let disks = "journalctl --boot --unit=nodeboot-disks; lsblk; journalctl --boot --grep=denied | tail -n 20";
            let kernel = "dmesg --level=err,warn | tail -n 20";
            println!("{}", self.sh(&format!("set +e; sh /usr/lib/rig/diagnose; {disks}; {kernel}")).stdout);
            println!("The console is in {}", folder.join("console.log").display());
        }
        self.cut_power();
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_some_and(|extension| extension == "raw") {
                fs::remove_file(path).unwrap();
            }
        }
    }
}
