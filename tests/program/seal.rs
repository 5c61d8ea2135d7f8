//! `seal` and `unseal`, and sealed files on a node.

use nodeboot_testkit::{Agent, Aws, KEY_ARN, Reply, Request, base64};

use crate::agent;

fn workstation(aws: &Aws) -> Agent {
    agent(aws).with_credentials()
}

fn large() -> Vec<u8> {
    (0..1_000_000_u32).map(|n| (n % 251) as u8).collect()
}

#[test]
fn files_of_any_size_come_back() {
    let aws = Aws::start();
    let (here, there) = (workstation(&aws), workstation(&aws));
    let files = [("empty", Vec::new()), ("key.pem", b"a key\r\n".to_vec()), ("pki/large", large())];
    for (name, content) in &files {
        here.work.write(name, content);
    }

    let sealing = ["seal", "--key", "alias/nodes", "--context", "cluster=a=b", "empty", "key.pem", "pki/large"];
    assert_eq!(here.run(&sealing).succeeds().stdout, "empty.enc\nkey.pem.enc\npki/large.enc\n");
    for name in ["empty.enc", "key.pem.enc", "pki/large.enc"] {
        there.work.write(name, here.work.bytes(name));
    }
    there.run(&["unseal", "empty.enc", "key.pem.enc", "pki/large.enc"]).succeeds();

    for (name, content) in files {
        assert_eq!((there.work.bytes(name), there.work.mode(name)), (content, 0o600));
    }
    let calls = aws.requests("kms");
    assert_eq!(calls.iter().map(|call| call.operation()).collect::<Vec<_>>(), ["GenerateDataKey", "Decrypt"]);
    assert!(calls.iter().all(|call| call.json()["EncryptionContext"]["cluster"] == "a=b"));
}

