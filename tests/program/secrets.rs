//! PKI that is far too large for user data arrives encrypted, and its plaintext lands in one place only.

use nodeboot_testkit::{Agent, Aws, KEY_ARN, Outcome, base64, sha256};

use crate::{HEADER, agent, boot, power_cycle};

fn pem(index: usize) -> String {
    let body: String = (0..30).map(|line| format!("{}\n", sha256(format!("{index}/{line}")))).collect();
    format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n")
}

/// Stores the document and boots from a stub that pins it.
fn boot_from_stub(aws: &Aws, agent: &Agent, document: &str) -> Outcome {
    let document = format!("{HEADER}{document}");
    let pin = sha256(&document);
    aws.put_object("s3://nodes/prod/workers.yaml", document);
    let stub =
        format!("#!/usr/bin/nodeboot\n{HEADER}include:\n- {{source: s3://nodes/prod/workers.yaml, sha256: {pin}}}\n");
    assert!(stub.len() < 256);
    aws.set_user_data(stub);
    agent.run(&["run"])
}

fn assert_dozen_landed(agent: &Agent, mut outcome: Outcome) {
    assert!((0..12).map(|index| pem(index).len()).sum::<usize>() > 20_000);
    for index in 0..12 {
        let path = format!("/etc/kubernetes/ssl/{index}.pem");
        assert_eq!((agent.root.read(&path), agent.root.mode(&path)), (pem(index), 0o600));
        let line = sha256(format!("{index}/7"));
        assert_eq!(agent.root.files_containing(&line), [path]);
        outcome = outcome.never_shows(&line);
    }
}

#[test]
fn a_dozen_keys_marked_encrypted() {
    let aws = Aws::start();
    let mut files = String::new();
    for index in 0..12 {
        let ciphertext = aws.encrypt_with(KEY_ARN, &[("cluster", "prod")], pem(index));
        // Binary, and base64 as the AWS CLI prints it.
        let stored = if index % 2 == 0 { ciphertext } else { format!("{}\n", base64(ciphertext)).into() };
        aws.put_object(&format!("s3://nodes/pki/{index}.enc"), stored);
        files += &format!("- {{path: /etc/kubernetes/ssl/{index}.pem, source: ../pki/{index}.enc, encrypted: true}}\n");
    }
    let agent = agent(&aws);
    let outcome = boot_from_stub(&aws, &agent, &format!("kms: {{context: {{cluster: prod}}}}\nfiles:\n{files}"));
    assert_dozen_landed(&agent, outcome.succeeds());
}

#[test]
fn a_dozen_keys_matched_by_decrypt_in_files_and_on_the_image() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let mut files = String::new();
    for index in 0..12 {
        let path = format!("/etc/kubernetes/ssl/{index}.pem.enc");
        let ciphertext = base64(aws.encrypt(pem(index)));
        match index % 3 {
            0 => {
                agent.root.write(&path, ciphertext);
            }
            1 => files += &format!("- {{path: {path}, content: {ciphertext}}}\n"),
            _ => {
                aws.put_object(&format!("s3://nodes/prod/{index}"), ciphertext);
                files += &format!("- {{path: {path}, source: ./{index}}}\n");
            }
        }
    }
    agent.root.write("/etc/kubernetes/ssl/deeper/other.pem.enc", "not a ciphertext");
    let outcome = boot_from_stub(&aws, &agent, &format!("decrypt: [/etc/kubernetes/ssl/*.pem.enc]\nfiles:\n{files}"));
    assert_dozen_landed(&agent, outcome.succeeds());
    assert!(files.contains(&agent.root.read("/etc/kubernetes/ssl/1.pem.enc")), "the ciphertext stays");
    assert_eq!(aws.requests("kms").len(), 12);
}

