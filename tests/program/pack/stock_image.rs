//! `pack --agent`. tests/peers runs the loader's script, and tests/boot all of it together.

use nodeboot_testkit::{Agent, Aws, Outcome, executable_for, sha256};
use serde_json::json;

use crate::{HEADER, agent};

const PACK: [&str; 4] = ["pack", "node.yaml", "--to", "s3://acme-nodes/clusters/prod"];
const FIELDS: &str = "files: [{path: /etc/motd, content: hello}]
report: [{type: s3, url: 's3://acme-nodes/status/'}]\n";

fn workstation(aws: &Aws, fields: &str) -> Agent {
    let here = agent(aws).with_credentials();
    here.work.write("node.yaml", format!("{HEADER}{fields}"));
    here.work.write("intel", executable_for("x86_64"));
    here.work.write("arm", executable_for("aarch64"));
    here
}

fn pack(here: &Agent, more: &[&str]) -> Outcome {
    here.run(&[&PACK, more].concat())
}

#[test]
fn both_wrappings_fit_in_8_kb_repeat_themselves_and_give_the_stubs_node() {
    for provisioner in ["cloud-init", "ignition"] {
        let aws = Aws::start();
        let here = workstation(&aws, FIELDS);
        let arguments = ["--agent", "intel", "--agent", "arm", "--for", provisioner];

        let user_data = pack(&here, &arguments).succeeds().never_shows("warning").stdout;

        assert!(user_data.len() < 8192, "{} bytes", user_data.len());
        for name in ["intel", "arm"] {
            let bytes = here.work.bytes(name);
            let url = format!("s3://acme-nodes/clusters/prod/node/sha256/{}", sha256(&bytes));
            assert_eq!(aws.object(&url), Some(bytes));
        }
        let again = pack(&here, &["--for", provisioner, "--agent", "arm", "intel"]).says(" 0 uploaded");
        assert_eq!(again.stdout, user_data);
        here.run_with_input(&["validate", "--user-data", "-"], &user_data).succeeds().never_shows("warning");
        aws.set_user_data(user_data);
        here.run(&["run"]).succeeds();
        assert_eq!(here.root.read("/etc/motd"), "hello");
    }
}

#[test]
fn a_stub_in_mime_is_ascii_and_means_the_same() {
    let aws = Aws::start();
    let here = workstation(&aws, "report: [{type: s3, url: 's3://nodes/é🙂/'}]");
    let user_data = pack(&here, &["--agent", "intel"]).succeeds().stdout;
    assert!(user_data.is_ascii());

    aws.set_user_data(user_data);
    here.run(&["run"]).succeeds();
    assert!(aws.object("s3://nodes/é🙂/i-0123456789abcdef0.json").is_some());
}

#[test]
fn only_one_linux_executable_for_each_architecture_is_taken() {
    let aws = Aws::start();
    let here = workstation(&aws, "");
    // The offsets below are in the ELF header: 0 is the magic, 7 the OS, 16 the type, 18 the machine, 24 the entry.
    let patched = |offset: usize, bytes: &[u8]| {
        let mut binary = executable_for("x86_64");
        binary[offset..][..bytes.len()].copy_from_slice(bytes);
        binary
    };
    for (bytes, cause) in [
        (b"#!/bin/sh\n".to_vec(), "not a 64-bit Linux executable"),
        (Vec::new(), "not a 64-bit Linux executable"),
        (patched(0, b"\xcf\xfa\xed\xfe"), "not a 64-bit Linux executable"),
        (patched(7, &[9]), "not a 64-bit Linux executable"),
        (patched(16, &[1]), "not a 64-bit Linux executable"),
        (patched(24, &[0; 8]), "not a 64-bit Linux executable"),
        (patched(18, &[243]), "neither x86_64 nor aarch64"),
        (executable_for("x86_64")[..5000].to_vec(), "cut short"),
        (executable_for("aarch64"), "it is for aarch64, and so is arm"),
    ] {
        here.work.write("other", bytes);
        assert_eq!(pack(&here, &["--agent", "arm", "other"]).exits(2).says("other: ").says(cause).stdout, "");
    }
    pack(&here, &["--agent", "absent"]).exits(2).says("absent: cannot read it");
    pack(&here, &["--agent", "."]).exits(2).says("not a 64-bit Linux executable");
    pack(&here, &["--for", "ignition"]).exits(2).says("--agent");
    assert!(aws.log().is_empty());

    pack(&here, &["--agent", "arm"]).succeeds().says("warning: none is for x86_64");
}

