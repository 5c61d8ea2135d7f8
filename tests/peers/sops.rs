//! Files that real sops encrypted against moto.

use nodeboot_testkit::{Agent, Aws, Moto, Outcome, Tree, isolated, tool};
use serde_json::{Value, json};

use crate::BINARY;
use crate::dice::{Dice, seeds};

const HEAD: &str = "apiVersion: nodeboot/v1\nkind: Node\n";
const DECRYPT: &str =
    r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "kms:Decrypt", "Resource": "*"}]}"#;
/// An age recipient made of arbitrary bytes.
const AGE: &str = "age1yxrr9m4gtk4n4wer6xjwwtxadncxarnglpnplnctlm9xlfxqscqsmjqe5e";
const NAMES: [&str; 9] = ["a", "b", "data", "secret", "x_unencrypted", "a:b", "é ü", "on", "my-secret"];
const TEXTS: [&str; 16] = [
    "",
    "plain",
    "two\nlines\n",
    " padded ",
    "true",
    "True",
    "null",
    "1.50",
    "0x1F",
    "1e5",
    "é😀",
    "a: b # c",
    "\"\\\t",
    "~",
    "2024-01-02",
    "inf",
];
/// What JSON cannot say.
const YAML: &str = "# a comment
date: 2024-01-02
time: 2024-01-02T03:04:05.5+01:00 # another
hosts:
  # among the items
  - one
  - &two {port: 0x1F}
again: *two
pem: |
  a
  b
";

struct Sops<'a> {
    moto: &'a Moto,
    folder: &'a Tree,
}

impl Sops<'_> {
    fn run(&self, args: &[&str]) -> String {
        let mut command = self.moto.command(tool("sops").join("bin/sops"));
        command.args(args).current_dir(self.folder.path("")).env("SOPS_DISABLE_VERSION_CHECK", "1");
        Outcome::of(command).succeeds().stdout
    }

    /// In place. The name's ending gives the format.
    fn encrypt(&self, name: &str, content: impl AsRef<[u8]>, options: &[&str]) {
        self.folder.write(name, content);
        self.run(&[&["encrypt", "--in-place"], options, &[name]].concat());
    }
}

fn value(dice: &mut Dice, depth: usize) -> Value {
    match dice.below(if depth == 0 { 5 } else { 8 }) {
        0 => dice.pick(&[json!(true), json!(false), Value::Null]),
        1 => dice.pick(&[json!(0), json!(-17), json!(1u64 << 40), json!(1.5), json!(1e-7), json!(-2.5e30)]),
        2..5 => dice.pick(&TEXTS).into(),
        5 => (0..dice.below(4)).map(|_| value(dice, depth - 1)).collect(),
        _ => map(dice, depth - 1),
    }
}

fn map(dice: &mut Dice, depth: usize) -> Value {
    (0..=dice.below(5)).map(|_| (dice.pick(&NAMES), value(dice, depth))).collect()
}

/// Each value but the nulls, maps and lists too, by its `key`.
fn flatten(value: &Value, key: &str, found: &mut Vec<(String, Value)>) {
    let fields = value.as_object().into_iter().flatten().map(|(name, child)| (name.clone(), child));
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, child)| (index.to_string(), child));
    for (name, child) in fields.chain(items).filter(|(_, child)| !child.is_null()) {
        found.push((format!("{key}{name}"), child.clone()));
        flatten(child, &format!("{key}{name}."), found);
    }
}

fn run(node: &Agent, files: Value) -> Outcome {
    node.work.write("node.yaml", format!("{HEAD}files: {files}"));
    node.run(&["run", "--config", "node.yaml", "--fetch-timeout", "20s"])
}

fn second_key(moto: &Moto) -> String {
    moto.python("print(boto3.client('kms').create_key()['KeyMetadata']['Arn'], end='')", &[]).stdout
}

