//! With a key, `pack` seals everything, and each name has its own folder and data key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nodeboot_testkit::{Agent, Aws, KEY_ARN, gzip, sha256, wait_until};
use serde_json::{Value, json};

use crate::{HEADER, agent, boot, power_cycle};

const FIELDS: &str = r#"
cluster: {endpoint: 'https://a', certificateAuthority: Y2E=, serviceCidr: 10.100.0.0/16, auth: {type: bootstrapToken, tokenFile: /token}}
environment: {app: {DB_PASSWORD: hush-variable}}
directories: [{path: /app, source: app}]
files:
  - {path: /token, source: token}
  - {path: /large, source: large}
  - {path: /run/motd, source: motd.gz, compression: gzip}
  - {path: /set, content: '{{ vars.password }}', template: true, secret: true}
hooks: {pre: [{name: join, run: ': kubeadm join --token hush-hook', when: boot}]}
"#;

fn folder(aws: &Aws, more: &str) -> Agent {
    let here = agent(aws).with_credentials();
    here.work.write("workers.yaml", format!("{HEADER}{FIELDS}{more}"));
    here.work.write("token", "hush00.0123456789abcdef");
    here.work.write("app/.env", "A=hush-folder");
    here.work.write("large", "hush-large\n".repeat(100_000));
    here.work.write("motd.gz", gzip("hello"));
    here
}

fn pack(here: &Agent, more: &[&str]) -> String {
    let command = ["pack", "workers.yaml", "--to", "s3://nodes/prod", "--key", KEY_ARN, "--set", "password=hush-set"];
    here.run(&[&command, more].concat()).succeeds().never_shows("hush").stdout
}

#[test]
fn every_object_is_sealed_and_a_boot_asks_kms_once() {
    let aws = Aws::start();
    let webhook = aws.put_file("/hush-webhook", "");
    let report = format!("report: [{{type: webhook, url: '{webhook}', headers: {{Authorization: hush-header}}}}]");
    aws.set_user_data(pack(&folder(&aws, &report), &[]));
    for (url, bytes) in aws.objects() {
        assert!(url.starts_with("s3://nodes/prod/workers/") && bytes.starts_with(b"nodeboot-sealed"), "{url}");
        assert!(!String::from_utf8_lossy(&bytes).contains("hush"), "{url}");
    }

    let (node, before) = (agent(&aws), aws.requests("kms").len());
    node.run(&["run", "--with-hooks"]).succeeds();

    assert_eq!(aws.requests("kms").len() - before, 1);
    assert_eq!(
        ["/set", "/app/.env", "/run/motd"].map(|path| node.root.read(path)),
        ["hush-set", "A=hush-folder", "hello"]
    );
    assert_eq!(node.root.read("/large"), "hush-large\n".repeat(100_000));
    let modes = ["/token", "/set", "/large", "/app/.env"].map(|path| node.root.mode(path));
    assert_eq!(modes, [0o600, 0o600, 0o644, 0o644], "being sealed makes no file a secret");
    assert!(aws.requests("http").iter().any(|request| request.method == "POST"));
    assert_eq!(node.root.files_containing("hush-set"), ["/set"]);
}

#[test]
fn a_reboot_needs_neither_s3_nor_kms_and_a_rollback_finds_its_document_on_the_node() {
    let aws = Aws::start();
    let (here, node) = (folder(&aws, ""), agent(&aws));
    let first = pack(&here, &[]);
    aws.set_user_data(first.as_str());
    node.run(&["run", "--with-hooks"]).succeeds();

    let calls = || aws.requests("kms").len() + aws.requests("s3").len();
    let before = calls();
    power_cycle(&node);
    node.run(&["run", "--with-hooks"]).succeeds().never_shows("warning");
    assert_eq!((calls(), node.root.read("/run/motd")), (before, "hello".into()));

    here.work.write("app/.env", "A=second");
    node.work.write("second", pack(&here, &[]));
    node.run(&["apply", "second"]).succeeds();
    aws.delete_object(first.lines().find_map(|line| line.strip_prefix("  - source: ")).unwrap());
    node.run(&["rollback"]).succeeds();
    assert_eq!(node.root.read("/app/.env"), "A=hush-folder");
}

