//! With a key, `pack` seals everything, and each name has its own folder and data key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use nodeboot_testkit::{Agent, Aws, Fault, KEY_ARN, Outcome, gzip, sha256, wait_until};
use serde_json::{Value, json};

use crate::{HEADER, agent, boot, power_cycle};

const LARGE: &str = "s3://nodes/large";
/// How much plaintext a chunk holds, what sealing adds to it, and how much of it one request fetches.
const CHUNK: usize = 64 << 10;
const TAG: usize = 16;
const PART: usize = 8 << 20;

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

/// Of more than one part. No two of its lines are alike, so a chunk in the wrong place shows.
fn large_text() -> String {
    String::from_iter((0..1_200_000).map(|line| format!("{line:07}\n")))
}

fn sealed(aws: &Aws, plaintext: &str) -> Vec<u8> {
    let here = agent(aws).with_credentials();
    here.work.write("large", plaintext);
    here.run(&["seal", "--key", KEY_ARN, "large"]).succeeds();
    here.work.bytes("large.enc")
}

/// `pinned` is what the document has the hash of. A failed boot must leave none of the plaintext.
fn boot_with_sealed(aws: &Aws, source: &str, pinned: Option<&[u8]>) -> (Agent, Outcome) {
    let pin = pinned.map(|bytes| format!(", sha256: '{}'", sha256(bytes))).unwrap_or_default();
    let node = agent(aws);
    let outcome = boot(aws, &node, &format!("files: [{{path: /large, source: '{source}', sealed: true{pin}}}]"));
    assert_eq!(node.root.files_containing("0000007\n").len(), usize::from(outcome.code == 0));
    (node, outcome)
}

#[track_caller]
fn opens(aws: &Aws, source: &str, stored: &[u8], plaintext: &str) {
    let (node, outcome) = boot_with_sealed(aws, source, Some(stored));
    outcome.succeeds();
    assert!(node.root.read("/large") == plaintext, "the file has other content");
}

#[test]
fn a_large_source_is_opened_wherever_its_chunks_and_parts_end() {
    let aws = Aws::start();
    let text = large_text();
    for size in [PART - 1, PART, PART + 1, text.len()] {
        let stored = sealed(&aws, &text[..size]);
        aws.put_object(LARGE, stored.clone());
        opens(&aws, LARGE, &stored, &text[..size]);
    }
    assert!(aws.requests("s3").iter().any(|request| request.header("range").is_some()));
}

#[test]
fn a_large_source_is_opened_from_the_web_in_base64_and_after_a_cut() {
    let aws = Aws::start();
    let plaintext = large_text();
    let stored = sealed(&aws, &plaintext);
    opens(&aws, &aws.put_file("/large", stored.clone()), &stored, &plaintext);

    let in_base64 = BASE64_STANDARD.encode(sealed(&aws, &plaintext[..500_000]));
    aws.put_object(LARGE, in_base64.clone());
    opens(&aws, LARGE, in_base64.as_bytes(), &plaintext[..500_000]);

    aws.put_object(LARGE, stored.clone());
    // Inside the preamble, and then inside a chunk of each part.
    aws.intercept_first(3, "s3", |_, next| next().fault(Fault::CutAfter(600_000)));
    aws.intercept_first(1, "s3", |_, next| next().fault(Fault::CutAfter(300)));
    opens(&aws, LARGE, &stored, &plaintext);
}

#[test]
fn a_large_source_is_never_written_if_it_is_wrong() {
    let aws = Aws::start();
    let plaintext = large_text();
    let stored = sealed(&aws, &plaintext);
    let fails = |in_bucket: &[u8], pinned: Option<&[u8]>, cause: &str| {
        aws.put_object(LARGE, in_bucket);
        boot_with_sealed(&aws, LARGE, pinned).1.exits(1).says(LARGE).says(cause);
    };
    let mut altered = stored.clone();
    altered[9_000_000] ^= 1;
    fails(&altered, Some(&stored), "was altered");
    fails(&altered, None, "was altered");
    fails(&stored[..9_000_000], None, "cut short");
    let last_chunk = plaintext.len() % CHUNK + TAG;
    fails(&stored[..stored.len() - last_chunk], None, "cut short");
    fails(plaintext.replace('7', "x").as_bytes(), None, "not a sealed file");

    // Anyone who may use the key can make this one, so only the hash tells it from the pinned one.
    let other = sealed(&aws, &plaintext);
    fails(
        &other,
        Some(&stored),
        &format!("does not match its sha256: expected {}, found {}", sha256(&stored), sha256(&other)),
    );
}