#[test]
fn a_failed_fetch_names_its_cause_and_leaves_the_files_as_they_were() {
    let aws = Aws::start();
    aws.put_object("s3://nodes/key.enc", aws.encrypt(pem(0)));
    aws.deny_key(KEY_ARN);
    let wrong_hash = format!("source: s3://nodes/key.enc, sha256: {}", sha256("other"));
    let cases = [
        ("source: s3://nodes/gone", vec!["s3://nodes/gone"]),
        (&wrong_hash, vec!["s3://nodes/key.enc", "sha256"]),
        ("source: s3://nodes/key.enc, encrypted: true", vec!["/etc/key", "kms:Decrypt"]),
    ];
    for (entry, causes) in cases {
        let agent = agent(&aws).env("NODEBOOT_FETCH_TIMEOUT", "2s");
        agent.root.write("/etc/motd", "old");
        agent.root.write("/etc/key", "the good key");
        let before = agent.root.node_entries();
        let files = format!("files: [{{path: /etc/motd, content: new}}, {{path: /etc/key, {entry}}}]");
        let mut outcome = boot_from_stub(&aws, &agent, &files).exits(1);
        for cause in causes {
            outcome = outcome.says(cause);
        }
        assert_eq!(agent.root.node_entries(), before);
        assert_eq!(agent.status()["error"]["step"], "fetch");
        assert!(agent.root.exists("/run/nodeboot/hold"));
    }
}

#[test]
fn a_secret_that_a_hook_prints_is_masked_also_on_a_resumed_run() {
    let aws = Aws::start();
    let agent = agent(&aws);
    agent.root.write("/dev/console", "");
    let token = "abcdef.0123456789abcdef";
    let document = format!(
        "files: [{{path: /etc/env, content: {}, encrypted: true}}]\n\
         hooks: {{pre: [{{name: leak, run: '. etc/env; echo using $TOKEN; base64 etc/env; exit 1'}}]}}",
        base64(aws.encrypt(format!("TOKEN={token}\n")))
    );
    for _ in 0..2 {
        boot(&aws, &agent, &document).exits(1).says("using [secret]").never_shows(token).never_shows("VE9LRU49");
        assert_eq!(agent.root.files_containing(token), ["/etc/env"]);
    }
    assert!(agent.root.read("/dev/console").contains("nodeboot: failed in the pre step"));
}

#[test]
fn clean_removes_the_plaintext_and_the_state() {
    let aws = Aws::start();
    let agent = agent(&aws);
    agent.root.write("/etc/a.enc", aws.encrypt("plain"));
    let document = "decrypt: [/etc/*.enc]\nfiles: [{path: /etc/motd, content: hello}]";
    boot(&aws, &agent, document).succeeds();
    agent.run(&["clean"]).succeeds().prints("removed /etc/a\n");
    assert_eq!(agent.root.files(), ["/etc/a.enc", "/etc/motd"]);
    boot(&aws, &agent, document).succeeds();
    assert_eq!(agent.root.read("/etc/a"), "plain");
}

#[test]
fn key_takes_one_value_of_any_source_and_again_after_a_reboot() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.put_secret("db", r#"{"user": "admin", "password": "hunter2"}"#);
    let document = format!(
        "files:
  - {{path: /run/password, source: 'secretsmanager://db', key: password}}
  - {{path: /run/token, content: {}, encrypted: true, key: tokens.1}}
  - {{path: /port, content: 'db: {{port: 5432}}', key: db.port}}",
        base64(aws.encrypt("tokens: [first, second]"))
    );
    for _ in 0..2 {
        boot(&aws, &agent, &document).succeeds();
        let values = ["/run/password", "/run/token", "/port"].map(|path| agent.root.read(path));
        assert_eq!(values, ["hunter2", "second", "5432"]);
        power_cycle(&agent);
    }
    let absent = "files: [{path: /a, source: 'secretsmanager://db', key: pasword}]";
    boot(&aws, &agent, absent).exits(1).says("has no `pasword`").never_shows("hunter2");
}

#[test]
fn a_decrypt_entry_gives_its_mode_and_keeps_its_condition_through_pack() {
    let aws = Aws::start();
    let (here, node) = (agent(&aws).with_credentials(), agent(&aws));
    for name in ["a", "b"] {
        node.root.write(&format!("/etc/ssl/{name}.enc"), aws.encrypt("plaintext of a key"));
    }
    let entries = r#"
  - /etc/ssl/*.enc
  - {pattern: /etc/ssl/b.enc, mode: 0440}
  - {pattern: /no/*.enc, if: instance.zone == "x"}
"#;
    here.work.write("node.yaml", format!("{HEADER}decrypt: {entries}"));
    aws.set_user_data(here.run(&["pack", "node.yaml", "--to", "s3://nodes/prod"]).succeeds().stdout);

    node.run(&["run"]).succeeds();

    assert_eq!(node.root.read("/etc/ssl/b"), "plaintext of a key");
    assert_eq!([node.root.mode("/etc/ssl/a"), node.root.mode("/etc/ssl/b")], [0o600, 0o440]);
}
