//! `source` for a unit, a drop-in and a hook.

use nodeboot_testkit::{Agent, Aws, KEY_ARN};

use crate::vars::validate;
use crate::{HEADER, agent, boot, power_cycle};

const UNIT: &str = "[Service]\nExecStart=/bin/app {{ instance.zone }}\n[Install]\nWantedBy=multi-user.target\n";
const FIELDS: &str = "
units:
  - {name: app.service, source: app.service, enabled: true, template: true, dropins: [{name: a.conf, source: a.conf}]}
  - {name: gone.service, source: absent.service, skip: true}
hooks:
  pre: [{name: each, source: each.sh, when: boot}]
";

fn folder(aws: &Aws) -> Agent {
    let here = agent(aws).with_credentials();
    here.work.write("node.yaml", format!("{HEADER}{FIELDS}"));
    here.work.write("app.service", UNIT);
    here.work.write("a.conf", "[Service]\nNice=5\n");
    here.work.write("each.sh", "\u{FEFF}#!/bin/sh\r\necho '{{ ran }}' >>log\r\n");
    here
}

#[test]
fn local_ones_are_packed_and_a_reboot_needs_none_of_them() {
    for key in [&["--key", KEY_ARN][..], &[]] {
        let aws = Aws::start();
        let (here, node) = (folder(&aws), agent(&aws));
        here.run(&["plan", "--config", "node.yaml"]).succeeds().prints("each.sh");
        let packed = here.run(&[&["pack", "node.yaml", "--to", "s3://nodes/prod"], key].concat());
        aws.set_user_data(packed.succeeds().stdout);

        node.run(&["run", "--with-hooks"]).succeeds();

        assert!(node.root.read("/etc/systemd/system/app.service").contains("ExecStart=/bin/app eu-west-1a\n"));
        assert_eq!(node.root.read("/etc/systemd/system/app.service.d/a.conf"), "[Service]\nNice=5\n");
        assert!(node.root.path("/etc/systemd/system/multi-user.target.wants/app.service").is_symlink());
        node.run(&["plan", "--check"]).succeeds();

        let requests = aws.requests("s3").len();
        power_cycle(&node);
        node.run(&["run", "--with-hooks"]).succeeds();
        assert_eq!(node.root.read("/log"), "{{ ran }}\n{{ ran }}\n");
        assert_eq!(aws.requests("s3").len(), requests);
    }
}

#[test]
fn a_script_that_changed_at_its_source_runs_again_and_is_granted() {
    let aws = Aws::start();
    let node = agent(&aws);
    aws.put_object("s3://nodes/hook.sh", "echo one >>log");
    boot(&aws, &node, "hooks: {post: [{name: a, source: 's3://nodes/hook.sh'}]}").succeeds();
    node.run(&["apply", "--with-hooks"]).succeeds();

    aws.put_object("s3://nodes/hook.sh", "echo two >>log");
    node.run(&["apply", "--with-hooks"]).succeeds();

    assert_eq!(node.root.read("/log"), "one\ntwo\n");
    node.run(&["plan", "--iam"]).succeeds().prints(":::nodes/hook.sh");
}

#[test]
fn a_script_that_cannot_be_had_or_used_fails_the_boot_before_any_change() {
    let aws = Aws::start();
    aws.put_object("s3://nodes/empty", "\n");
    aws.put_object("s3://nodes/program", b"\x7fELF\xff".to_vec());
    aws.put_object("s3://nodes/failure.sh", "touch failed");
    for (name, cause) in [("absent", "s3://nodes/absent"), ("empty", "is empty"), ("program", "not UTF-8")] {
        let node = agent(&aws);
        let failure = "failure: [{name: b, source: 's3://nodes/failure.sh'}]";
        let hooks = format!("hooks: {{pre: [{{name: a, source: 's3://nodes/{name}'}}], {failure}}}");
        let outcome = boot(&aws, &node, &format!("files: [{{path: /a, content: a}}]\n{hooks}"));

        outcome.exits(if name == "absent" { 1 } else { 2 }).says(cause).says("its `source` was not fetched");
        assert_eq!(node.status()["state"], "failed");
        assert!(!node.root.exists("/a"));
    }
}

#[test]
fn mistakes_are_found_by_validate() {
    for (fields, cause) in [
        ("units: [{name: a.service, content: a, source: 's3://b/a'}]", "both `content` and `source`"),
        ("units: [{name: a.service, dropins: [{name: a.conf}]}]", "needs `content` or `source`"),
        ("units: [{name: a.service, source: absent.service}]", "absent.service"),
        ("units: [{name: a.service, sealed: true}]", "go only with `source`"),
        ("hooks: {pre: [{name: a, run: a, source: 's3://b/a'}]}", "both `run` and `source`"),
        ("hooks: {pre: [{name: a, source: 'http://b/a'}]}", "pin it with `sha256`"),
        ("hooks: {pre: [{name: a, source: 'ssm:///a'}]}", "cannot come from a secret store"),
    ] {
        validate(fields, &[]).exits(2).says(cause);
    }
}
