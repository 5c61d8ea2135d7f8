//! A value that is filled in stays one value: it adds no command, word, item or line.

use nodeboot_testkit::{Agent, Aws, Outcome};
use serde_json::json;

use crate::{HEADER, agent, boot};

const UNIT: &str = "/etc/systemd/system/a.service";
const CLUSTER: &str = "cluster: {name: a, endpoint: 'https://a', certificateAuthority: Y2E=, serviceCidr: 10.100.0.0/16}\nnodeName: instanceId\n";

/// Boots with a unit of these lines, in which `@@` stands for the var.
fn with_unit(aws: &Aws, lines: &str, var: serde_json::Value) -> (Agent, Outcome) {
    let agent = agent(aws);
    let unit = json!({"name": "a.service", "template": true, "content": lines.replace("@@", "{{ vars.v }}")});
    let outcome = boot(aws, &agent, &format!("vars: {{v: {var}}}\nunits: [{unit}]"));
    (agent, outcome)
}

#[test]
fn a_script_in_a_unit_takes_only_what_a_shell_leaves_alone() {
    let aws = Aws::start();
    for line in [
        "ExecStart=/bin/sh -c 'echo @@'",
        "ExecStartPre=-/usr/bin/env A=b bash -euo pipefail -c \"echo \\\"a\\\" '@@'\"",
        "ExecStart=/bin/bash -co pipefail @@",
        "ExecStart=/bin/sh \\\n# a comment\n  -ec 'true; \\\n  echo @@'",
        "ExecStop=/bin/true ; /usr/bin/python3.11 -c 'print(\"@@\")'",
        "ExecStart=/sbin/runuser me --command='echo @@'",
        "ExecStart=|echo @@",
    ] {
        for value in ["x; touch ran", "$(id)", ""] {
            let (agent, outcome) = with_unit(&aws, line, json!(value));
            outcome.exits(2).says("`vars.v` stands in a script");
            assert!(!agent.root.exists(UNIT));
        }
        let (agent, outcome) = with_unit(&aws, line, json!("eu-west-1a/10.0.0.5:80"));
        outcome.succeeds();
        assert_eq!(agent.root.read(UNIT), line.replace("@@", "eu-west-1a/10.0.0.5:80"));
    }
}

#[test]
fn a_value_is_one_word_of_a_unit_or_an_error() {
    let aws = Aws::start();
    for (line, value, expected) in [
        ("ExecStart=/bin/sh -c 'echo \"$$1\"' sh @@", "x; y", r#"ExecStart=/bin/sh -c 'echo "$$1"' sh x\x3b\x20y"#),
        ("ExecStart=/bin/app -c @@", "a b", r"ExecStart=/bin/app -c a\x20b"),
        ("ExecStart=/bin/app @@ --b=@@ '@@' @@\n", "", "ExecStart=/bin/app \"\" --b= '' \"\"\n"),
        ("Description=For @@", "a b", "Description=For a b"),
    ] {
        let (agent, outcome) = with_unit(&aws, line, json!(value));
        outcome.succeeds();
        assert_eq!(agent.root.read(UNIT), expected);
    }
    for setting in ["Wants", "WantedBy", "ReadWritePaths", "Conflicts"] {
        let (_, outcome) = with_unit(&aws, &format!("{setting}=@@.service"), json!("debug-shell.service a"));
        outcome.exits(2).says(&format!("would add an item to {setting}="));
    }
}

#[test]
fn a_secret_var_fills_no_setting_of_a_unit() {
    let aws = Aws::start();
    for line in ["Environment=A=@@", "ExecStart=/bin/app \\\n --token @@", "SetCredential=a:@@"] {
        with_unit(&aws, line, json!({"source": "ssm://v"})).1.exits(2).says("EnvironmentFile=");
    }
}

#[test]
fn a_tag_adds_no_label_and_no_line() {
    let aws = Aws::start();
    let boot_with_tag = |tag: &str, fields: &str| {
        aws.edit_instance(|instance| {
            instance.tags.insert("Team".into(), tag.into());
        });
        boot(&aws, &agent(&aws), &fields.replace("@@", "{{ instance.tags.Team }}"))
    };
    boot_with_tag("a,b=c", &format!("{CLUSTER}kubelet: {{flags: {{node-labels: 'team=@@'}}}}"))
        .exits(2)
        .says("has a comma");
    boot_with_tag("a=b,c=d", &format!("{CLUSTER}kubelet: {{flags: {{node-labels: '@@'}}}}")).succeeds();
    boot_with_tag("a\nroot=yes", "files: [{path: /a, content: 'team=@@', template: true}]")
        .exits(2)
        .says("has a line break");
}

#[test]
fn a_login_from_a_file_loses_its_final_line_break() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let fields = "vars: {pw: {source: token.txt}}
files: [{path: /whole, content: '{{ vars.pw }}', template: true}]
containerd: {registries: {a.example: {username: u, password: '{{ vars.pw }}'}}}";
    agent.work.write("node.yaml", format!("{HEADER}{CLUSTER}{fields}"));
    agent.work.write("token.txt", "hunter2\r\n");

    agent.run(&["run", "--config", "node.yaml"]).succeeds();

    assert!(agent.root.read("/etc/containerd/config.toml").contains("password = \"hunter2\"\n"));
    assert_eq!(agent.root.read("/whole"), "hunter2\r\n");
}
