//! `plan`: what a run would do, and the permissions that it needs.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use nodeboot_testkit::{Agent, Aws, Entry, KEY_ARN, gzip, repository};
use serde_json::{Value, json};

use crate::{BINARY, HEADER, agent};

const PLAN: [&str; 3] = ["plan", "--config", "node.yaml"];

/// Gives the agent credentials, and a `node.yaml` with this body.
fn with_document(agent: Agent, body: &str) -> Agent {
    agent.work.write("node.yaml", format!("{HEADER}{body}\n"));
    agent.with_credentials()
}

/// Each entry's action, by its name.
fn actions(agent: &Agent) -> BTreeMap<String, String> {
    let plan = agent.run(&["plan", "--config", "node.yaml", "--json"]).succeeds().json();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    plan["entries"].as_array().unwrap().iter().map(|entry| (text(&entry["name"]), text(&entry["action"]))).collect()
}

/// Each action's resources.
fn permissions(agent: &Agent) -> Value {
    permissions_with(agent, &[])
}

fn permissions_with(agent: &Agent, options: &[&str]) -> Value {
    let policy = agent.run(&[&PLAN[..], &["--iam"], options].concat()).succeeds().json();
    let statements = policy["Statement"].as_array().unwrap().iter();
    statements.map(|statement| (statement["Action"].as_str().unwrap(), statement["Resource"].clone())).collect()
}

