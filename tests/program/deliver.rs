//! User data that is cloud-init's: `pack` stores it whole, and `deliver` brings it back. tests/boot has cloud-init.

use nodeboot_testkit::{Agent, Aws, KEY_ARN, Outcome, base64, executable_for, gzip};

use crate::{HEADER, agent};

const CONFIG: &str = "## template: jinja\n#cloud-config\nruncmd: ['echo {{ v1.instance_id }} MadeUp']\n";
const SEALED: [&str; 2] = ["--key", "alias/nodes"];

fn pack(aws: &Aws, bytes: impl AsRef<[u8]>, more: &[&str]) -> Outcome {
    let workstation = agent(aws).with_credentials();
    workstation.work.write("intel", executable_for("x86_64"));
    workstation.run_with_input(&[&["pack", "-", "--to", "s3://acme-nodes/clusters/prod"], more].concat(), bytes)
}

/// The file on the node that the stub tells cloud-init to include.
fn included_path(stub: &str) -> &str {
    stub.lines().find_map(|line| line.strip_prefix("file://")).unwrap()
}

/// Runs the stub's second part, as cloud-init does.
fn call_stub(node: &Agent, stub: &str) -> Outcome {
    let script = &stub[stub.find("#!").unwrap()..stub.rfind("--//--").unwrap()];
    node.run(&["deliver", &node.work.write("part-002", script)])
}

#[test]
fn every_form_arrives_byte_for_byte_and_then_needs_no_s3() {
    let large = format!("{CONFIG}# {}\n", "x ".repeat(200_000));
    let part = format!("--B\r\nContent-Type: text/cloud-config\r\n\r\n{CONFIG}\r\n");
    let mime = format!("MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=B\r\n\r\n{part}--B--");
    let aws = Aws::start();
    let node = agent(&aws);
    for (bytes, more) in [
        (gzip("#cloud-config\n{}"), &[][..]),
        (large.into(), &SEALED),
        ("#!/bin/sh\r\n: é".into(), &SEALED),
        (mime.into(), &SEALED),
    ] {
        let stub = pack(&aws, &bytes, more).succeeds().stdout;
        assert!(stub.len() < 1000, "{stub}");
        assert_eq!(pack(&aws, &bytes, more).says(" 0 uploaded").stdout, stub);
        node.run_with_input(&["validate", "--user-data", "-"], &stub).succeeds().never_shows("warning");
        aws.set_user_data(stub.clone());

        node.run(&["deliver"]).succeeds().prints("delivered /var/lib/nodeboot/user-data/");

        assert!(node.root.bytes(included_path(&stub)) == bytes);
        assert_eq!(node.root.mode(included_path(&stub)), 0o600);
        assert_eq!(node.root.files(), [included_path(&stub)], "an earlier stub's file goes");
    }
    assert!(aws.objects().values().all(|object| !String::from_utf8_lossy(object).contains("MadeUp")));

    let before = aws.requests("s3").len();
    assert_eq!(node.run(&["deliver"]).succeeds().stdout, "");
    node.run(&["run"]).succeeds().says("succeeded: the packed user data was delivered");
    assert!(aws.requests("s3").len() == before && !node.root.exists("/run/nodeboot/hold"));

    node.run(&["clean"]).succeeds().prints("removed /var/lib/nodeboot/user-data/").prints("`cloud-init clean`");
    assert_eq!(node.root.files_containing("MadeUp"), [""; 0]);
}

