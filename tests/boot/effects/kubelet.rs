//! Changes to kubelet, to its Node object, and to who has access to the node.

use nodeboot_testkit::wait_until;
use serde_json::{Value, json};

use super::{apply, boot, publish, restarted_by};
use crate::rig::{BOOTSTRAP_TOKEN, ENDPOINT, Link, NODE, Rig, cluster_section, pki};

const DAEMONS: [&str; 2] = ["containerd", "kubelet"];

fn node(rig: &Rig) -> Value {
    rig.kubectl(&["get", "node", NODE, "-o", "json"]).succeeds().json()
}

#[test]
fn labels_reach_the_node_and_what_it_cannot_take_is_refused_first() {
    let rig = Rig::new();
    let cluster = rig.bake_cluster();
    let document = |kubelet: &str| format!("{cluster}kubelet: {{{kubelet}}}\n");
    let labels = || ["team", "old", "new", "theirs"].map(|key| node(&rig)["metadata"]["labels"][key].clone());
    boot(&rig, &document("labels: {team: a, old: x}"));
    rig.joined();
    rig.kubectl(&["label", "node", NODE, "theirs=kept"]).succeeds();

    let restarted = restarted_by(&rig, &DAEMONS, || {
        let wanted = "labels: {team: b, new: z}";
        apply(&rig, &document(wanted)).succeeds();
        let expected = [json!("b"), Value::Null, json!("z"), json!("kept")];
        assert_eq!(labels(), expected);

        let check = "hooks: {check: [{name: never, run: 'false', timeout: 1s}]}";
        apply(&rig, &(document("labels: {team: c, old: x}") + check)).exits(1).says("`never` did not pass");
        assert_eq!(labels(), expected);

        let taint = "taints: [{key: gpu, value: a10, effect: NoSchedule}]";
        let command = format!("kubectl taint --overwrite node {NODE} gpu=a10:NoSchedule");
        for (setting, advice) in [
            (taint, command.as_str()),
            ("config: {cpuManagerPolicy: static, reservedSystemCPUs: '0'}", "replace the node"),
            ("config: {cgroupDriver: cgroupfs}", "replace the node"),
            ("flags: {hostname-override: other}", "replace the node"),
        ] {
            publish(&rig, &(document(&format!("{wanted}, {setting}")) + "files: [{path: /etc/new, content: a}]"));
            rig.sh("nodeboot plan").prints(advice);
            rig.sh("nodeboot apply").exits(1).says("conflict").says(advice).never_shows("earlier files");
            rig.sh("test -e /etc/new").exits(1);
        }

        rig.kubectl(&Vec::from_iter(command.split(' ').skip(1))).succeeds();
        apply(&rig, &document(&format!("{wanted}, {taint}"))).succeeds();
    });
    assert_eq!(restarted, [""; 0]);
}

#[test]
fn a_new_kubelet_runs_and_a_broken_one_is_undone() {
    let rig = Rig::new();
    let cluster = rig.bake_cluster();
    boot(&rig, &cluster);
    rig.joined();
    let document = |program: &str| {
        format!("{cluster}files: {}", json!([{"path": "/usr/bin/kubelet", "content": program, "mode": "0755"}]))
    };
    let is_the_second = || rig.sh("grep -qa RELEASE=2 /proc/$(systemctl show -P MainPID kubelet)/environ").code == 0;
    let broken = document("#!/bin/sh\necho wrong architecture >&2; exit 1");

    apply(&rig, &broken).exits(1).says("wrong architecture").says("kubelet is running with them");
    rig.ready_node();
    assert!(!is_the_second());

    let second = document(&rig.read("/usr/bin/kubelet").replace("exec ", "RELEASE=2 exec "));
    let restarted = restarted_by(&rig, &DAEMONS, || {
        apply(&rig, &second).succeeds();
    });
    assert_eq!(restarted, ["kubelet"]);
    assert!(is_the_second());
}

#[test]
fn with_a_bootstrap_token_kubelet_follows_a_new_endpoint() {
    let rig = Rig::new();
    let old_endpoint = Link::to(ENDPOINT.trim_start_matches("https://"), 100);
    let cluster = cluster_section("{type: bootstrapToken, tokenFile: /etc/kubernetes/token}");
    let document = format!("{cluster}files: [{{path: /etc/kubernetes/token, source: 'ssm:///token'}}]\n");
    rig.aws.put_parameter("/token", BOOTSTRAP_TOKEN);
    boot(&rig, &document.replace(ENDPOINT, &format!("https://{}", old_endpoint.address)));
    rig.joined();

    old_endpoint.hold_at(0);
    apply(&rig, &(document + "kubelet: {config: {maxPods: 33}}")).succeeds();

    wait_until("kubelet's report to the new server", || node(&rig)["status"]["capacity"]["pods"] == "33");
}

#[test]
fn a_key_an_authority_and_a_login_are_withdrawn_without_pruning() {
    const KEY: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl";
    let rig = Rig::new();
    let cluster = rig.bake_cluster();
    let authority = pki("ca.crt");
    rig.aws.put_parameter("/login", "registry-password");
    let access = format!(
        "users: [{{name: ops, sshAuthorizedKeys: [ssh-ed25519 {KEY}]}}]\n\
         trust: [{{name: corp, content: {}}}]\n\
         vars: {{login: {{source: 'ssm:///login'}}}}\n\
         containerd: {{registries: {{registry.example: {{username: me, password: '{{{{ vars.login }}}}'}}}}}}",
        json!(authority)
    );
    let in_force = || {
        let line = authority.lines().nth(1).unwrap();
        let searches = [
            format!("grep -rq {KEY} /home/ops"),
            format!("grep -qF '{line}' /etc/ssl/certs/ca-certificates.crt"),
            "grep -rq registry.example /etc/containerd".into(),
        ];
        searches.map(|search| rig.sh(&search).code == 0)
    };
    boot(&rig, &format!("{cluster}{access}"));
    rig.joined();
    assert_eq!(in_force(), [true; 3]);

    let restarted = restarted_by(&rig, &DAEMONS, || {
        apply(&rig, &cluster).succeeds();
    });

    assert_eq!(in_force(), [false; 3]);
    assert_eq!(restarted, ["containerd"]);
}
