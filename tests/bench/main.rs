//! Runs the release build beside its peers on the same work, and prints the ratios. See docs/performance.md.
//!
//! `cargo benchmark [NAME...]` runs the rows with those names. `NODEBOOT_BINARY` skips the build.
//! `NODEBOOT_BASELINE` names the binary of an earlier release, which then boots in turn with this one.

mod archive;
mod aws_cli;
mod baseline;
mod boot;
mod causes;
mod change;
mod channel;
mod conditions;
mod downloads;
#[allow(dead_code)]
#[path = "../boot/drill/faults.rs"]
mod faults;
mod files;
mod fleet;
mod measure;
mod peers;
#[allow(dead_code, unused_imports)]
#[path = "../boot/rig/mod.rs"]
mod rig;
mod sealed;

use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sched::{CloneFlags, unshare};
use nodeboot_testkit::{Outcome, repository, tool};

type Row = fn(&Path);

const ROWS: [(&str, Row); 25] = [
    ("small", files::small),
    ("busy", files::small_on_a_busy_disk),
    ("remote", downloads::remote_files),
    ("many", files::many),
    ("apply", files::apply_unchanged),
    ("reboot", files::reboot),
    ("conditions", conditions::validate),
    ("large", downloads::large),
    ("ranges", downloads::ranges),
    ("archive", archive::gigabyte),
    ("kms", aws_cli::decrypt),
    ("trips", downloads::round_trips),
    ("sealed-remote", sealed::remote_files),
    ("sealed-large", sealed::large),
    ("sealed-trips", sealed::round_trips),
    ("token", aws_cli::token),
    ("fleet", fleet::summary),
    ("channel", channel::round_trips),
    ("rollout", channel::large_rollout),
    ("boot", boot::to_ready),
    ("pod", boot::to_a_pod),
    ("loader", boot::with_loader),
    ("change", change::beside_ansible),
    ("causes", causes::until_stored),
    ("size", size),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = ROWS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the rows are {names:?}");
    let binary = baseline::measure(&std::env::var_os("NODEBOOT_BINARY").map_or_else(build, PathBuf::from));
    for needed in ["ignition", "image", "kubernetes", "aws", "time"] {
        tool(needed);
    }
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|word| word == name);
    for (name, row) in ROWS.into_iter().filter(|(name, _)| is_wanted(name)) {
        println!("\n== {name}");
        // Namespaces belong to a thread, and so end with the row.
        std::thread::scope(|scope| {
            scope.spawn(|| {
                unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS).expect("the benchmark needs root");
                shell("mount --make-rprivate / && ip link set lo up", &[]);
                row(&binary);
            });
        });
    }
}

fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--locked", "--release", "--bin", "nodeboot"]).current_dir(repository(""));
    assert!(cargo.status().unwrap().success());
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("release/nodeboot")
}

fn size(binary: &Path) {
    let megabytes = |path: &Path| std::fs::metadata(path).unwrap().len() as f64 / 1e6;
    println!("Ignition: {:.1} MB", megabytes(&tool("ignition").join("bin/ignition")));
    measure::judge("the stripped binary, in MB", megabytes(binary), 12.0);
}

fn shell(script: &str, arguments: &[&Path]) {
    let mut sh = Command::new("sh");
    sh.args(["-ec", script, "sh"]).args(arguments);
    Outcome::of(sh).succeeds();
}
