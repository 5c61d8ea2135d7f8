//! Files that the system reads early in a boot, before the agent has written them, still take effect.
//! tests/machine covers those that need a kernel.

use nodeboot_testkit::base64;
use serde_json::json;

use crate::rig::{HEADER, Rig, pki};

const IS_TRUSTED: &str = "curl -sS -o /dev/null https://127.0.0.1:6443/readyz";

#[test]
fn authorities_users_and_folders_are_there_for_the_hooks_and_apply_withdraws_an_authority() {
    let rig = Rig::new();
    let files = json!([
        {"path": "/etc/sysusers.d/scout.conf", "content": "u scout 777\n"},
        {"path": "/run/tmpfiles.d/scout.conf", "content": "d /run/scout 0750 scout\n"},
    ]);
    let look = format!("{IS_TRUSTED}; note $(stat -c %u /run/scout)");
    let hooks = json!({"pre": [{"name": "look", "run": look, "when": "boot"}]});
    let rest = format!("{HEADER}{}files: {files}\nhooks: {hooks}\n", rig.bake_cluster());

    rig.boot(format!("{rest}trust: {}", json!([{"name": "rig", "content": pki("ca.crt")}])));
    rig.joined();
    rig.reboot();
    rig.joined();

    assert_eq!(rig.notes(), ["777 before kubelet"; 2]);

    // The misspelt sysctl fails, so the whole change is undone and the authority stays.
    rig.aws.set_user_data(format!("{rest}kernel: {{sysctls: {{vm.swapiness: 1}}}}"));
    rig.sh("nodeboot apply").exits(1).says("this kernel has no sysctl vm.swapiness");
    rig.sh(&format!("{IS_TRUSTED}; test ! -e /etc/sysctl.d/zz-nodeboot.conf")).succeeds();

    let containerd = rig.unit("containerd", "MainPID");
    rig.aws.set_user_data(rest);
    rig.sh("nodeboot apply").succeeds();

    rig.sh(IS_TRUSTED).exits(60);
    assert_ne!(rig.unit("containerd", "MainPID"), containerd);
}

#[test]
fn an_ignition_configs_host_name_and_journal_settings_are_in_force_and_its_network_is_warned_of() {
    let rig = Rig::new();
    let file = |path: &str, text: &str| {
        let source = format!("data:;base64,{}", base64(text));
        json!({"path": path, "overwrite": true, "contents": {"source": source}})
    };
    let files = [
        file("/etc/hostname", "# comment\nworker-7\n"),
        file("/etc/systemd/journald.conf.d/size.conf", "[Journal]\nRuntimeMaxUse=23M\nSystemMaxUse=23M\n"),
        file("/etc/systemd/network/10-mtu.network", "[Match]\nName=none\n"),
    ];

    rig.boot(json!({"ignition": {"version": "3.3.0"}, "storage": {"files": files}}).to_string());

    let status = rig.status();
    assert_eq!(status["state"], "succeeded");
    assert!(status["warnings"].to_string().contains("already read /etc/systemd/network/10-mtu.network"), "{status:#}");
    rig.sh("uname -n; journalctl --unit systemd-journald").prints("worker-7\n").prints("max 23.0M");
}
