//! With no key, `pack` judges the bytes that it would upload, however they are wrapped.

use nodeboot_testkit::{Aws, Outcome, base64, gzip};
use serde_json::{Value, json};

use crate::{HEADER, agent};

const BODY: &str = "AnyBase64ButNotAsDERMadeUpMadeUpMadeUpMadeUpMadeUpMadeUp0123456789";
const LOGIN: &str = "[plugins.\"io.containerd.grpc.v1.cri\".registry.configs.\"r.example\".auth]\nusername = 'me'\npassword = 'MadeUp'\n";

fn pem() -> String {
    format!("-----BEGIN EC PRIVATE KEY-----\n{BODY}\n-----END EC PRIVATE KEY-----\n")
}

fn percent_encoded(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

/// Breaks `text` into lines of 76 bytes, each after `margin`.
fn wrapped(text: &str, margin: &str) -> String {
    text.as_bytes().chunks(76).map(|line| format!("{margin}{}\r\n", str::from_utf8(line).unwrap())).collect()
}

fn ignition(file: Value) -> String {
    json!({"ignition": {"version": "3.3.0"}, "storage": {"files": [file]}}).to_string()
}

/// Packs a document with these fields, beside a file `other`.
fn pack(aws: &Aws, fields: &str, other: impl AsRef<[u8]>) -> Outcome {
    let here = agent(aws).with_credentials();
    here.work.write("node.yaml", format!("{HEADER}{fields}\n"));
    here.work.write("other", other);
    here.run(&["pack", "node.yaml", "--to", "s3://nodes", "--partial"]).never_shows("MadeUp")
}

#[test]
fn a_file_with_a_credential_in_any_wrapping_goes_only_sealed() {
    let kubeconfig = format!("users:\n- user:\n    client-key-data: {}\n", base64(pem()));
    let der = [&[0x30, 0x77, 2, 1, 1, 4, 0x20][..], &[7; 114]].concat();
    let across_windows = [vec![0; (8 << 20) - 20], pem().into()].concat();
    let files: [(Vec<u8>, &str); 15] = [
        (pem().replace('\n', "\r\n").into(), "a private key"),
        (pem().replace('\n', " ").into(), "a private key"),
        (gzip(pem()), "a private key"),
        (kubeconfig.clone().into(), "a private key"),
        (format!("data:\n  config: |\n{}", wrapped(&base64(gzip(&kubeconfig)), "    ")).into(), "a private key"),
        (json!({"nested": json!({"private_key": pem()}).to_string()}).to_string().into(), "a private key"),
        (format!("-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n{BODY}\n").into(), "a private key"),
        (der.clone(), "a private key"),
        (base64(der).into(), "a private key"),
        (across_windows, "a private key"),
        (format!("# created: today\nAGE-SECRET-KEY-1{}\n", "QZ7".repeat(19)).into(), "an age private key"),
        (format!("[default]\naws_secret_access_key = {}\n", &BODY[..40]).into(), "an AWS secret key"),
        (LOGIN.into(), "a registry's password"),
        (json!({"auths": {"r.example": {"auth": "bWU6MadeUp"}}}).to_string().into(), "a registry's password"),
        ("[host.\"https://r.example\".header]\nAuthorization = [\"Basic MadeUp\"]".into(), "a registry's password"),
    ];
    let aws = Aws::start();
    for (index, (bytes, what)) in files.iter().enumerate() {
        println!("file {index}");
        let outcome = pack(&aws, "files: [{path: /a, source: other}]", bytes);
        outcome.exits(2).says(&format!("node.yaml:3:9: /a: it holds {what}; pass --key"));
    }
    assert!(aws.log().is_empty());
    pack(&aws, "files: [{path: /a, source: other, secret: true, kms: {key: alias/nodes}}]", kubeconfig).succeeds();
}

#[test]
fn a_credential_anywhere_in_any_document_is_refused() {
    let key = json!(pem());
    let contents = json!({"compression": "gzip", "source": format!("data:;base64,{}", base64(gzip(pem())))});
    let butane = ignition(json!({"path": "/k", "contents": contents}));
    let appended =
        ignition(json!({"path": "/k", "append": [{"source": format!("data:,{}", percent_encoded(&pem()))}]}));
    let merged = json!({"source": format!("data:,{}", percent_encoded(&butane))});
    let parent = json!({"ignition": {"version": "3.3.0", "config": {"merge": [merged]}}});
    let node_config = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n";
    let include = "include: [{source: other}]";
    let overridden = format!("{include}\nfiles: [{{path: /k, content: harmless}}]");
    let aws = Aws::start();
    for (fields, other, said) in [
        (include.into(), butane.clone(), "this document holds a private key"),
        (include.into(), appended, "this document holds a private key"),
        (include.into(), parent.to_string(), "this document holds a private key"),
        (overridden.clone(), butane, "this document holds a private key"),
        (overridden, format!("{HEADER}files: [{{path: /k, content: {key}}}]"), "/k: it is secret"),
        (
            include.into(),
            format!("{node_config}  containerd: {{config: {}}}", json!(LOGIN)),
            "this document holds a registry's password",
        ),
        (
            include.into(),
            format!("{node_config}  kubelet: {{}}\n# {}", base64(pem())),
            "this document holds a private key",
        ),
        (
            format!("containerd: {{config: {}}}", json!(LOGIN)),
            String::new(),
            "node.yaml:3:13: `containerd` holds a secret",
        ),
        (
            format!("hooks: {{pre: [{{name: a, run: 'true'}}, {{name: b, run: {key}}}]}}"),
            String::new(),
            "`hooks` holds a secret",
        ),
        (
            format!(
                "units: [{{name: a.service, content: {}}}]",
                json!(format!("[Service]\nEnvironment=KEY={}", base64(pem())))
            ),
            String::new(),
            "`units` holds a secret",
        ),
    ] {
        pack(&aws, &fields, other).exits(2).says(said).says("pass --key");
    }
    assert!(aws.log().is_empty());
}

#[test]
fn what_only_speaks_of_a_credential_is_uploaded() {
    let aws = Aws::start();
    let harmless = [
        pem().replace("EC PRIVATE", "ENCRYPTED PRIVATE"),
        base64(pem().replace("EC PRIVATE KEY", "CERTIFICATE")),
        "grep -q -- '-----BEGIN RSA PRIVATE KEY-----' key.pem\ngrep AGE-SECRET-KEY-1 keys.txt".into(),
        "\0-----BEGIN PRIVATE KEY-----\nstrings of a program\0".into(),
        format!("\0-----BEGIN RSA TESTING KEY-----\nMIICXgIBAAKBgQDu{BODY}\n"),
        "export AWS_SECRET_ACCESS_KEY=$(cat /run/key)".into(),
        LOGIN.replace("MadeUp", "$PASSWORD"),
        LOGIN.replace("MadeUp", ""),
    ];
    for text in harmless {
        pack(&aws, "files: [{path: /a, source: other}]", text).succeeds();
    }
}

#[test]
fn all_that_show_would_hide_is_refused() {
    let aws = Aws::start();
    let user =
        json!({"ignition": {"version": "3.3.0"}, "passwd": {"users": [{"name": "a", "passwordHash": "MadeUp"}]}});
    for (fields, section) in [
        ("environment: {app: {DB_PASSWORD: MadeUp}}", "environment"),
        ("report: [{type: webhook, url: 'https://hooks.example/MadeUp'}]", "report"),
        ("files: [{path: /a, source: 'https://a.example/a', headers: {X-Key: MadeUp}}]", "files"),
        ("proxy: {https: 'http://me:MadeUp@127.0.0.1:1'}", "proxy"),
        ("include: [{source: other}]", "users"),
    ] {
        pack(&aws, fields, user.to_string()).exits(2).says(&format!("`{section}` holds a secret"));
    }
    let token = "cluster: {auth: {type: bootstrapToken, tokenFile: /t}}\nfiles: [{path: /t, source: other}]";
    pack(&aws, token, "MadeUp").exits(2).says("/t: it is secret");
    assert!(aws.log().is_empty());
}
