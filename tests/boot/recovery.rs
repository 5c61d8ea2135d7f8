//! Outages that last past the deadline: the node joins once they are over, with nobody's help.

use nodeboot_testkit::{Reply, scripts};

use crate::rig::{HEADER, Rig};

const LISTENERS: &str =
    "report: [{type: tag}]\nhooks: {failure: [{name: f, run: note failure}], post: [{name: p, run: note post}]}\n";
const SUCCEEDED: &str = "nodeboot status --json | grep -q '^  \"state\": \"succeeded\"'";

/// The machine has finished booting, with kubelet held, and nothing waits for the agent.
#[track_caller]
fn fails_on_time(rig: &Rig, step: &str) {
    let status = rig.status();
    assert_eq!(status["error"]["step"], step, "{status:#}");
    assert_eq!(status["error"]["retrying"], true, "{status:#}");
    rig.sh("cloud-init status").prints("status: error");
    rig.sh("systemctl is-active multi-user.target nodeboot").succeeds();
    assert_eq!(rig.unit("kubelet", "ExecMainPID"), "0");
    rig.wait_for("test $(journalctl --unit=nodeboot | grep -c 'failed in the') -ge 3");
}

#[track_caller]
fn recovers(rig: &Rig) {
    rig.wait_for(SUCCEEDED);
    rig.ready_node();
    rig.settle();
    assert_eq!(rig.notes(), ["failure before kubelet", "post after kubelet"]);
    let tags = rig.aws.sent("CreateTags", "Tag.1.Value");
    assert!(matches!(&tags[..], [failed, last] if failed.starts_with("failed") && last == "succeeded"), "{tags:?}");
}

fn stop_s3(rig: &Rig) {
    rig.aws.intercept_first(usize::MAX, "s3", |_, _| Reply::s3_error(503, "ServiceUnavailable", ""));
}

#[test]
fn the_api_server_is_away_and_then_away_again_during_a_reboot() {
    let rig = Rig::new();
    let cluster = rig.bake_cluster();
    let away = rig.without_api_server();
    rig.boot(format!("{HEADER}{cluster}  wait: {{timeout: 2s}}\n{LISTENERS}"));
    fails_on_time(&rig, "cluster");
    drop(away);
    recovers(&rig);

    rig.power_off();
    let away = rig.without_api_server();
    rig.power_on();
    rig.wait_for("systemctl is-active kubelet");
    drop(away);
    rig.wait_for(SUCCEEDED);
    rig.ready_node();
}

#[test]
fn s3_is_away() {
    let rig = Rig::new();
    rig.aws.put_object("s3://nodes/node.yaml", format!("{HEADER}{}", rig.bake_cluster()));
    stop_s3(&rig);
    let stub = format!("{HEADER}fetch: {{timeout: 2s}}\ninclude: [{{source: s3://nodes/node.yaml}}]\n{LISTENERS}");
    rig.boot(scripts(&["#!/bin/sh\ntrue", &stub]));
    fails_on_time(&rig, "load");
    rig.aws.clear_interceptors();
    recovers(&rig);
}

#[test]
fn a_script_that_failed_for_want_of_its_files_keeps_the_node_out() {
    let rig = Rig::new();
    rig.aws.put_object("s3://nodes/file", "");
    stop_s3(&rig);
    let stub = format!(
        "{HEADER}{}fetch: {{timeout: 2s}}\nfiles: [{{path: /etc/file, source: s3://nodes/file}}]",
        rig.bake_cluster()
    );
    rig.boot(scripts(&["#!/bin/sh\ncat /etc/file", &stub]));

    rig.aws.clear_interceptors();

    rig.wait_for("systemctl is-failed nodeboot");
    rig.sh("nodeboot status").exits(1).prints("before the node's files were written");
    assert_eq!(rig.unit("kubelet", "ExecMainPID"), "0");
}
