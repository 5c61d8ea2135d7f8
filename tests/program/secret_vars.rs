//! Vars with a source, and a hook's `env`.

use nodeboot_testkit::{Aws, base64};
use serde_json::json;

use crate::vars::{CLUSTER, validate};
use crate::{HEADER, agent, boot, power_cycle};

const PASSWORD: &str = "hunter2 \"'''\\ %$x {{ instance.id }}";
const VARS: &str = "vars: {env: prod, pw: {source: 'secretsmanager://{{ vars.env }}/db', key: login.password}, \
                    unused: {source: 'ssm://absent'}}\n";
const CONTAINERD: &str = "/etc/containerd/config.toml";
const KUBELET: &str = "/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf";

fn store_password(aws: &Aws, password: &str) {
    aws.put_secret("prod/db", json!({"login": {"password": password}}).to_string());
}

#[test]
fn a_secret_makes_whatever_it_fills_one() {
    let aws = Aws::start();
    let agent = agent(&aws);
    store_password(&aws, PASSWORD);
    aws.put_object("s3://nodes/template", "{{ vars.env }}:{{ vars.pw }}");
    let fields = r#"
files:
  - {path: /inline, content: "<{{ vars.pw }}>", template: true}
  - {path: /run/fetched, source: "s3://nodes/template", template: true}
  - {path: /plain, content: "{{ vars.env }}", template: true}
kubelet: {config: {providerID: "{{ vars.pw }}"}}
containerd:
  config: "root = '/{{ vars.pw }}'"
  registries: {a.example: {username: u, password: "{{ vars.pw }}"}}
hooks:
  pre: [{name: a, when: boot, run: 'echo "$PW"; test "$PW" = "$(cut -d: -f2- run/fetched)"; echo "$N" >>log',
         env: {PW: "{{ vars.pw }}", N: "{{ vars.env }} {{ instance.zoneId }}"}}]
"#;
    let fields = format!("{VARS}{CLUSTER}{fields}");
    aws.set_user_data(format!("{HEADER}{fields}"));
    agent.run(&["plan"]).succeeds().prints("/inline (mode 0600, secret, not shown)").prints("with N PW");
    assert!(aws.requests("secretsmanager").is_empty());

    boot(&aws, &agent, &fields).succeeds().never_shows("hunter2");
    assert_eq!(aws.requests("secretsmanager").len(), 1);
    assert_eq!(agent.root.read("/inline"), format!("<{PASSWORD}>"));
    assert_eq!(agent.root.json(KUBELET)["providerID"], PASSWORD);
    let config: toml::Table = agent.root.read(CONTAINERD).parse().unwrap();
    assert_eq!(config["root"].as_str().unwrap(), format!("/{PASSWORD}"));
    let login = &config["plugins"]["io.containerd.grpc.v1.cri"]["registry"]["configs"]["a.example"]["auth"];
    assert_eq!(login["password"].as_str(), Some(PASSWORD));
    let holders = [CONTAINERD, KUBELET, "/inline", "/run/fetched"];
    assert_eq!(agent.root.files_containing("hunter2"), holders);
    assert_eq!((holders.map(|path| agent.root.mode(path)), agent.root.mode("/plain")), ([0o600; 4], 0o644));
    agent.run(&["plan", "--check"]).succeeds().never_shows("hunter2");

    store_password(&aws, "rotated-once");
    agent.run(&["plan", "--check"]).exits(3).never_shows("hunter2").never_shows("rotated");
    agent.run(&["apply"]).succeeds();
    assert_eq!(agent.root.files_containing("rotated-once"), holders);

    aws.delete_object("s3://nodes/template");
    store_password(&aws, "rotated-twice");
    power_cycle(&agent);
    boot(&aws, &agent, &fields).succeeds().never_shows("rotated");
    assert_eq!(agent.root.read("/run/fetched"), "prod:rotated-twice");
    assert_eq!(agent.root.read("/log"), "prod euw1-az2\n".repeat(2));

    agent.run(&["clean"]).succeeds();
    assert!(agent.root.files_containing("rotated").is_empty() && agent.root.exists("/plain"));
}

#[test]
fn a_hooks_env_stays_text_and_a_changed_one_runs_it_again() {
    const ODD: &str = "$(touch pwned) \"'\n{{ vars.pw }}{";
    let aws = Aws::start();
    let agent = agent(&aws);
    store_password(&aws, PASSWORD);
    let fields = |value: &str| {
        let hook = r#"{name: a, run: 'printf "%s|" "$A" "$B" "$NODEBOOT_INSTANCE_GOARCH" >>log; echo "$PW $API_TOKEN"',
            env: {A: "{{ vars.odd }}", B: 1.10, PW: "{{ vars.pw }}", API_TOKEN: inline-token}, when: boot}"#;
        let vars = VARS.replace("env: prod", &format!("env: prod, odd: {}", json!(value)));
        format!("{vars}hooks: {{pre: [{hook}]}}")
    };
    for _ in 0..2 {
        boot(&aws, &agent, &fields(ODD)).succeeds().never_shows("hunter2").never_shows("inline-token");
        assert!(
            agent.root.files_containing("hunter2").is_empty() && agent.root.files_containing("inline-token").is_empty()
        );
        power_cycle(&agent);
    }
    aws.set_user_data(format!("{HEADER}{}", fields("new")));
    agent.run(&["apply", "--with-hooks"]).succeeds();
    agent.run(&["apply", "--with-hooks"]).succeeds();
    assert_eq!(agent.root.read("/log"), format!("{ODD}|1.10|amd64|").repeat(2) + "new|1.10|amd64|");
}