#[test]
fn every_value_is_what_sops_decrypts_with_one_call_a_file() {
    isolated(|| {
        let moto = Moto::start();
        let imds = Aws::start();
        let node = moto.node(BINARY, &imds, DECRYPT);
        let sops = Sops { moto: &moto, folder: &node.work };
        let both_keys = format!("{},{}", second_key(&moto), moto.key_arn);
        let mut files = Vec::new();
        let mut expected = Vec::new();
        let mut files_with_values = 0;
        let mut add = |name: &str, content: String, options: &[&str]| {
            sops.encrypt(name, content, options);
            let mut values = Vec::new();
            flatten(&sops.run(&["decrypt", "--output-type", "json", name]).parse().unwrap(), "", &mut values);
            if !values.is_empty() {
                files_with_values += 1;
            }
            for (key, value) in values {
                let path = format!("/{name}/{}", files.len());
                files.push(json!({"path": path, "source": name, "encrypted": true, "key": key}));
                expected.push((path, key, value));
            }
        };
        add("typed.yaml", YAML.into(), &["--kms", &moto.key_arn]);
        add("clear.yaml", YAML.into(), &["--kms", &moto.key_arn, "--encrypted-regex", "^pem$"]);
        for seed in seeds(24) {
            let mut dice = Dice::new(seed);
            let name = format!("{seed}.{}", dice.pick(&["json", "yaml"]));
            let content = map(&mut dice, 3).to_string();
            let options = [
                &["--kms", dice.pick(&[&moto.key_arn, &both_keys])][..],
                dice.pick(&[&[][..], &["--age", AGE]]),
                dice.pick(&[&[][..], &["--encryption-context", "cluster:prod,role:etcd"]]),
                dice.pick(&[&[][..], &["--encrypted-regex", "secret|^a$"], &["--unencrypted-regex", "^[ab]$"]]),
            ];
            node.work.write(".sops.yaml", format!("creation_rules: [{{mac_only_encrypted: {}}}]", dice.chance(30)));
            add(&name, content, &options.concat());
        }

        let before = moto.calls();
        run(&node, files.into()).succeeds();

        assert_eq!(moto.calls() - before, files_with_values);
        for (path, key, value) in expected {
            let found = node.root.read(&path);
            let found = if value.is_string() { found.into() } else { found.parse::<Value>().unwrap() };
            assert_eq!(found, value, "`{key}` for {path}");
        }
    });
}

