//! A change is all or nothing.

use std::os::unix::fs::MetadataExt;

use nodeboot_testkit::{Agent, Aws, KillSwitch, wait_until};

use super::{history, node, reboot_offline, write_layer};
use crate::{BINARY, HEADER, power_cycle};

/// The last two can end the instance.
const REPORTERS: &str =
    "report: [{type: s3, url: s3://nodes/status/}, {type: instanceHealth}, {type: lifecycleHook, hook: launch}]\n";
const FAILING_HOOK: &str = "hooks: {pre: [{name: bad, run: 'false'}]}\n";

fn has_ended_the_instance(aws: &Aws) -> bool {
    aws.sent("SetInstanceHealth", "HealthStatus").contains(&"Unhealthy".into())
        || aws.sent("CompleteLifecycleAction", "LifecycleActionResult").contains(&"ABANDON".into())
}

#[test]
fn a_layer_whose_hook_fails_is_gone_with_all_that_it_brought() {
    let (aws, agent) =
        node("files: [{path: /a, content: old}, {path: /gone, content: a}]\nusers: [{name: ops, shell: /bin/sh}]");
    let before = agent.root.node_entries();
    let fields = "files: [{path: /a, content: new, mode: 755}, {path: /gone, skip: true}, {path: /etc/motd, content: new}, {path: /run/new/b, content: b}]
users: [{name: ops, shell: /bin/bash}, {name: new, sshAuthorizedKeys: [key]}]
units: [{name: a.service, content: \"[Install]\\nWantedBy=b.target\", enabled: true}]\n";
    write_layer(&agent, "layer", &format!("{fields}{FAILING_HOOK}"));

    let outcome = agent.run(&["apply", "--with-hooks", "--prune", "--config", "layer"]).exits(1);

    outcome.says("The earlier files are back").says("Not undone: whatever the pre hooks did (`bad`)");
    assert_eq!(agent.root.node_entries(), before);
    reboot_offline(&aws, &agent);
    agent.run(&["plan", "--check", "--prune"]).succeeds();
}

#[test]
fn what_a_hook_has_put_in_the_way_is_kept_beside_what_comes_back() {
    let (_aws, agent) = node("files: [{path: /a, content: old}]");
    let hook = "hooks: {pre: [{name: bad, run: 'echo data | tee a/data > new/data; false'}]}";
    write_layer(&agent, "layer", &format!("directories: [{{path: /a}}, {{path: /new}}]\n{hook}"));

    agent.run(&["apply", "--with-hooks", "--prune", "--config", "layer"]).exits(1).says("is now /a.undone-");

    assert_eq!((agent.root.read("/a").as_str(), agent.root.files_containing("data\n").len()), ("old", 2));
}

/// Runs `command` with a kill before each rename in turn, and `check` after each.
fn kill_before_each_rename(agent: &Agent, command: &[&str], check: impl Fn()) {
    let switch = KillSwitch::build();
    let mut kills = 0;
    while agent.run_until(command, &switch, kills + 1).code == -1 {
        check();
        kills += 1;
    }
    assert!(kills >= 4);
}

#[test]
fn a_kill_between_renames_leaves_the_old_tree_whole() {
    let (aws, agent) = node("files: [{path: /a, content: file}, {path: /z, content: old}]");
    let before = agent.root.node_entries();
    write_layer(&agent, "layer", "files: [{path: /a, skip: true}, {path: /a/b, content: b}, {path: /z, content: new}]");

    kill_before_each_rename(&agent, &["apply", "--prune", "--config", "layer"], || {
        reboot_offline(&aws, &agent);
        assert_eq!(agent.root.node_entries(), before);
    });

    assert_eq!([agent.root.read("/a/b"), agent.root.read("/z")], ["b", "new"]);
}

#[test]
fn the_images_file_comes_back_from_under_a_hard_link_whatever_was_killed() {
    let (_aws, agent) = node("");
    write_layer(
        &agent,
        "layer",
        "files: [{path: /own, content: own}]\nlinks: [{path: /etc/motd, target: /own, hard: true}]",
    );
    kill_before_each_rename(&agent, &["apply", "--config", "layer"], || {});
    assert_eq!(agent.root.read("/etc/motd"), "own");

    write_layer(&agent, "layer", "");
    agent.run(&["apply", "--prune", "--config", "layer"]).succeeds();

    assert_eq!(agent.root.read("/etc/motd"), "the image's");
}

#[test]
fn a_killed_apply_is_a_failed_one_and_is_taken_back_with_no_network() {
    let (aws, agent) = node("files: [{path: /a, content: old}]");
    write_layer(
        &agent,
        "layer",
        "files: [{path: /a, content: new}, {path: /etc/key, content: a}]\nhooks: {pre: [{name: slow, run: touch begun; sleep 100}]}",
    );
    let running = agent.spawn(&["apply", "--with-hooks", "--config", "layer"]);
    wait_until("the hook", || agent.root.exists("/begun"));
    assert_eq!(agent.run(&["status", "--json"]).succeeds().json()["lastApply"]["state"], "running");
    running.kill();

    agent.run(&["status"]).succeeds().prints("the last apply: failed: interrupted");
    agent.run(&["plan"]).succeeds().says("was cut short");
    aws.intercept(|_, _| nodeboot_testkit::Reply::reset());
    agent.run(&["run"]).exits(1).says("The earlier files are back");

    assert_eq!((agent.root.read("/a").as_str(), agent.root.exists("/etc/key")), ("old", false));
    assert!(history(&agent)[1].ends_with(" failed"));
}

#[test]
fn members_that_were_one_file_each_get_their_own_mode() {
    let (_aws, agent) = node("files: [{path: /a, content: same}]\nlinks: [{path: /b, target: /a, hard: true}]");
    write_layer(&agent, "layer", "files: [{path: /b, content: same, mode: 755}]");

    agent.run(&["apply", "--config", "layer"]).succeeds();

    agent.run(&["apply"]).succeeds().says("0 changes");
    assert_eq!([agent.root.mode("/a"), agent.root.mode("/b")], [0o644, 0o755]);
    assert_eq!(agent.root.path("/a").metadata().unwrap().nlink(), 1);
}

#[test]
fn a_rehearsal_tells_no_reporter_unless_it_is_asked_to() {
    let aws = Aws::start();
    aws.set_lifecycle("Pending:Wait", Some("InService"));
    let agent = Agent::new(BINARY, &aws);
    aws.set_user_data(format!("{HEADER}{REPORTERS}file: []"));
    agent.run(&["run"]).exits(2);
    aws.set_user_data(format!("{HEADER}{REPORTERS}"));
    agent.run(&["run"]).succeeds();
    write_layer(&agent, "layer", "files: [{path: /a, content: a}]");
    agent.run(&["apply", "--config", "layer"]).succeeds();
    agent.run(&["rollback"]).succeeds();
    assert!(aws.log().iter().all(|exchange| exchange.request.service() == "imds"));

    agent.run(&["apply", "--with-reports"]).succeeds();
    assert_eq!(aws.requests("s3").len(), 1);
}

#[test]
fn a_document_that_is_run_on_a_configured_node_fails_as_an_apply_does() {
    let (aws, agent) = node(&format!("{REPORTERS}hooks: {{failure: [{{name: f, run: touch failed}}]}}"));
    let before = agent.root.node_entries();
    for (fields, code) in [(format!("files: [{{path: /fix, content: a}}]\n{FAILING_HOOK}"), 1), ("file: [".into(), 2)] {
        write_layer(&agent, "fix.yaml", &fields);
        agent.run(&["run", "--with-hooks", "--config", "fix.yaml"]).exits(code);
    }
    agent.run(&["run", "--with-hooks", "--config", "absent.yaml"]).exits(2);

    assert!(!has_ended_the_instance(&aws));
    assert_eq!(agent.root.node_entries(), before);
    agent.run(&["status"]).succeeds().prints("the last apply: failed");
}

#[test]
fn a_fleet_counts_a_node_whose_apply_was_refused_as_one_that_came_up() {
    let (aws, agent) = node(REPORTERS);
    write_layer(&agent, "layer", "file: []");
    agent.run(&["apply", "--config", "layer"]).exits(2);
    power_cycle(&agent);
    agent.run(&["run"]).succeeds();
    agent.run(&["apply", "--config", "layer"]).exits(2);
    let url = format!("s3://nodes/status/{}.json", nodeboot_testkit::INSTANCE_ID);
    let report = String::from_utf8(aws.object(&url).unwrap()).unwrap();
    // A fleet's summary leaves rehearsals out.
    let mut report: serde_json::Value = serde_json::from_str(&report).unwrap();
    report["rehearsal"] = false.into();
    aws.put_object(&url, report.to_string());

    let summary = agent.run(&["status", "s3://nodes/status/"]).succeeds();

    summary.prints("1 of 1 nodes came up, 0 failed; 1 failed apply").prints("`file`");
}

#[test]
fn apply_finishes_a_failed_boot_or_else_leaves_its_verdict() {
    let aws = Aws::start();
    let agent = crate::agent(&aws);
    crate::boot(&aws, &agent, FAILING_HOOK).exits(1);
    write_layer(&agent, "layer", "hooks: {pre: [{name: bad, run: 'exit 7'}]}");
    agent.run(&["apply", "--with-hooks", "--config", "layer"]).exits(1);
    let status = agent.status();
    let message = status["error"]["message"].as_str().unwrap();
    assert!(message.contains("status 1") && agent.root.exists("/run/nodeboot/hold"));

    write_layer(&agent, "layer", "hooks: {pre: [{name: bad, run: 'true'}]}");
    agent.run(&["apply", "--with-hooks", "--config", "layer"]).succeeds();

    agent.run(&["status"]).succeeds();
    assert!(!agent.root.exists("/run/nodeboot/hold"));
}
