//! `pack`: from a folder to a stub that a node boots from.

mod exposure;
mod sealing;
mod stock_image;
mod sweep;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nodeboot_testkit::{Agent, Aws, KEY_ARN, Outcome, Reply, Request, base64, gzip, mime, sha256};

use crate::{HEADER, agent};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\nplaintext-of-the-key\n-----END PRIVATE KEY-----\n";
const SECRETS: [&str; 4] = [KEY, "inline-password", "data-password", "overridden-password"];
const PACK: [&str; 4] = ["pack", "group/workers.yaml", "--to", "s3://nodes/prod/"];

/// Every kind of local thing, in layers that override each other.
fn folder(aws: &Aws) -> Agent {
    let here = agent(aws).with_credentials();
    let defaults = format!(
        r#"{HEADER}kms: {{key: alias/nodes, context: {{cluster: prod}}}}
files:
  - {{path: /etc/key.pem, source: pki/key.pem, secret: true, sha256: {}}}
  - {{path: /etc/password, content: overridden-password, secret: true}}
  - {{path: /etc/dropped, content: x}}
  - {{path: /etc/order, content: defaults}}
report: [{{type: tag}}]
"#,
        sha256(KEY)
    );
    let workers = format!(
        r#"{HEADER}include:
  - source: ../defaults.yaml
  - source: s3://nodes/remote.yaml
  - source: base.ign
files:
  - {{path: /etc/password, content: inline-password, secret: true, mode: 0640}}
  - {{path: /etc/data, source: "data:,data-password", secret: true}}
  - {{path: /etc/dropped, skip: true}}
  - {{path: /etc/motd, source: motd, template: true}}
  - {{path: /etc/odd, content: "\x7f\x85\u2028\ufeff\0 é\n---\n${{x}}"}}
  - {{path: /etc/ciphertext, source: kms.enc, encrypted: true, kms: {{context: null}}}}
--- # a second document
{HEADER}links: [{{path: /etc/link, target: motd}}]
"#
    );
    let ignition_file = |path, text| format!(r#"{{"path": "{path}", "contents": {{"source": "data:,{text}"}}}}"#);
    let ignition = format!(
        r#"{{"ignition": {{"version": "3.3.0"}}, "storage": {{"files": [{}]}}}}"#,
        ignition_file("/etc/last", "ignition")
    );
    let remote = "files: [{path: /etc/order, content: remote}, {path: /etc/last, content: remote}]\n";
    aws.put_object("s3://nodes/remote.yaml", format!("{HEADER}{remote}"));
    here.work.write("defaults.yaml", defaults);
    here.work.write("pki/key.pem", KEY);
    here.work.write("group/workers.yaml", workers);
    here.work.write("group/base.ign", ignition);
    here.work.write("group/motd", "on {{ instance.id }}\n");
    here.work.write("group/kms.enc", CIPHERTEXT.get_or_init(|| aws.encrypt("from kms")));
    here
}

/// Encrypted once, so that every [`folder`] has the same bytes.
static CIPHERTEXT: OnceLock<Vec<u8>> = OnceLock::new();

fn uploads(aws: &Aws) -> usize {
    aws.requests("s3").iter().filter(|request| request.method == "PUT").count()
}

fn pack_one(aws: &Aws, body: &str) -> (Agent, Outcome) {
    let here = agent(aws).with_credentials();
    here.work.write("group/workers.yaml", format!("{HEADER}{body}\n"));
    here.work.write("group/key.pem", KEY);
    let outcome = here.run(&PACK);
    (here, outcome)
}

#[test]
fn the_stub_gives_the_node_that_the_folder_does() {
    let aws = Aws::start();
    let here = folder(&aws);
    here.run(&["run", "--config", "group/workers.yaml"]).succeeds();
    let expected = here.root.node_entries();

    let stub = here.run(&PACK).succeeds().stdout;
    drop(here);
    aws.set_user_data(stub.as_str());
    let node = agent(&aws);
    let before = aws.requests("kms").len();
    node.run(&["run"]).succeeds();

    assert!(stub.len() < 1024 && stub.starts_with("#!/usr/bin/nodeboot\n"), "{stub}");
    assert_eq!(node.root.node_entries(), expected);
    assert_eq!((node.root.read("/etc/key.pem"), node.root.mode("/etc/key.pem")), (KEY.into(), 0o600));
    assert_eq!([node.root.read("/etc/order"), node.root.read("/etc/last")], ["remote", "ignition"]);
    assert_eq!(aws.requests("kms").len() - before, 2, "one call for all that was sealed, one for the ciphertext");
}

#[test]
fn no_secret_and_no_hash_of_one_leaves_the_workstation() {
    let aws = Aws::start();
    let outcome = folder(&aws).run(&PACK).succeeds();

    let as_text = |request: Request| format!("{:?}{}", request.headers, String::from_utf8_lossy(&request.body));
    let sent = aws.log().into_iter().map(|exchange| as_text(exchange.request));
    let seen: String = sent.chain(aws.objects().into_keys()).chain([outcome.stdout, outcome.stderr]).collect();
    assert!(seen.contains("nodeboot-sealed") && !seen.contains("/etc/key.pem"));
    for secret in SECRETS {
        for form in [secret.into(), sha256(secret), base64(secret), "plaintext-of-the-key".into()] {
            assert!(!seen.contains(&form), "{form}");
        }
    }
}

#[test]
fn an_unchanged_folder_gives_the_same_stub_on_any_workstation() {
    let aws = Aws::start();
    let first = folder(&aws).run(&PACK).succeeds().stdout;
    let elsewhere = folder(&aws);
    let before = uploads(&aws);
    let on_windows = format!("\u{feff}# a comment\n{}", elsewhere.work.read("defaults.yaml")).replace('\n', "\r\n");
    elsewhere.work.write("defaults.yaml", on_windows);

    assert_eq!(elsewhere.run(&PACK).succeeds().says(" 0 uploaded").stdout, first);
    assert_eq!(uploads(&aws), before);

    let changed = elsewhere.work.read("group/workers.yaml").replace("inline-password", "another");
    elsewhere.work.write("group/workers.yaml", changed);
    assert_ne!(elsewhere.run(&PACK).succeeds().says(" 2 uploaded").stdout, first);
}

#[test]
fn packs_that_race_agree() {
    let aws = Aws::start();
    aws.intercept(|request, next| {
        let delay = if request.method == "HEAD" { 300 } else { 0 };
        next().delay(Duration::from_millis(delay))
    });
    let folders = [folder(&aws), folder(&aws), folder(&aws)];
    let running = folders.each_ref().map(|here| here.spawn(&PACK));
    let stubs = running.map(|pack| pack.wait().succeeds().stdout);
    assert!(stubs.iter().all(|stub| *stub == stubs[0]));
}

#[test]
fn the_stub_keeps_report_and_proxy() {
    let aws = Aws::start();
    let body = "kms: {key: alias/nodes}\nproxy: {https: 'http://me:pw@127.0.0.1:1', noProxy: ['*']}\nreport: [{type: s3, url: 's3://nodes/status/'}]";
    let stub = pack_one(&aws, body).1.succeeds().says("the proxy's password goes into the stub").stdout;
    assert!(stub.contains(r#"proxy: {"https":"http://me:pw@127.0.0.1:1","noProxy":["*"]}"#), "{stub}");

    for url in aws.objects().keys() {
        aws.delete_object(url);
    }
    aws.set_user_data(stub);
    agent(&aws).impatient().run(&["run"]).exits(1);
    assert!(aws.object("s3://nodes/status/i-0123456789abcdef0.json").is_some());
}

#[test]
fn mistakes_are_refused_before_anything_is_sent() {
    let aws = Aws::start();
    let token = base64("a plaintext token that happens to be long, and in base64 like a ciphertext");
    for (file, cause) in [
        ("source: absent.pem", "absent.pem, the source of /a"),
        ("source: .", "not a regular file"),
        ("source: key.pem", "holds a private key"),
        ("source: key.pem, encrypted: true", "secret: true"),
        (&format!("content: {token}, encrypted: true"), "not a KMS ciphertext"),
        ("source: key.pem, secret: true", "no key to seal it with"),
        (&format!("source: key.pem, sha256: {}", sha256("")), "does not match its hash"),
        ("source: '{{ instance.arch }}.bin'", "chosen by a fact"),
        ("contnt: x", "did you mean `content`"),
    ] {
        let (_, outcome) = pack_one(&aws, &format!("files: [{{path: /a, {file}}}]"));
        let outcome = outcome.exits(2).says("workers.yaml:3:").says(cause).never_shows("plaintext-of-the-key");
        assert_eq!(outcome.stdout, "");
    }
    let here = agent(&aws).with_credentials();
    here.run_with_input(&["pack", "-", "--to", "nodes/prod"], HEADER).exits(2).says("s3://BUCKET/PREFIX");
    assert!(aws.log().is_empty());
}

#[test]
fn a_file_url_outside_the_folder_is_the_nodes_own() {
    let aws = Aws::start();
    let (here, _) = pack_one(&aws, "");
    let (inside, outside) = (here.work.write("group/in", "inside"), here.work.write("out", "outside"));
    let files = format!("files: [{{path: /a, source: 'file://{inside}'}}, {{path: /b, source: 'file://{outside}'}}]");
    here.work.write("group/workers.yaml", format!("{HEADER}{files}"));

    here.run(&PACK).succeeds();

    let objects: Vec<_> = aws.objects().into_values().collect();
    assert!(objects.contains(&b"inside".to_vec()) && !objects.contains(&b"outside".to_vec()));
}

#[test]
fn the_key_may_come_from_the_command_line_and_the_stub_go_to_a_file() {
    let aws = Aws::start();
    let here = agent(&aws).with_credentials();
    let document = format!("{HEADER}files: [{{path: /a, content: s, secret: true}}]");
    let args = ["pack", "-", "--to", "s3://nodes/a b", "--key", KEY_ARN, "--output", "stub"];
    assert_eq!(here.run_with_input(&args, document).succeeds().stdout, "");

    here.run(&["run", "--config", "stub"]).succeeds();
    assert_eq!(here.root.read("/a"), "s");
}

#[test]
fn a_refused_upload_gives_no_stub() {
    let aws = Aws::start();
    aws.intercept(|request, next| match request.method.as_str() {
        "PUT" => Reply::s3_error(403, "AccessDenied", "Access Denied"),
        _ => next(),
    });
    assert_eq!(folder(&aws).run(&PACK).exits(1).says("s3:PutObject").stdout, "");
}

#[test]
fn a_long_upload_shows_progress_and_rides_out_a_fault() {
    let aws = Aws::start();
    let faulted = AtomicBool::new(false);
    aws.intercept(move |request, next| {
        if request.method == "PUT" && !faulted.swap(true, Ordering::SeqCst) {
            return Reply::s3_error(503, "SlowDown", "").delay(Duration::from_millis(600));
        }
        next()
    });
    let here = agent(&aws).with_credentials();
    here.work.write("group/workers.yaml", format!("{HEADER}files: [{{path: /large, source: large}}]"));
    here.work.write("group/large", vec![7; 3_000_000]);

    here.run(&PACK).succeeds().says(" of 3.0 MB (").says("2 uploaded (3.0 MB)");
}

#[test]
fn every_way_to_write_a_document_survives_packing() {
    let aws = Aws::start();
    aws.set_private_dns_name("node.internal");
    let node_config = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:
  cluster: {name: prod, apiServerEndpoint: 'https://api.example', certificateAuthority: Y2E=, cidr: 10.100.0.0/16}
  kubelet: {flags: ['--node-labels=a=1 --v=4'], config: {maxPods: 20}}
  containerd:
    config: |+
      # ---
      [grpc]
      uid = 1\n\n";
    let native = format!(
        r#"{HEADER}kubelet:
  labels: {{version: 1.10, flag: yes, none: "null"}}
  flags: {{v: 02}}
  config: {{maxPods: null, evictionHard: {{memory.available: "5"}}, memoryThrottlingFactor: 0.5, failSwapOn: false}}
containerd: {{config: "[debug]\nlevel = 'info'\n[[x.y]]\nz = 1979-05-27"}}
files:
  - &first {{path: /a, source: key, secret: true, mode: 640}}
  - {{<<: *first, path: /b}}
  - {{path: /c, source: text.gz, compression: gzip, secret: true, template: true}}
  - {{path: /d, source: "sub dir/é%25.txt"}}
kms: {{key: alias/nodes}}
"#
    );
    let stream = format!("{node_config}---\n{native}");
    let forms = [
        stream.clone().into_bytes(),
        format!("%YAML 1.2\n--- # first\n{node_config}...\n%YAML 1.2\n---\n{native}...\n---\n# nothing\n").into(),
        format!("{native}...\n%YAML 1.2\n---\n{node_config}").into(),
        stream.lines().map(|line| format!("    {line}\r\n")).collect::<String>().into(),
        gzip(&stream),
        mime(&[("text/plain", node_config), ("text/plain", &native)]).into(),
        native.replace("kms:", "include: [{source: eks.gz, compression: gzip}]\nkms:").into(),
    ];
    for (index, form) in forms.iter().enumerate() {
        let (here, node) = (agent(&aws).with_credentials(), agent(&aws));
        here.work.write("group/workers.yaml", form);
        here.work.write("group/key", KEY);
        here.work.write("group/sub dir/é%.txt", "text");
        here.work.write("group/text.gz", gzip("{{ instance.id }}"));
        here.work.write("group/eks.gz", gzip(node_config));
        here.run(&["run", "--config", "group/workers.yaml"]).succeeds();

        aws.set_user_data(here.run(&PACK).succeeds().stdout);
        node.run(&["run"]).succeeds();

        assert!(node.root.node_entries() == here.root.node_entries(), "form {index}");
    }
}
