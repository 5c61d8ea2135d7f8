//! What users install: the packages, a release's archives, the Packer template and `cargo install`.
//! Everything is built with the dev profile, which keeps a cold run short.

mod from_source;
mod packages;
mod packer;
mod release;
#[allow(dead_code, unused_imports)]
#[path = "../boot/rig/mod.rs"]
mod rig;

use std::process::Command;
use std::time::Duration;

use nodeboot_testkit::{Agent, Aws, Outcome, Running, sha256};

use crate::rig::HEADER;

/// Runs a command that compiles.
#[track_caller]
fn build(mut command: Command) -> Outcome {
    // What cargo tells a test about its own package would make build scripts run again.
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "LD_LIBRARY_PATH" {
            command.env_remove(name);
        }
    }
    Running::start(command, b"", Duration::from_secs(3600)).wait().succeeds()
}

/// A stub in user data, a document in S3, and a file that KMS decrypts.
fn does_the_main_job(agent: impl FnOnce(&Aws) -> Agent) {
    let aws = Aws::start();
    let document = format!("{HEADER}files: [{{path: /etc/key.pem, source: key.enc, encrypted: true}}]");
    let pin = sha256(&document);
    aws.put_object("s3://nodes/key.enc", aws.encrypt("the key"));
    aws.put_object("s3://nodes/node.yaml", document);
    aws.set_user_data(format!("{HEADER}include: [{{source: 's3://nodes/node.yaml', sha256: '{pin}'}}]"));
    let agent = agent(&aws);

    agent.run(&["run"]).succeeds();

    assert_eq!(agent.root.read("/etc/key.pem"), "the key");
    assert_eq!(agent.root.mode("/etc/key.pem"), 0o600);
}