#[test]
fn a_failure_leaves_an_empty_cloud_config_and_lasts_as_long_as_cloud_inits_records() {
    let aws = Aws::start();
    let stub = pack(&aws, CONFIG, &SEALED).succeeds().stdout;
    let (url, object) = aws.objects().into_iter().find(|(url, _)| url.contains("/sha256/")).unwrap();
    let node = agent(&aws);
    aws.set_user_data(stub.clone());
    call_stub(&node, &stub).exits(1).says("`nodeboot deliver` must run before");
    aws.put_object(&url, "#!/bin/sh\nchanged");

    node.run(&["deliver"]).exits(1).says(&url).says("sha256");

    assert!(node.root.read(included_path(&stub)).starts_with("#cloud-config\n{}\n#"));
    call_stub(&node, &stub).exits(1).says(&url).says("cloud-init clean");
    node.run(&["run"]).exits(1).says(&url);
    assert!(node.status()["state"] == "failed" && !node.root.exists("/run/nodeboot/hold"));

    aws.put_object(&url, object);
    node.run(&["clean"]).succeeds();
    node.run(&["deliver"]).exits(1).says("a reboot will not run it");

    std::fs::remove_dir_all(node.root.path("/var/lib/cloud/instances")).unwrap();
    node.run(&["deliver"]).succeeds();
    call_stub(&node, &stub).succeeds();
    assert_eq!(node.root.read(included_path(&stub)), CONFIG);
}

#[test]
fn a_damaged_stub_still_leaves_cloud_init_something_to_include() {
    let aws = Aws::start();
    let stub = pack(&aws, CONFIG, &[]).succeeds().says("seal it with --key").stdout;
    for (from, to, cause) in [
        ("sha256: ", "sha265: ", "sha265"),
        ("nodeboot deliver", "true", "no part of the user data names the object"),
        ("--//--", "--//\nContent-Type: text/plain\n\nstray words\n--//--", "part 3"),
    ] {
        let node = agent(&aws);
        aws.set_user_data(stub.replace(from, to));
        node.run(&["deliver"]).exits(1).says(cause);
        assert!(node.root.read(included_path(&stub)).starts_with("#cloud-config\n{}\n#"));
    }
}

#[test]
fn other_user_data_is_none_of_its_business() {
    let aws = Aws::start();
    let node = agent(&aws);
    node.run(&["deliver"]).succeeds();
    for user_data in [CONFIG, HEADER, "stray words", "#include\nfile:///var/lib/nodeboot/user-data/../x"] {
        aws.set_user_data(user_data);
        assert_eq!(node.run(&["deliver"]).succeeds().stdout, "");
    }
    assert!(node.root.entries().is_empty());
}

#[test]
fn pack_refuses_what_would_leak_or_not_run() {
    let aws = Aws::start();
    let key = base64(gzip("-----BEGIN EC PRIVATE KEY-----\nMadeUp\n-----END EC PRIVATE KEY-----\n"));
    let with_key = format!("#cloud-config\nwrite_files: [{{path: /k, encoding: gz+b64, content: {key}}}]");
    pack(&aws, &with_key, &[]).exits(2).says("it holds a private key; pass --key");
    pack(&aws, CONFIG, &["--agent", "intel"]).exits(2).says("--agent cannot carry");
    pack(&aws, CONFIG, &["--set", "a=b"]).exits(2).says("--set has nothing to fill");
    assert!(aws.log().is_empty());

    let stub = pack(&aws, &with_key, &SEALED).succeeds().stdout;
    pack(&aws, &stub, &[]).exits(2).says("a stub already");
    pack(&aws, stub.replace("--//--", &format!("--//\n\n{HEADER}\n--//--")), &[]).exits(2).says("each kind by itself");
}

#[test]
fn the_policy_covers_the_object_and_a_later_cloud_config_is_warned_of() {
    let aws = Aws::start();
    let stub = pack(&aws, CONFIG, &SEALED).succeeds().stdout;
    let workstation = agent(&aws).with_credentials();
    let policy = workstation.run_with_input(&["plan", "--config", "-", "--iam"], &stub).succeeds();
    policy.prints("arn:aws:s3:::acme-nodes/clusters/prod/sha256/*").prints(KEY_ARN);
    let plain = pack(&aws, CONFIG, &[]).succeeds().stdout;
    let policy = workstation.run_with_input(&["plan", "--config", "-", "--iam"], plain).succeeds();
    policy.prints("/sha256/*").never_shows("kms:");

    let later = "--//\nContent-Type: text/cloud-config\n\n#cloud-config\nwrite_files: []\n--//--";
    let validated = workstation.run_with_input(&["validate", "-"], stub.replace("--//--", later)).succeeds();
    validated.says("this `write_files` replaces any in the packed cloud-config");
}