#[test]
fn a_layer_for_beside_a_node_config_needs_partial() {
    let aws = Aws::start();
    let here = workstation(&aws, "kubelet: {labels: {team: a}, ready: ready}");
    pack(&here, &[]).exits(2);
    here.work.write("stub", pack(&here, &["--partial", "--agent", "intel", "arm"]).succeeds().stdout);

    here.run(&["plan", "stub"]).exits(2);
    here.run(&["plan", "stub", "--partial"]).succeeds();
    here.run(&["plan", "stub", "--partial", "--iam"]).succeeds().prints(":::acme-nodes/clusters/prod/node/sha256/*");
}

#[test]
fn a_dry_run_changes_nothing_and_then_foretells_the_stub() {
    let aws = Aws::start();
    let here = workstation(&aws, "kms: {key: alias/nodes}\nfiles: [{path: /a, content: hush, secret: true}]");
    let dry = ["--agent", "intel", "arm", "--dry-run", "--output", "stub"];

    pack(&here, &dry)
        .succeeds()
        .says("would store a new data key")
        .says("4 to upload")
        .says("would upload s3://acme-nodes/");
    assert!(aws.objects().is_empty() && !here.work.exists("stub"));

    pack(&here, &[]).succeeds();
    let before = aws.objects();
    let foretold = pack(&here, &dry).succeeds().says("2 to upload").never_shows("data key").stdout;
    assert_eq!(aws.objects(), before);
    assert_eq!(pack(&here, &dry[..3]).succeeds().stdout, foretold);
}

#[test]
fn what_ignition_has_applied_is_left_alone_and_the_agents_own_part_is_done() {
    let aws = Aws::start();
    let file = json!({"path": "/etc/key.pem.enc", "append": [{"source": "data:,again"}]});
    let config = json!({"ignition": {"version": "3.3.0"}, "storage": {"files": [file]}});
    let own = format!("{HEADER}decrypt: [/etc/*.pem.enc]\n");
    let ciphertext = aws.encrypt("the key");
    let provisioned = |was_given: bool| {
        let node = agent(&aws);
        node.root.write("/etc/.ignition-result.json", json!({"userConfigProvided": was_given}).to_string());
        node.root.write("/etc/key.pem.enc", &ciphertext);
        node
    };
    for (user_data, on_disk) in [(config.to_string(), own.as_str()), (format!("{config}\n---\n{own}"), "")] {
        let node = provisioned(true);
        node.root.write("/etc/nodeboot/user-data", on_disk);
        aws.set_user_data(user_data);

        node.run(&["run"]).succeeds();

        node.run(&["status"]).succeeds().prints("; Ignition had applied its config");
        node.run(&["plan", "--check"]).succeeds();
        assert_eq!(
            (node.root.read("/etc/key.pem"), node.root.bytes("/etc/key.pem.enc")),
            ("the key".into(), ciphertext.clone())
        );
    }

    aws.set_user_data(config.to_string());
    provisioned(true).run(&["run"]).succeeds().says("succeeded: Ignition had applied its config");
    let (not_given, named) = (provisioned(false), provisioned(true));
    not_given.run(&["run"]).succeeds();
    named.run_with_input(&["run", "--config", "-"], config.to_string()).succeeds();
    assert!([not_given, named].iter().all(|node| node.root.bytes("/etc/key.pem.enc").ends_with(b"again")));
}

#[test]
fn a_binary_for_too_new_a_glibc_and_a_release_without_its_agents_are_refused() {
    let aws = Aws::start();
    let here = workstation(&aws, FIELDS);
    here.work.write("new", [here.work.bytes("intel"), b"\0GLIBC_2.39\0".into()].concat());

    pack(&here, &["--agent", "new"]).exits(2).says("it needs glibc 2.39");
    pack(&here, &["--agent"]).exits(2).says("agents/nodeboot-x86_64");

    assert!(aws.objects().is_empty());
}