#[test]
fn a_secret_that_cannot_be_had_changes_nothing() {
    for (stored, cause) in [
        (&b"{\"login\": {\"hunter2\": 1}}"[..], "has no `login.password`"),
        (b"hunter2", "plain text"),
        (b"{\"login\": {\"password\": \"hunter2\\u0000\"}}", "NUL"),
    ] {
        let aws = Aws::start();
        let agent = agent(&aws);
        aws.put_secret("prod/db", stored);
        let fields =
            "files: [{path: /a, content: a}]\nhooks: {post: [{name: a, run: exit, env: {A: '{{ vars.pw }}'}}]}";
        boot(&aws, &agent, &format!("{VARS}{fields}")).exits(1).says("vars.pw").says(cause).never_shows("hunter2");
        assert!(!agent.root.exists("/a"));
    }
}

#[test]
fn a_secret_fills_no_label_flag_name_or_url() {
    for fields in [
        "kubelet: {labels: {a: '@'}}",
        "kubelet: {flags: {a: '@'}}",
        "kubelet: {taints: [{key: a, value: '@', effect: NoSchedule}]}",
        "kubelet: {config: {'@': a}}",
        "containerd: {config: '\"@\" = 1'}",
        "containerd: {registries: {a: {mirrors: ['https://@']}}}",
        "cluster: {name: '@'}",
        "files: [{path: /a, source: 's3://nodes/@'}]",
        "include: [{source: 's3://nodes/@'}]",
        "report: [{type: tag, key: '@'}]",
        "users: [{name: a, if: vars.pw == 'a'}]",
    ] {
        let fields = format!("{VARS}{}", fields.replace('@', "{{ vars.pw }}"));
        validate(&fields, &["--partial"]).exits(2).says("the var `pw` has a `source`");
    }
    validate(&format!("{VARS}users: [{{name: a, if: has(vars.pw)}}]"), &[]).succeeds();
    validate("vars: {a: {source: 'ssm://a', kye: b}}", &[]).exits(2).says("unknown field `kye`");
    validate("hooks: {pre: [{name: a, run: b, env: {'A=': c}}]}", &[]).exits(2).says("not a variable's name");
    validate("hooks: {pre: [{name: a, run: b, env: {A: '{{ instance.di }}'}}]}", &[]).exits(2).says("instance.id");
}

#[test]
fn pack_seals_a_local_var_and_refuses_a_password_in_the_clear() {
    let aws = Aws::start();
    let workstation = agent(&aws).with_credentials();
    workstation.work.write("secrets.yaml", "\u{FEFF}password: hunter2\r\n");
    let pack = |var: &str, password: &str, key: &[&str]| {
        let registries = format!("containerd: {{registries: {{a.example: {{username: u, password: '{password}'}}}}}}");
        workstation.work.write("node.yaml", format!("{HEADER}{CLUSTER}vars: {{pw: {var}}}\n{registries}"));
        workstation.run(&[&["pack", "node.yaml", "--to", "s3://nodes/p"], key].concat()).never_shows("hunter2")
    };
    let key = ["--key", "alias/nodes"];
    pack("hunter2", "{{ vars.pw }}", &[]).exits(2).says("password would be uploaded");
    pack("a", "hunter2", &[]).exits(2).says("password would be uploaded");
    pack("{source: secrets.yaml, key: other}", "{{ vars.pw }}", &key).exits(2).says("has no `other`");
    assert!(aws.objects().is_empty());

    let ciphertext = format!("{{source: 'data:;base64,{}', encrypted: true}}", base64(aws.encrypt("hunter2")));
    for var in ["{source: secrets.yaml, key: password}", "{source: 'data:,hunter2'}", &ciphertext] {
        aws.set_user_data(pack(var, "{{ vars.pw }}", &key).succeeds().stdout);
        assert!(aws.objects().values().all(|object| !String::from_utf8_lossy(object).contains("hunter2")));
        let node = agent(&aws);
        node.run(&["run"]).succeeds();
        assert!(node.root.read(CONTAINERD).contains("password = \"hunter2\""));
    }
}

#[test]
fn the_policy_covers_every_branch_that_an_instance_could_take() {
    let aws = Aws::start();
    let workstation = agent(&aws).with_credentials();
    aws.put_object("s3://nodes/gpu", format!("{HEADER}files: [{{path: /g, source: driver}}]"));
    let fields = r#"
include: [{source: "s3://nodes/gpu", if: instance.type == "g5.xlarge"}, {source: "s3://nodes/dev", if: vars.env == "dev"}]
cluster: {name: "{{ vars.env }}-{{ instance.region }}"}
directories: [{path: /d, source: "s3://nodes/{{ vars.env }}/{{ instance.goarch }}.tgz"}]
files:
  - {path: /a, source: "s3://nodes/x86", if: instance.arch == "x86_64"}
  - {path: /b, source: "s3://nodes/dev", if: vars.env == "dev"}
"#;
    workstation.work.write("node.yaml", format!("{HEADER}{VARS}{fields}"));
    let policy = workstation
        .run(&["plan", "--iam", "node.yaml", "--set", "env=test"])
        .succeeds()
        .never_shows("nodes/dev")
        .stdout;
    for name in
        ["nodes/gpu", "nodes/driver", "nodes/x86", "nodes/test/*.tgz", "secret:test/db-??????", "cluster/test-*"]
    {
        assert!(policy.contains(&format!("{name}\"")), "{name}: {policy}");
    }
}