#[test]
fn a_whole_file_is_packed_and_opened_and_what_cannot_be_is_refused_by_name() {
    isolated(|| {
        let moto = Moto::start();
        let imds = Aws::start();
        let here = moto.workstation(BINARY);
        let sops = Sops { moto: &moto, folder: &here.work };
        let other = second_key(&moto);
        let kms = ["--kms", &*moto.key_arn];
        let binary = Vec::from_iter(0..=255_u8).repeat(2000);
        sops.encrypt(
            "key.bin",
            &binary,
            &["--kms", &format!("{other},{}", moto.key_arn), "--encryption-context", "a:b"],
        );
        sops.encrypt("empty.bin", "", &kms);
        sops.encrypt("db.yaml", "user_unencrypted: admin\npassword: hunter2\ntoken: other\n", &kms);
        sops.encrypt("docker.json", r#"{"auths": {"registry.example": {"password": "hunter2"}}}"#, &kms);
        let merged = "a: &a {user: app, password: old}\nb: &b {port: 1}\nprod:\n  <<: [*a, *b]\n  password: new\ntest:\n  <<: *a\n";
        sops.encrypt("merged.yaml", merged, &kms);
        let db = here.work.read("db.yaml");
        here.work.write("windows.yaml", format!("\u{FEFF}{}", db.replace('\n', "\r\n")));
        let files = "files:
  - {path: /key, source: key.bin, encrypted: true}
  - {path: /empty, source: empty.bin, encrypted: true}
  - {path: /password, source: windows.yaml, encrypted: true, key: password}
  - {path: /auths, source: docker.json, encrypted: true, key: auths}
  - {path: /prod, source: merged.yaml, encrypted: true, key: prod}
  - {path: /user, source: merged.yaml, encrypted: true, key: test.user}
  - {path: /ssl/key.pem.enc, source: key.bin}
decrypt: [/ssl/*.enc]";
        here.work.write("node.yaml", format!("{HEAD}{files}"));
        let stub = here.run(&["pack", "node.yaml", "--to", "s3://nodes"]).succeeds().stdout;
        let policy =
            here.run_with_input(&["plan", "--iam", "--config", "-"], &stub).succeeds().never_shows("key/*").stdout;
        assert!(policy.contains("kms:EncryptionContext:a"), "{policy}");
        imds.set_user_data(stub);
        // The first recipient refuses, and the second is asked.
        let node = moto.node(BINARY, &imds, &policy.replace(&other, &format!("{other}-not")));
        node.run(&["run", "--fetch-timeout", "5s"]).succeeds();
        assert!(node.root.bytes("/key") == binary && node.root.bytes("/ssl/key.pem") == binary);
        assert_eq!((node.root.read("/password"), node.root.mode("/password")), ("hunter2".into(), 0o600));
        assert_eq!(node.root.read("/empty"), "");
        assert_eq!(node.root.json("/prod"), json!({"user": "app", "password": "new", "port": 1}));
        assert_eq!(node.root.read("/user"), "app");
        assert_eq!(node.root.json("/auths"), json!({"registry.example": {"password": "hunter2"}}));

        sops.encrypt("age.yaml", "password: hunter2", &["--age", AGE]);
        sops.encrypt("a.env", "password=hunter2", &kms);
        let group = |arn: &str| json!({"kms": [{"arn": arn}]});
        let rules = json!({"creation_rules": [{"key_groups": [group(&other), group(&moto.key_arn)]}]});
        here.work.write(".sops.yaml", rules.to_string());
        sops.encrypt("groups.yaml", "password: hunter2", &[]);
        let line = |name: &str| db.lines().find(|line| line.starts_with(name)).unwrap();
        let password = json!({"key": "password"});
        // What can be seen without the key already fails `validate`.
        for (content, fields, status, cause) in [
            (db.replace("admin", "root"), &password, 0, "fails its MAC"),
            (db.replace(line("token"), ""), &password, 0, "fails its MAC"),
            (
                db.replace(line("password"), &line("token").replace("token:", "password:")),
                &password,
                0,
                "fails its MAC",
            ),
            (db.replace(line("password"), "password: mine"), &password, 0, "fails its MAC"),
            (db.replace("\nsops:\n", "\nsops:\n    mac_only_encrypted: true\n"), &password, 0, "fails its MAC"),
            (db.clone(), &json!({"key": "password", "kms": {"key": other}}), 0, "but kms.key is"),
            (db.clone(), &json!({"key": "password", "kms": {"context": {"a": "b"}}}), 0, "but kms.context is"),
            (db.clone(), &json!({"key": "password", "encrypted": false}), 2, "add `encrypted: true`"),
            (db.clone(), &json!({}), 2, "name one with `key`"),
            (db.clone(), &json!({"key": "absent"}), 2, "has no `absent`"),
            (here.work.read("age.yaml"), &password, 2, "no AWS KMS recipient"),
            (here.work.read("groups.yaml"), &password, 2, "has key groups"),
            (format!("a: 1\nb: ]\n{db}"), &password, 2, "its line 2 is neither"),
            (here.work.read("a.env"), &password, 2, "--input-type binary"),
        ] {
            let mut file = json!({"path": "/refused", "source": "refused", "encrypted": true});
            file.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
            node.work.write("refused", content);
            run(&node, json!([file])).exits(1).says(cause).never_shows("hunter2");
            assert!(!node.root.exists("/refused"), "{cause}");
            node.run(&["validate", "node.yaml"]).exits(status);
        }
    });
}
