//! One machine, from a new disk to power-off. See docs/contributing/testing.md.

mod cluster;
mod link;
mod pods;
mod registry;
mod seal;

use std::fs::{self, File};
use std::process::Command;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use nodeboot_testkit::{Agent, Aws, DEADLINE, Outcome, base64, repository, tool};
use serde_json::Value;

pub use cluster::{dated_certificate, old_certificate, pki};
pub use link::Link;
pub use pods::static_pod;
pub use registry::{MIRROR, REGISTRY, Registry};
use seal::Seal;

/// The machine's host name, which is also the instance's private DNS name.
pub const NODE: &str = "ip-10-0-1-23.eu-west-1.compute.internal";
pub const ENDPOINT: &str = "https://127.0.0.1:6443";
pub const SERVICE_CIDR: &str = "10.96.0.0/24";
pub const BOOTSTRAP_TOKEN: &str = "rigrig.0123456789abcdef";

/// How a stub begins.
pub const HEADER: &str = "#!/usr/bin/nodeboot\napiVersion: nodeboot/v1\nkind: Node\n";

/// This build of the agent, packaged.
static DEB: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let out = tempfile::tempdir().unwrap();
    let mut build = Command::new(repository("packaging/build"));
    build.args(["--format", "deb", "--binary", env!("CARGO_BIN_EXE_nodeboot")]);
    build.arg("--out").arg(out.path());
    fs::read(Outcome::of(build).succeeds().stdout.trim_end()).unwrap()
});

/// As [`Rig::sh`], for a thread that the test has started since it made the rig.
pub fn sh(script: &str) -> Outcome {
    cluster::run(&["exec", "sh", "-ec", script], b"")
}

/// Dropping it cuts the power, and fails the test if anything tried to leave loopback.
pub struct Rig {
    /// The guest's metadata service and `AWS_ENDPOINT_URL`.
    pub aws: Aws,
    pub seal: Seal,
    _boot_lock: File,
}

impl Rig {
    /// A machine that is off, with the deb installed.
    pub fn new() -> Self {
        let rig = Self::without_agent();
        rig.install_deb();
        rig
    }

    /// From here on the calling thread is inside the rig's network namespace: so are the servers
    /// that it starts. kube-apiserver asks `http://127.0.0.1:9443/` about unknown bearer tokens.
    pub fn without_agent() -> Self {
        // One boot at a time, across checkouts too.
        let boot_lock = File::create(tool("image").with_file_name("boot.lock")).unwrap();
        boot_lock.lock().unwrap();
        cluster::enter();
        cluster::run(&["new-disk"], b"").succeeds();
        let rig = Self { aws: Aws::bind("127.0.0.1:80"), seal: Seal::watch(), _boot_lock: boot_lock };
        rig.kubectl(&["delete", "nodes,csr,pods", "--all", "--force"]).succeeds();
        rig
    }

    /// The agent on an operator's workstation, with credentials for the rig's AWS.
    pub fn workstation(&self) -> Agent {
        Agent::new(env!("CARGO_BIN_EXE_nodeboot"), &self.aws).with_credentials()
    }

    pub fn install_deb(&self) {
        self.bake_file("/var/tmp/nodeboot.deb", &*DEB);
        self.bake("dpkg --install /var/tmp/nodeboot.deb");
    }

    /// Changes the disk while the machine is off, as an image build would.
    #[track_caller]
    pub fn bake(&self, script: &str) -> Outcome {
        cluster::run(&["chroot", "sh", "-ec", script], b"").succeeds()
    }