#[test]
fn a_groups_policy_names_its_own_folder_and_context() {
    let aws = Aws::start();
    let here = folder(&aws, "");
    for name in ["workers", "control-plane"] {
        let policy = here.run_with_input(&["plan", "--iam", "--config", "-"], pack(&here, &["--name", name]));
        let condition = json!({"StringEquals": {"kms:EncryptionContext:nodeboot:name": [name]}});
        let expected = json!([
            // A sealed template may name a tag.
            {"Effect": "Allow", "Action": "ec2:DescribeInstances", "Resource": ["*"]},
            {"Effect": "Allow", "Action": "kms:Decrypt", "Resource": [KEY_ARN], "Condition": condition},
            {"Effect": "Allow", "Action": "s3:GetObject", "Resource": [format!("arn:aws:s3:::nodes/prod/{name}/sha256/*")]},
        ]);
        let policy: Value = policy.succeeds().json();
        assert_eq!(policy["Statement"], expected);
    }
    assert_eq!(aws.objects().keys().filter(|url| url.contains("/keys/")).count(), 2);
}

#[test]
fn an_include_takes_what_seal_made_and_says_so_of_anything_else() {
    let aws = Aws::start();
    let here = agent(&aws).with_credentials();
    here.work.write("base.yaml", format!("{HEADER}files: [{{path: /a, content: a}}]"));
    here.run(&["seal", "--key", KEY_ARN, "base.yaml"]).succeeds();
    aws.set_user_data(format!("{HEADER}include: [{{source: 's3://nodes/base', sealed: true}}]"));

    aws.put_object("s3://nodes/base", here.work.bytes("base.yaml"));
    agent(&aws).run(&["run"]).exits(1).says("s3://nodes/base, which is marked `sealed`").says("not a sealed file");

    aws.put_object("s3://nodes/base", here.work.bytes("base.yaml.enc"));
    here.run(&["run"]).succeeds();
    assert_eq!(here.root.read("/a"), "a");
}

#[test]
fn kms_is_asked_while_the_document_is_on_its_way() {
    let aws = Aws::start();
    let stub = pack(&folder(&aws, ""), &[]);
    aws.set_user_data(stub.as_str());
    let was_asked = Arc::new(AtomicBool::new(false));
    aws.intercept(move |request, next| {
        match request.service() {
            "kms" => was_asked.store(true, Ordering::SeqCst),
            "s3" => wait_until("KMS is asked", || was_asked.load(Ordering::SeqCst)),
            _ => {}
        }
        next()
    });
    agent(&aws).run(&["run"]).succeeds();

    // It only saves time.
    aws.clear_interceptors();
    aws.set_user_data(stub.replace("dataKey: ", "# "));
    agent(&aws).run(&["run"]).succeeds();
}

#[test]
fn a_large_source_is_opened_in_any_parts_and_never_if_it_is_wrong() {
    let aws = Aws::start();
    let here = agent(&aws).with_credentials();
    let plaintext = String::from_iter((0..1_200_000).map(|line| format!("{line:07}\n")));
    here.work.write("large", &plaintext);
    here.run(&["seal", "--key", KEY_ARN, "large"]).succeeds();
    let sealed = here.work.bytes("large.enc");
    let run = |stored: &[u8], pin: &str| {
        aws.put_object("s3://nodes/large", stored);
        let node = agent(&aws);
        let outcome =
            boot(&aws, &node, &format!("files: [{{path: /large, source: 's3://nodes/large', sealed: true{pin}}}]"));
        assert_eq!(node.root.files_containing("0000007\n").len(), usize::from(outcome.code == 0));
        (node, outcome)
    };
    let pin = format!(", sha256: {}", sha256(&sealed));
    let mut altered = sealed.clone();
    altered[9_000_000] ^= 1;

    let (node, outcome) = run(&sealed, &pin);
    outcome.succeeds();
    assert!(node.root.read("/large") == plaintext);
    run(&altered, &pin).1.exits(1).says("does not match its sha256");
    run(&altered, "").1.exits(1).says("was altered");
    run(&sealed[..9_000_000], "").1.exits(1).says("cut short");
    run(&sealed, &format!(", sha256: {}", sha256("other"))).1.exits(1).says("does not match its sha256");
}