#[test]
fn it_shows_a_diff_with_layers_and_changes_nothing() {
    let aws = Aws::start();
    aws.put_object("s3://nodes/defaults.yaml", format!("{HEADER}files: [{{path: /etc/same, content: same}}]"));
    let here = with_document(
        agent(&aws),
        r#"include: [{source: s3://nodes/defaults.yaml}]
files:
  - {path: /etc/motd, content: "hello\n{{ instance.id }}\n", template: true, mode: 0755}
  - {path: /etc/new, content: "\e[2Jnew\n"}
hooks: {pre: [{name: tune, run: touch "$NODEBOOT_ROOT/ran", when: boot}]}"#,
    );
    here.root.write("/etc/same", "same");
    here.root.write("/etc/motd", "hello\nold\n");
    let before = here.root.entries();

    let expected = r#"= file /etc/same (mode 0644)  [s3://nodes/defaults.yaml:3]
~ file /etc/motd (mode 0644 -> 0755)  [node.yaml:5]
    @@ -1,2 +1,2 @@
     hello
    -old
    +i-0123456789abcdef0
+ file /etc/new (mode 0644)  [node.yaml:6]
    @@ -0,0 +1 @@
    +\u{1b}[2Jnew
* pre hook tune (on every boot)  [node.yaml:7]
    @@ -0,0 +1 @@
    +touch "$NODEBOOT_ROOT/ran"

1 to create, 1 to change, 1 unchanged
"#;
    assert_eq!(here.run(&PLAN).succeeds().stdout, expected);
    assert_eq!(here.root.entries(), before);
}

#[test]
fn it_names_exactly_the_files_that_a_run_writes_and_then_finds_nothing_to_do() {
    let aws = Aws::start();
    aws.put_object("s3://nodes/key.enc", aws.encrypt("key"));
    aws.put_object("s3://nodes/large.gz", gzip(vec![1; 900_000]));
    let here = with_document(
        agent(&aws),
        "include: [{source: more.ign}]
cluster: {endpoint: 'https://api.example', certificateAuthority: Y2E=, auth: {type: bootstrapToken, tokenFile: /etc/key}}
decrypt: [/etc/*.enc]
files:
  - {path: /etc/key.enc, source: s3://nodes/key.enc}
  - {path: /etc/large, source: s3://nodes/large.gz, compression: gzip}
directories: [{path: /data, mode: 0700}]
links: [{path: /etc/link, target: key}]
units: [{name: a.service, content: '[Service]', dropins: [{name: b.conf, content: ''}]}]",
    );
    let appended = r#"{"path": "/etc/hosts", "append": [{"source": "data:,more"}]}"#;
    let ignition = format!(r#"{{"ignition": {{"version": "3.0.0"}}, "storage": {{"files": [{appended}]}}}}"#);
    here.work.write("more.ign", ignition);
    here.root.write("/etc/hosts", "image\n");
    here.root.write("/etc/image.enc", aws.encrypt("image"));

    let planned = actions(&here);
    let before = here.root.entries();
    here.run(&["run", "--config", "node.yaml"]).succeeds();

    let mut written = here.root.node_entries();
    written.retain(|path, entry| {
        let is_implied_folder = matches!(entry, Entry::Directory { .. }) && path != "/data";
        before.get(path) != Some(entry) && !is_implied_folder
    });
    let paths = || planned.keys().filter(|name| name.starts_with('/'));
    assert!(paths().eq(written.keys()), "{planned:#?} {:#?}", written.keys());
    assert_eq!((&*planned["/etc/hosts"], &*planned["/etc/image"]), ("update", "create"));
    let after = actions(&here);
    assert!(paths().all(|path| after[path] == "unchanged"), "{after:#?}");
}

#[test]
fn no_secret_shows_old_or_new() {
    let aws = Aws::start();
    aws.put_object("s3://nodes/key.enc", aws.encrypt("hidden-1"));
    aws.put_parameter("/token", "hidden-2");
    let here = with_document(agent(&aws), "files: [{path: /was-secret, content: hidden-3, secret: true, mode: 0644}]");
    here.run(&["run", "--config", "node.yaml"]).succeeds();
    let here = with_document(
        here,
        "files:
  - {path: /encrypted, source: s3://nodes/key.enc, encrypted: true}
  - {path: /stored, source: 'ssm:///token'}
  - {path: /inline, content: hidden-4, secret: true}
  - {path: /private, content: hidden-5, mode: 0600}
  - {path: /was-secret, content: public}
  - {path: /was-private, content: public}
  - {path: /url, content: 'proxy=http://me:hidden-6@proxy:3128/'}
users: [{name: ops, passwordHash: hidden-7}]
report: [{type: webhook, url: 'https://chat.example/hidden-8', headers: {Authorization: hidden-9}}]",
    );
    for path in ["/encrypted", "/stored", "/was-private"] {
        std::fs::set_permissions(here.root.write(path, "hidden-0"), Permissions::from_mode(0o600)).unwrap();
    }

    here.run(&PLAN).succeeds().never_shows("hidden").prints("secret, not shown").prints("http://[secret]@proxy");
    here.run(&["plan", "--config", "node.yaml", "--json"]).succeeds().never_shows("hidden");
    assert_eq!(actions(&here)["/encrypted"], "update");
    aws.deny_key(KEY_ARN);
    assert_eq!(actions(&here)["/encrypted"], "unknown");
}

#[test]
fn it_fails_as_a_run_would() {
    let aws = Aws::start();
    with_document(agent(&aws), "file: []").run(&PLAN).exits(2).says("node.yaml:3:1");
    let absent = "files: [{path: /a, source: s3://nodes/absent, encrypted: true}]";
    with_document(agent(&aws), absent).run(&PLAN).exits(1).says("s3://nodes/absent");
    with_document(agent(&aws), "files: [{path: /a, source: absent, secret: true}]").run(&PLAN).exits(2).says("absent");
    Agent::offline(BINARY).run(&["plan"]).exits(2).says("--config");
}

#[test]
fn on_a_node_it_reads_the_user_data() {
    let aws = Aws::start();
    aws.set_user_data(format!("{HEADER}files: [{{path: /a, content: a}}]"));
    agent(&aws).run(&["plan"]).succeeds().prints("+ file /a (mode 0644)  [user data:3]");
}

#[test]
fn away_from_aws_it_uses_typical_facts() {
    let example = repository("examples/beside-nodeconfig.mime");
    let outcome = Agent::offline(BINARY).run(&["plan", "--config", example.to_str().unwrap()]).succeeds();
    outcome
        .never_shows("left out")
        .says("typical facts")
        .prints("+ file /var/lib/kubelet/kubeconfig")
        .prints("* post hook announce");
}

#[test]
fn a_workstation_does_not_use_the_nodes_proxy() {
    let aws = Aws::start();
    aws.put_object("s3://nodes/a.yaml", format!("{HEADER}files: [{{path: /a, content: a}}]"));
    let here = Agent::offline(BINARY).env("AWS_ENDPOINT_URL", aws.url());
    let body =
        "include: [{source: s3://nodes/a.yaml}]\nproxy: {http: 'http://127.0.0.1:1', https: 'http://127.0.0.1:1'}";
    assert_eq!(actions(&with_document(here, body))["/a"], "create");
}

#[test]
fn the_policy_has_what_each_feature_needs_and_no_more() {
    let aws = Aws::start();
    let version = aws.put_object("s3://nodes/eu-west-1a.yaml", HEADER);
    let here = with_document(
        agent(&aws),
        &format!(
            "include: [{{source: 's3://nodes/{{{{ instance.zone }}}}.yaml?versionId={version}'}}]
cluster: {{name: prod}}
files:
  - {{path: /a, source: 's3://nodes/a*b', encrypted: true, kms: {{key: '{KEY_ARN}'}}}}
  - {{path: /b, source: 'ssm://prod/token:3'}}
  - {{path: /c, source: 'secretsmanager://db'}}
  - {{path: /d, source: 'https://files.example/d'}}
report:
  - {{type: s3, url: 's3://nodes/status/'}}
  - {{type: tag}}
  - {{type: lifecycleHook, hook: launch, group: workers}}
  - {{type: instanceHealth}}
  - {{type: cloudFormation, stack: nodes, resource: Group}}"
        ),
    );
    let arn = |service: &str, resource: &str| [format!("arn:aws:{service}:eu-west-1:111122223333:{resource}")];
    let expected = json!({
        "autoscaling:CompleteLifecycleAction": arn("autoscaling", "autoScalingGroup:*:autoScalingGroupName/workers"),
        "autoscaling:DescribeAutoScalingInstances": ["*"],
        "autoscaling:SetInstanceHealth": arn("autoscaling", "autoScalingGroup:*:autoScalingGroupName/web-*"),
        "cloudformation:SignalResource": arn("cloudformation", "stack/nodes/*"),
        "ec2:CreateTags": arn("ec2", "instance/*"),
        "ec2:DescribeInstances": ["*"],
        "eks:DescribeCluster": arn("eks", "cluster/prod"),
        "kms:Decrypt": [KEY_ARN],
        "s3:GetObject": ["arn:aws:s3:::nodes/a${*}b"],
        "s3:GetObjectVersion": ["arn:aws:s3:::nodes/*.yaml"],
        "s3:PutObject": ["arn:aws:s3:::nodes/status/*.json", "arn:aws:s3:::nodes/status/*.log.gz"],
        "secretsmanager:GetSecretValue": arn("secretsmanager", "secret:db-??????"),
        "ssm:GetParameter": arn("ssm", "parameter/prod/token"),
    });
    here.work.write(
        "facts",
        r#"{"instance": {"region": "eu-west-1", "zone": "eu-west-1a", "account": "111122223333", "type": "m5.large"}}"#,
    );
    assert_eq!(permissions_with(&here, &["--facts", "facts", "--group", "web-*"]), expected);
    let on_another_instance = permissions_with(&here, &["--group", "web-*"]);
    assert_eq!(on_another_instance["eks:DescribeCluster"], json!(["arn:aws:eks:*:*:cluster/prod"]));
    assert_eq!(on_another_instance["ec2:DescribeInstanceTypes"], json!(["*"]));
    assert_eq!(permissions(&with_document(here, "files: [{path: /a, content: a}]")), json!({}));
}

#[test]
fn the_policy_finds_the_key_and_the_partition() {
    let aws = Aws::start();
    let away = || Agent::offline(BINARY).env("AWS_ENDPOINT_URL", aws.url());
    let file = "files: [{path: /a, source: s3://nodes/a.enc, encrypted: true}]";
    let here = with_document(away(), file);
    aws.put_object("s3://nodes/a.enc", aws.encrypt("a"));
    here.run(&["plan", "--config", "node.yaml", "--iam", "--allow-wildcards"])
        .succeeds()
        .prints("arn:aws:kms:*:*:key/*");

    here.run(&["seal", "--key", "alias/nodes", "node.yaml"]).succeeds();
    aws.put_object("s3://nodes/a.enc", here.work.bytes("node.yaml.enc"));
    assert_eq!(permissions(&here)["kms:Decrypt"], json!([KEY_ARN]));

    let here = with_document(away(), &format!("{file}\nkms: {{key: alias/nodes}}")).env("AWS_REGION", "cn-north-1");
    let policy = here.run(&["plan", "--config", "node.yaml", "--iam"]).succeeds().prints("arn:aws-cn:s3:::nodes/a.enc");
    let condition = json!({"ForAnyValue:StringEquals": {"kms:ResourceAliases": ["alias/nodes"]}});
    assert_eq!(policy.json()["Statement"][0]["Condition"], condition);
}

#[test]
fn the_policy_matches_whole_arns_and_is_narrowed_by_conditions() {
    let secret = "arn:aws:secretsmanager:eu-west-1:111122223333:secret";
    let here = with_document(
        Agent::offline(BINARY),
        &format!(
            "kms: {{key: '{KEY_ARN}', context: {{cluster: prod}}}}
decrypt: [/etc/*.enc]
files: [{{path: /a, source: 'secretsmanager://{secret}:db'}}, {{path: /b, source: 'secretsmanager://{secret}:db-secret'}}]
kubelet: {{labels: {{team: '{{{{ instance.tags.Team }}}}'}}}}
report: [{{type: tag}}]"
        ),
    );
    let expected = json!([
        {"Effect": "Allow", "Action": "ec2:CreateTags", "Resource": ["arn:aws:ec2:*:*:instance/*"], "Condition": {
            "ForAllValues:StringLike": {"aws:TagKeys": ["nodeboot:status"]},
            "StringLike": {"aws:userid": ["*:${ec2:InstanceID}"]},
        }},
        {"Effect": "Allow", "Action": "ec2:DescribeInstances", "Resource": ["*"]},
        {"Effect": "Allow", "Action": "kms:Decrypt", "Resource": [KEY_ARN], "Condition": {
            "StringEquals": {"kms:EncryptionContext:cluster": ["prod"]},
        }},
        {"Effect": "Allow", "Action": "secretsmanager:GetSecretValue", "Resource": [
            format!("{secret}:db-??????"), format!("{secret}:db-secret"), format!("{secret}:db-secret-??????"),
        ]},
    ]);
    assert_eq!(here.run(&["plan", "--config", "node.yaml", "--iam"]).succeeds().json()["Statement"], expected);
}

#[test]
fn the_policy_reaches_all_of_a_kind_only_if_that_is_asked_for() {
    let facts = ["--facts", "facts"];
    for (body, reach, narrowing, narrowed) in [
        (
            "files: [{path: /a, source: 'secretsmanager://{{ instance.tags.Team }}'}]",
            "every secret",
            facts,
            ":secret:web-??????",
        ),
        (
            "files: [{path: /a, source: 'ssm:///{{ instance.tags.Team }}'}]",
            "every parameter",
            facts,
            ":parameter/web\"",
        ),
        (
            "files: [{path: /a, source: 's3://acme-{{ instance.account }}/k'}]",
            "every bucket",
            facts,
            ":::acme-111122223333/k",
        ),
        (
            "report: [{type: s3, url: 's3://acme-{{ instance.account }}/'}]",
            "every bucket",
            facts,
            ":::acme-111122223333/*.json",
        ),
        ("report: [{type: instanceHealth}]", "every Auto Scaling group", ["--group", "web-*"], "GroupName/web-*"),
        ("report: [{type: lifecycleHook, hook: a}]", "every Auto Scaling group", ["--group", "web"], "GroupName/web\""),
        ("report: [{type: cloudFormation}]", "every stack", ["--stack", "web-*"], ":stack/web-*/*"),
    ] {
        let here = with_document(Agent::offline(BINARY), body);
        here.work.write("facts", r#"{"instance": {"id": "i-1", "account": "111122223333", "tags": {"Team": "web"}}}"#);
        let policy = |options: &[&str]| here.run(&[&PLAN[..], &["--iam"], options].concat());
        assert_eq!(policy(&[]).exits(2).says(reach).says(narrowing[0]).stdout, "");
        policy(&["--group", "*", "--stack", "*"]).exits(2);
        policy(&narrowing).succeeds().prints(narrowed);
        policy(&["--allow-wildcards"]).succeeds();
    }
    let here = with_document(Agent::offline(BINARY), "decrypt: [/etc/*.enc]");
    here.run(&[&PLAN[..], &["--iam"]].concat()).exits(2).says("every key").says("kms.key");
}

#[test]
fn the_policy_does_not_ask_the_instance_that_prints_it() {
    let aws = Aws::start();
    let runner = with_document(agent(&aws), "kubelet: {labels: {team: '{{ instance.tags.Team }}'}}");
    assert_eq!(permissions(&runner), json!({"ec2:DescribeInstances": ["*"]}));
    assert!(aws.log().is_empty());
}