#[test]
fn a_node_opens_files_sealed_together_with_one_call() {
    let aws = Aws::start();
    let (here, node) = (workstation(&aws), agent(&aws));
    for name in ["a", "b", "c"] {
        here.work.write(name, name.repeat(5000));
    }
    here.run(&["seal", "--key", KEY_ARN, "--context", "cluster=prod", "a", "b", "c"]).succeeds();
    aws.put_object("s3://nodes/a.enc", here.work.bytes("a.enc"));
    node.root.write("/etc/ssl/c.enc", here.work.bytes("c.enc"));
    let inline = base64(here.work.bytes("b.enc"));
    aws.set_user_data(format!(
        "apiVersion: nodeboot/v1\nkind: Node\ndecrypt: [/etc/ssl/*.enc]\nfiles:
  - {{path: /etc/ssl/a, source: s3://nodes/a.enc, encrypted: true}}
  - {{path: /etc/ssl/b, content: {inline}, encrypted: true}}\n"
    ));

    node.run(&["run"]).succeeds();

    for name in ["a", "b", "c"] {
        assert_eq!(node.root.read(&format!("/etc/ssl/{name}")), name.repeat(5000));
    }
    assert_eq!(aws.requests("kms").iter().filter(|call| call.operation() == "Decrypt").count(), 1);
}

#[test]
fn a_cut_or_altered_file_is_refused_and_nothing_is_written() {
    let aws = Aws::start();
    let here = workstation(&aws);
    here.work.write("large", large());
    here.run(&["seal", "--key", KEY_ARN, "large"]).succeeds();
    let sealed = here.work.bytes("large.enc");
    let mut altered = sealed.clone();
    altered[900_000] ^= 1;
    let with_crlf = sealed.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);

    for (damaged, cause) in [(&sealed[..800_000], "cut short"), (&altered, "altered"), (&with_crlf, ".gitattributes")] {
        let there = workstation(&aws);
        there.work.write("good.enc", &sealed);
        there.work.write("bad.enc", damaged);
        there.run(&["unseal", "good.enc", "bad.enc"]).exits(1).says("bad.enc").says(cause);
        assert_eq!(there.work.files(), ["/bad.enc", "/good.enc"]);
    }
}

#[test]
fn unseal_keeps_a_file_that_was_edited() {
    let aws = Aws::start();
    let here = workstation(&aws);
    here.work.write("key.enc", base64(aws.encrypt("old")));
    here.run(&["unseal", "key.enc"]).succeeds();
    here.run(&["unseal", "key.enc"]).succeeds();
    here.work.write("key", "edited");

    here.run(&["unseal", "key.enc"]).exits(1).says("--force");
    assert_eq!(here.work.read("key"), "edited");
    here.run(&["unseal", "--force", "key.enc"]).succeeds();
    assert_eq!(here.work.read("key"), "old");
}

#[test]
fn wrong_arguments_are_all_named_before_kms_is_called() {
    let aws = Aws::start();
    let here = workstation(&aws);
    here.work.write("pki/key", "a key");
    here.work.write("twice", "nodeboot-sealed");

    let outcome = here.run(&["seal", "--key", KEY_ARN, "pki/key", "absent", "pki", "twice"]).exits(2);
    outcome.says("absent: cannot read").says("not a regular file").says("sealed already");
    here.run(&["seal", "--key", KEY_ARN, "--context", "prod", "pki/key"]).exits(2).says("NAME=VALUE");
    here.run(&["unseal", "pki/key"]).exits(2).says("end in .enc");
    assert!(aws.log().is_empty());

    aws.deny_key(KEY_ARN);
    here.run(&["seal", "--key", KEY_ARN, "pki/key"]).exits(1).says("kms:GenerateDataKey");
    assert_eq!(here.work.files(), ["/pki/key", "/twice"]);
}

#[test]
fn credentials_come_from_a_profile_or_its_process() {
    let aws = Aws::start();
    let here = agent(&aws);
    let keys = here.work.write("keys.json", r#"{"Version":1,"AccessKeyId":"AKIAPROCESS","SecretAccessKey":"s"}"#);
    let config =
        format!("[default]\nregion = eu-west-1\n[profile ops]\nregion = us-east-2\ncredential_process = cat {keys}\n");
    here.work.write(".aws/config", config);
    here.work.write(".aws/credentials", "[default]\naws_access_key_id = AKIAFILE\naws_secret_access_key = s\n");
    here.work.write("key", "a key");

    here.run(&["seal", "--key", "alias/nodes", "key"]).succeeds();
    here.env("AWS_PROFILE", "ops").run(&["seal", "--key", "alias/nodes", "key"]).succeeds();

    let calls = aws.requests("kms");
    let signers: Vec<_> = calls.iter().map(|call| (call.access_key().unwrap(), call.region().unwrap())).collect();
    assert_eq!(signers, [("AKIAFILE", "eu-west-1"), ("AKIAPROCESS", "us-east-2")]);
}

#[test]
fn credentials_come_from_an_sso_session() {
    let aws = Aws::start();
    aws.intercept(|request, next| match request.header("x-amz-sso_bearer_token") {
        Some("the-token") => Reply::new(
            200,
            r#"{"roleCredentials":{"accessKeyId":"ASIASSO","secretAccessKey":"s","sessionToken":"t","expiration":4102444800000}}"#,
        ),
        _ => next(),
    });
    let here = agent(&aws);
    here.work.write(
        ".aws/config",
        "[default]\nregion = eu-west-1\nsso_session = admin\nsso_account_id = 111122223333\nsso_role_name = Ops\n\
         [sso-session admin]\nsso_region = eu-west-1\nsso_start_url = https://sso.example/start\n",
    );
    // The cache is named after the SHA-1 of the session's name.
    here.work.write(
        ".aws/sso/cache/d033e22ae348aeb5660fc2140aec35850c4da997.json",
        r#"{"accessToken":"the-token","expiresAt":"2100-01-01T00:00:00Z"}"#,
    );
    here.work.write("key", "a key");

    here.run(&["seal", "--key", "alias/nodes", "key"]).succeeds();

    assert_eq!(aws.requests("kms")[0].access_key(), Some("ASIASSO"));
}

#[test]
fn a_dash_is_a_pipe_that_passes_on_nothing_damaged() {
    let aws = Aws::start();
    let to_file = ["sh", "-c", r#"exec "$0" "$@" >out"#];
    let here = workstation(&aws).under(&to_file);
    for content in [b"a key\r\n".to_vec(), large()] {
        here.run_with_input(&["seal", "--key", KEY_ARN, "-"], &content).succeeds();
        let sealed = here.work.bytes("out");
        here.run_with_input(&["seal", "--key", KEY_ARN, "-"], &sealed).exits(2).says("sealed already");
        here.run_with_input(&["unseal", "-"], &sealed).succeeds();
        assert!(here.work.bytes("out") == content);
        here.run_with_input(&["unseal", "-"], &sealed[..sealed.len() - 1]).exits(1).says("standard input");
        assert_eq!((here.work.files(), here.work.read("out")), (vec!["/out".into()], String::new()));
    }
    here.run(&["unseal", "-", "a.enc"]).exits(2).says("give it alone");
}

#[test]
fn a_named_profile_wins_over_credentials_in_the_environment() {
    let aws = Aws::start();
    let here = workstation(&aws);
    here.work.write(".aws/credentials", "[ops]\naws_access_key_id = AKIAOPS\naws_secret_access_key = s\n");
    here.work.write("node.yaml", crate::HEADER);
    let commands: [&[&str]; 6] = [
        &["seal", "--key", KEY_ARN, "node.yaml"],
        &["unseal", "node.yaml.enc"],
        &["pack", "node.yaml", "--to", "s3://b/p"],
        &["status", "s3://b/p/"],
        &["show", "s3://b/none"],
        &["plan", "s3://b/none"],
    ];
    for command in commands {
        let before = aws.log().len();
        here.run(&[command, &["--profile", "typo"]].concat()).exits(1).says("the AWS profile `typo`");
        here.run(&[command, &["--profile", "ops"]].concat());
        let requests = aws.log().into_iter().skip(before).map(|exchange| exchange.request);
        let signed: Vec<_> = requests.filter(|request| request.service() != "imds").collect();
        let is_ops = |request: &Request| request.header("authorization").unwrap().contains("AKIAOPS/");
        assert!(!signed.is_empty() && signed.iter().all(is_ops), "{command:?}");
    }
}
