//! The control plane and its network namespace, started once for all boots.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use nix::sched::{CloneFlags, setns};
use nodeboot_testkit::{DEADLINE, Outcome, Running, repository};

use super::NODE;

/// `rig up`, which ends when this process does and so closes its input.
static SERVER: LazyLock<Child> = LazyLock::new(|| {
    // An earlier run may have had this process's ID, and left its logs.
    fs::remove_dir_all(folder()).ok();
    let mut up = command(&["up"]);
    up.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = up.spawn().expect("tests/rig/rig");
    let mut line = String::new();
    let mut output = BufReader::new(server.stdout.take().unwrap());
    output.read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n", "the rig did not start");
    run(&["cert", "node", &node_subject()], b"").succeeds();
    server
});

/// Moves this thread, and so the threads and programs that it starts, into the namespace.
pub fn enter() {
    LazyLock::force(&SERVER);
    let namespace = File::open(folder().join("netns")).expect("the rig's namespace");
    setns(namespace, CloneFlags::CLONE_NEWNET).expect("root");
}

/// This run's state and logs.
pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("rig-{}", std::process::id()))
}

/// `ca.crt`, or the node's `node.crt` or `node.key`.
pub fn pki(name: &str) -> String {
    fs::read_to_string(folder().join("pki").join(name)).expect("a file in pki/")
}

/// The node's certificate as X.509 version 1, and its key.
pub fn old_certificate() -> [String; 2] {
    run(&["old_cert", "old", &node_subject()], b"").succeeds().prints("Version: 1");
    ["old.crt", "old.key"].map(pki)
}

/// A certificate of the node's that is valid only from the start of one year to that of another, and its key.
pub fn dated_certificate(years: [u32; 2]) -> [String; 2] {
    let [start, end] = years.map(|year| format!("{year}0101000000Z"));
    run(&["dated_cert", "dated", &node_subject(), &start, &end], b"").succeeds();
    ["dated.crt", "dated.key"].map(pki)
}

fn node_subject() -> String {
    format!("/O=system:nodes/CN=system:node:{NODE}")
}

/// Runs one of tests/rig/rig's commands.
pub fn run(args: &[&str], input: &[u8]) -> Outcome {
    Running::start(command(args), input, DEADLINE * 2).wait()
}

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(repository("tests/rig/rig"));
    command.args(args).env("RIG_DIR", folder());
    command
}
