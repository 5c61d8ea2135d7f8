//! What a second configuration does to the first one's files, and that `plan` says so beforehand.

use nodeboot_testkit::{Agent, Aws, Entry, base64, gzip};
use serde_json::Value;

use crate::kubelet::CONTAINERD;
use crate::{HEADER, agent, boot};

fn ignition(version: &str, file: &str) -> String {
    format!(r#"{{"ignition": {{"version": "{version}"}}, "storage": {{"files": [{file}]}}}}"#)
}

/// The entry of `plan --json` with this name.
fn planned(agent: &Agent, name: &str) -> Value {
    let plan = agent.run(&["plan", "--json"]).succeeds().json();
    plan["entries"].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap().clone()
}

#[test]
fn plan_fails_where_a_run_would_and_neither_changes_anything() {
    let aws = Aws::start();
    for (document, cause) in [
        (ignition("3.3.0", r#"{"path": "/d/file", "contents": {"source": "data:,new"}}"#), "already exists, as a file"),
        (format!("{HEADER}files: [{{path: /d, content: new}}]"), "already exists, as a directory"),
        (format!("{HEADER}files: [{{path: /a, content: new, owner: nobody-at-all}}]"), "does not exist"),
        (
            format!("{HEADER}users: [{{name: ops, sshAuthorizedKeys: [key]}}]\nfiles: [{{path: /a, content: new}}]"),
            ".ssh is a link",
        ),
    ] {
        let agent = agent(&aws);
        agent.root.write("/d/file", "old");
        agent.root.write("/home/ops/file", "");
        std::os::unix::fs::symlink("/d", agent.root.path("/home/ops/.ssh")).unwrap();
        aws.set_user_data(document);
        let before = agent.root.node_entries();
        // Only root sets owners, so only root fails on an unknown one.
        let fails = cause != "does not exist" || nix::unistd::geteuid().is_root();
        let (code, message) = if fails { (1, cause) } else { (0, "") };
        for command in ["plan", "run"] {
            agent.run(&[command]).exits(code).says(message);
        }
        assert!(!fails || agent.root.node_entries() == before);
    }
}

#[test]
fn plan_says_what_a_run_does_with_appends_modes_and_ciphertexts() {
    let aws = Aws::start();
    let node = agent(&aws).with_credentials();
    node.root.write("/etc/hosts", "line\n");
    aws.set_user_data(ignition("3.3.0", r#"{"path": "/etc/hosts", "append": [{"source": "data:,line%0A"}]}"#));
    assert_eq!(planned(&node, "/etc/hosts")["action"], "update");
    node.run(&["run"]).succeeds();
    assert_eq!(
        (node.root.read("/etc/hosts").as_str(), &planned(&node, "/etc/hosts")["action"]),
        ("line\nline\n", &"unchanged".into())
    );

    aws.set_user_data(ignition("2.2.0", r#"{"filesystem": "root", "path": "/a", "contents": {"source": "data:,a"}}"#));
    let details = planned(&node, "/a")["details"].clone();
    node.run(&["run"]).succeeds();
    assert_eq!(details[0], format!("mode {:04o}", node.root.mode("/a")));

    let source = format!("data:;base64,{}", base64(gzip(aws.encrypt("key"))));
    boot(&aws, &node, &format!("decrypt: [/*.enc]\nfiles: [{{path: /k.enc, source: '{source}', compression: gzip}}]"))
        .succeeds();
    assert_eq!((node.root.read("/k").as_str(), &planned(&node, "/k")["action"]), ("key", &"unchanged".into()));
}

#[test]
fn generated_files_go_with_their_setting_unless_they_were_edited() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let dropin = |unit: &str| format!("/etc/systemd/system/{unit}.service.d/20-nodeboot-proxy.conf");
    boot(&aws, &agent, "proxy: {https: 'http://127.0.0.1:1'}\nfiles: [{path: /own, content: a}]").succeeds();
    agent.root.write(&dropin("containerd"), "edited");

    boot(&aws, &agent, "").succeeds().says("is no longer wanted, but stays: it has been edited");

    assert!(!agent.root.exists("/etc/systemd/system/kubelet.service.d"));
    assert_eq!([agent.root.read(&dropin("containerd")), agent.root.read("/own")], ["edited", "a"]);
}

#[test]
fn an_append_follows_the_generated_text() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.put_object(
        "s3://nodes/a.ign",
        ignition("3.3.0", &format!(r#"{{"path": "{CONTAINERD}", "append": [{{"source": "data:,%23%20more"}}]}}"#)),
    );
    let cluster =
        "{endpoint: 'https://api.example', certificateAuthority: Y2E=, auth: {type: bootstrapToken, tokenFile: /t}}";

    boot(&aws, &agent, &format!("include: [{{source: s3://nodes/a.ign}}]\ncluster: {cluster}")).succeeds();

    let text = agent.root.read(CONTAINERD);
    assert!(text.contains("SystemdCgroup") && text.ends_with("\n# more"), "{text}");
    agent.with_credentials().run(&["plan", "--check"]).succeeds();
}

#[test]
fn only_the_first_write_or_force_empties_a_directory() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let document = "directories: [{path: /var/lib/etcd, overwrite: true}]\n";
    agent.root.write("/var/lib/etcd/image", "");
    boot(&aws, &agent, document).succeeds();
    assert!(!agent.root.exists("/var/lib/etcd/image"));
    agent.root.write("/var/lib/etcd/data", "");

    boot(&aws, &agent, &format!("{document}# one")).succeeds();
    agent.run(&["apply", "--force", "--prune"]).succeeds();
    std::fs::remove_file(agent.root.path("/var/lib/nodeboot/state.json")).unwrap();
    boot(&aws, &agent, &format!("{document}# two")).succeeds();
    aws.set_user_data(format!("{HEADER}links: [{{path: /var/lib/etcd, target: /data, overwrite: true}}]"));
    agent.run(&["apply", "--force", "--prune"]).exits(1).says("not empty");
    assert!(agent.root.exists("/var/lib/etcd/data"));

    aws.set_user_data(format!("{HEADER}{document}"));
    agent.run(&["run", "--force"]).succeeds();
    assert!(!agent.root.exists("/var/lib/etcd/data"));
}

#[test]
fn an_account_tool_that_fails_leaves_no_account() {
    let aws = Aws::start();
    let agent = agent(&aws);
    boot(&aws, &agent, "users: [{name: first, uid: 1500}]").succeeds();
    let before = agent.root.node_entries();
    let state = agent.root.read("/var/lib/nodeboot/state.json");

    boot(
        &aws,
        &agent,
        "groups: [{name: g}]
users: [{name: first, shouldExist: false}, {name: a, uid: 1600}, {name: takes-the-next}, {name: b, uid: 1601}]",
    )
    .exits(1)
    .says("useradd");

    assert_eq!((agent.root.node_entries(), agent.root.read("/var/lib/nodeboot/state.json")), (before, state));
}

#[test]
fn clean_removes_every_plaintext_and_nothing_that_is_no_longer_secret() {
    let aws = Aws::start();
    let agent = agent(&aws);
    boot(&aws, &agent, "files: [{path: /was, content: the-old-secret, secret: true}]").succeeds();
    aws.put_parameter(
        "/units",
        &format!("{HEADER}units: [{{name: a.service, content: 'Environment=A=the-units-secret'}}]"),
    );
    let document = "include: [{source: 'ssm:///units'}]
files: [{path: /was, content: plain}, {path: /key, content: the-keys-secret, secret: true}]
links: [{path: /other-name, target: /key, hard: true}]
hooks: {pre: [{name: show, run: 'ln key third-name; cat etc/systemd/system/a.service'}]}";
    boot(&aws, &agent, document).succeeds().never_shows("the-units-secret");
    assert_eq!(agent.root.mode("/etc/systemd/system/a.service"), 0o600);

    agent.run(&["clean"]).succeeds();

    assert_eq!(agent.root.files_containing("-secret"), [""; 0]);
    assert_eq!(agent.root.node_entries()["/was"], Entry::File { mode: 0o644, content: b"plain".into() });
    assert!(!agent.root.exists("/other-name"));
}

#[test]
fn clean_says_what_may_be_left_once_the_manifest_has_been_lost() {
    const MANIFEST: &str = "/var/lib/nodeboot/manifest.json";
    let aws = Aws::start();
    for (is_removed, runs_again) in [(false, false), (true, false), (true, true)] {
        let agent = agent(&aws);
        boot(&aws, &agent, "files: [{path: /key, content: hush, secret: true}]").succeeds();
        agent.root.write(MANIFEST, "{");
        if is_removed {
            std::fs::remove_file(agent.root.path(MANIFEST)).unwrap();
        }
        if runs_again {
            boot(&aws, &agent, "").succeeds();
        }

        agent.run(&["clean"]).exits(1).says("secrets may be left");
    }
}

#[test]
fn a_script_that_only_mentions_bootstrap_sh_changes_nothing() {
    let aws = Aws::start();
    let set_script_and_stub = |script: &str, fields: &str| {
        let stub = format!("#!/usr/bin/nodeboot\n{HEADER}{fields}\n");
        aws.set_user_data(nodeboot_testkit::scripts(&[&format!("#!/bin/sh\n{script}"), &stub]));
        stub
    };
    let node = agent(&aws);
    let mention = "test -f /etc/eks/bootstrap.sh";
    let stub = node.work.write("part-002", set_script_and_stub(mention, "files: [{path: /a, content: a}]"));
    node.run(&[&stub]).succeeds();
    assert!(node.root.exists("/a"));

    let nameless = "cluster: {serviceCidr: 10.100.0.0/16}";
    set_script_and_stub(mention, nameless);
    agent(&aws).run(&["run"]).exits(2);
    set_script_and_stub("false && /etc/eks/bootstrap.sh prod", nameless);
    agent(&aws).run(&["run", "--from-unit"]).exits(2);
}