    /// Puts a file on the disk: 0755 if it starts with `#!`, else 0644.
    pub fn bake_file(&self, path: &str, content: impl AsRef<[u8]>) {
        let content = content.as_ref();
        let mode = if content.starts_with(b"#!") { 755 } else { 644 };
        let script = format!(r#"mkdir -p "${{0%/*}}"; cat >"$0"; chmod {mode} "$0""#);
        cluster::run(&["chroot", "sh", "-ec", &script, path], content).succeeds();
    }

    /// Points the guest's units at another AWS on loopback, such as moto.
    pub fn bake_endpoint(&self, url: &str) {
        let setting = format!("[Manager]\nDefaultEnvironment=AWS_ENDPOINT_URL={url}\n");
        self.bake_file("/etc/systemd/system.conf.d/20-endpoint.conf", setting);
    }

    /// Bakes the node's credentials in, and gives the `cluster:` section that joins with them.
    pub fn bake_cluster(&self) -> String {
        for name in ["node.crt", "node.key"] {
            self.bake_file(&format!("/etc/rig/{name}"), pki(name));
        }
        cluster_section("{type: clientCertificate, certFile: /etc/rig/node.crt, keyFile: /etc/rig/node.key}")
    }

    /// Powers on, and waits until cloud-init and the agent have ended, however they end, or the agent is trying again.
    pub fn boot(&self, user_data: impl Into<Vec<u8>>) {
        self.aws.set_user_data(user_data);
        self.power_on();
        self.settle();
    }

    /// Like [`Self::boot`], on the same disk. The Node object must be made anew.
    pub fn reboot(&self) {
        self.power_off();
        self.kubectl(&["delete", "nodes", "--all"]).succeeds();
        self.power_on();
        self.settle();
    }

    /// Returns as soon as systemd runs.
    pub fn power_on(&self) {
        cluster::run(&["on"], b"").succeeds();
    }

    pub fn power_off(&self) {
        cluster::run(&["off"], b"").succeeds();
    }

    /// Waits until the machine has shut itself down to reboot. It is then off.
    #[track_caller]
    pub fn await_reboot(&self) {
        eventually("a reboot", || self.console().contains("Rebooting.").then_some(()));
        self.cut_power();
    }

    pub fn cut_power(&self) {
        cluster::run(&["cut"], b"").succeeds();
    }

    /// Waits until cloud-init has ended, systemd has no jobs, and the agent has ended or is trying again.
    #[track_caller]
    pub fn settle(&self) {
        self.wait_for(
            r#"test -e /run/cloud-init/result.json && test -z "$(systemctl list-jobs --no-legend)" &&
            { test "$(systemctl show -P MainPID nodeboot)" = 0 || nodeboot status --json | grep '"retrying": true'; }"#,
        );
    }

    /// Runs a script in the booted machine.
    pub fn sh(&self, script: &str) -> Outcome {
        sh(script)
    }

    /// Repeats a script in the booted machine until it succeeds.
    #[track_caller]
    pub fn wait_for(&self, script: &str) {
        eventually(script, || (self.sh(script).code == 0).then_some(()));
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        cluster::run(&["exec", "cat", path], b"").succeeds().stdout
    }

    /// A line for each `note WORD` that ran in the guest: `WORD before kubelet`, or `after`.
    #[track_caller]
    pub fn notes(&self) -> Vec<String> {
        self.read("/var/log/notes").lines().map(Into::into).collect()
    }

    /// One property of a unit, such as `ActiveState`.
    #[track_caller]
    pub fn unit(&self, unit: &str, property: &str) -> String {
        let shown = self.sh(&format!("systemctl show -P {property} {unit}"));
        shown.succeeds().stdout.trim_end().into()
    }

    /// What `nodeboot status --json` prints.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.sh("nodeboot status --json").json()
    }

    /// All that has been written to the console since the first boot.
    pub fn console(&self) -> String {
        String::from_utf8_lossy(&fs::read(cluster::folder().join("console.log")).unwrap()).into()
    }

    /// The API server answers nothing for as long as the result lives.
    pub fn without_api_server(&self) -> impl Drop {
        struct Outage;
        impl Drop for Outage {
            fn drop(&mut self) {
                cluster::run(&["signal", "kube-apiserver", "CONT"], b"");
            }
        }
        cluster::run(&["signal", "kube-apiserver", "STOP"], b"").succeeds();
        Outage
    }

    /// As the cluster's administrator.
    pub fn kubectl(&self, args: &[&str]) -> Outcome {
        cluster::run(&[&["kubectl"], args].concat(), b"")
    }

    /// Waits for the cluster's one Node to be Ready, from a kubelet that never had to restart.
    #[track_caller]
    pub fn ready_node(&self) -> Value {
        let ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        let node = eventually("a Ready node", || {
            let node = self.kubectl(&["get", "nodes", "-o", "json"]).json()["items"][0].clone();
            let is_ready = node["status"]["conditions"].as_array()?.iter().any(ready);
            is_ready.then_some(node)
        });
        assert_eq!(self.unit("kubelet", "ActiveState"), "active");
        assert_eq!(self.unit("kubelet", "NRestarts"), "0");
        node
    }

    /// Asserts that the agent, cloud-init and every unit succeeded, and gives the Ready Node.
    #[track_caller]
    pub fn joined(&self) -> Value {
        let status = self.status();
        assert_eq!(status["state"], "succeeded", "{status:#}");
        self.sh("cloud-init status").prints("status: done");
        self.sh("systemctl is-system-running").succeeds();
        self.ready_node()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if thread::panicking() {
            println!("{}", self.sh("/usr/lib/rig/diagnose").stdout);
            println!("The control plane's logs are in {}", cluster::folder().display());
        }
        cluster::run(&["cut"], b"");
        let breaches = self.seal.breaches();
        assert!(breaches.is_empty() || thread::panicking(), "something tried to leave loopback: {breaches:?}");
    }
}

/// A native document's `cluster:` section for the rig's cluster.
pub fn cluster_section(auth: &str) -> String {
    let authority = base64(pki("ca.crt"));
    format!(
        "cluster:\n  name: rig\n  endpoint: {ENDPOINT}\n  certificateAuthority: {authority}\n  \
         serviceCidr: {SERVICE_CIDR}\n  auth: {auth}\n"
    )
}

/// Like `wait_until`, with a longer pause, because an attempt usually starts a program.
#[track_caller]
fn eventually<T>(what: &str, attempt: impl Fn() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(started.elapsed() < DEADLINE, "gave up waiting for: {what}");
        thread::sleep(Duration::from_millis(200));
    }
}
