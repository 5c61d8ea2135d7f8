//! Boots that fail: they say why, and kubelet stays down.

use crate::rig::{HEADER, Rig, cluster_section};

/// The journal's `MESSAGE_ID` for a failed boot.
const BOOT_FAILED: &str = "92c6f08d4a7e4b13855d3e1bc0a9f7d2";

/// Asserts that the status, systemd, the console and the journal say that the boot failed at `step`, and gives the message.
#[track_caller]
fn failure(rig: &Rig, step: &str) -> String {
    let status = rig.status();
    assert_eq!(status["state"], "failed", "{status:#}");
    assert_eq!(status["error"]["step"], step, "{status:#}");
    let is_retrying = status["error"]["retrying"] == true;
    assert_eq!(rig.unit("nodeboot", "ActiveState"), if is_retrying { "active" } else { "failed" });
    let message = status["error"]["message"].as_str().unwrap();
    let first_line = message.lines().next().unwrap();
    let console = rig.console();
    assert!(console.lines().any(|line| line.starts_with("nodeboot: ") && line.contains(first_line)), "{console}");
    let entry = rig.sh(&format!("journalctl --all --output=json MESSAGE_ID={BOOT_FAILED} | head -1")).json();
    assert_eq!([&entry["STEP"], &entry["PRIORITY"]], [step, "3"], "{entry:#}");
    message.into()
}

const HOOKS: &str = r#"
hooks:
  pre:
    - {name: first, run: note first}
    - {name: mount-data, run: "test -e /etc/disk || { echo no such disk >&2; exit 3; }"}
  post: [{name: post, run: note post}]
  failure: [{name: collect, run: note failure}]
"#;

#[test]
fn a_failing_pre_hook_keeps_kubelet_down_until_a_later_boot_resumes() {
    let rig = Rig::new();
    rig.bake("systemctl enable kubelet");

    rig.boot(format!("{HEADER}{}{HOOKS}", rig.bake_cluster()));

    let message = failure(&rig, "pre");
    assert!(message.contains("mount-data") && message.contains("no such disk"), "{message}");
    rig.sh("cloud-init status").prints("status: error");
    rig.sh("systemctl start kubelet; note asked; touch /etc/disk").succeeds();
    let mut notes = vec!["first before kubelet", "failure before kubelet", "asked before kubelet"];
    assert_eq!(rig.notes(), notes);

    rig.reboot();

    rig.joined();
    notes.push("post after kubelet");
    assert_eq!(rig.notes(), notes);
}

#[test]
fn a_bad_kubelet_flag_fails_the_boot_in_kubelets_own_words() {
    let rig = Rig::new();
    let rest = "kubelet: {flags: {client-ca-file: /absent}}\nhooks: {post: [{name: post, run: touch /run/post}]}";

    rig.boot(format!("{HEADER}{}{rest}", rig.bake_cluster()));

    let message = failure(&rig, "kubelet");
    assert!(message.contains("unable to load client CA file /absent"), "{message}");
    assert_eq!(rig.unit("nodeboot", "ExecMainStatus"), "1");
    rig.sh("test -e /run/post").exits(1);
}

#[test]
fn a_failing_unit_that_kubelet_requires_is_named() {
    let rig = Rig::new();
    let unit = r"[Unit]\nBefore=kubelet.service\n[Service]\nType=oneshot\nExecStart=/bin/sh -c 'echo no licence; exit 1'\n[Install]\nRequiredBy=kubelet.service";
    let units = format!(r#"units: [{{name: licence.service, enabled: true, content: "{unit}"}}]"#);

    rig.boot(format!("{HEADER}{}{units}", rig.bake_cluster()));

    let message = failure(&rig, "kubelet");
    assert!(message.contains("licence.service") && message.contains("no licence"), "{message}");
    assert_eq!(rig.unit("kubelet", "ExecMainPID"), "0");
}

#[test]
fn a_templates_path_as_user_data_is_a_failure_that_names_the_fix() {
    let rig = Rig::new();

    rig.boot("./templates/userdata.yaml.tpl");

    assert!(failure(&rig, "load").contains("templatefile("));
    assert_eq!(rig.unit("nodeboot", "ExecMainStatus"), "2");
}

#[test]
fn a_missing_object_holds_kubelet_until_a_run_by_hand_finds_it() {
    let rig = Rig::new();
    rig.bake("systemctl enable kubelet");
    let document = format!("{HEADER}{}", rig.bake_cluster());

    rig.boot(format!("{HEADER}fetch: {{timeout: 5s}}\ninclude: [{{source: 's3://nodes/late.yaml'}}]"));

    assert!(failure(&rig, "load").contains("s3://nodes/late.yaml"));
    assert_eq!(rig.unit("kubelet", "ExecMainPID"), "0");

    rig.aws.put_object("s3://nodes/late.yaml", document);
    rig.sh("nodeboot run").succeeds();

    rig.ready_node();
}

#[test]
fn a_token_that_the_cluster_refuses_is_named_as_the_cause() {
    let rig = Rig::new();
    rig.bake_file("/etc/token", "rigrig.0000000000000000");
    let cluster = cluster_section("{type: bootstrapToken, tokenFile: /etc/token}");

    rig.boot(format!("{HEADER}{cluster}kubelet: {{timeout: 20s}}"));

    let message = failure(&rig, "kubelet");
    assert!(message.contains("check that the token is valid"), "{message}");
}
