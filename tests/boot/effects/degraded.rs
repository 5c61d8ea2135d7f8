//! A boot that succeeds still lists, as degraded, the settings and units that did not take effect.

use serde_json::json;

use super::{DOCUMENT, publish};
use crate::rig::{HEADER, Rig};

#[test]
fn what_fails_at_a_boot_is_degraded_until_it_is_mended_and_units_merge() {
    let rig = Rig::new();
    let cluster = rig.bake_cluster();
    let service = |program: &str| format!("[Service]\nExecStart={program}\n[Install]\nWantedBy=multi-user.target\n");
    let include = |agent: &str, sysctl: &str| {
        let units = json!([
            {"name": "agent.service", "enabled": true, "content": service(agent)},
            {"name": "optional.service", "enabled": true, "required": false, "content": service("/opt/absent")},
            {"name": "merged.service", "content": service("/bin/sleep ${SECONDS}")},
        ]);
        let files = json!([{"path": "/etc/sysctl.d/90-tuning.conf", "content": sysctl}]);
        publish(&rig, &format!("{cluster}units: {units}\nfiles: {files}"));
    };
    let addition = json!({"name": "merged.service", "required": true, "dropins": [
        {"name": "time.conf", "content": "[Service]\nEnvironment=SECONDS=777"},
    ]});
    let degraded = || {
        let entries = rig.status()["degraded"].as_array().cloned().unwrap_or_default();
        Vec::from_iter(entries.iter().map(|entry| entry["name"].as_str().unwrap().to_owned()))
    };
    include("/opt/missing", "net.ipv4.no_such_setting = 1\n");

    rig.boot(format!(
        "{HEADER}include: [{{source: {DOCUMENT}}}]\nunits: [{addition}]\nreport: [{{type: s3, url: 's3://b/status/'}}]"
    ));

    rig.ready_node();
    assert_eq!(rig.status()["state"], "succeeded");
    assert_eq!(degraded(), ["net.ipv4.no_such_setting", "agent.service"]);
    rig.sh("nodeboot status").exits(1).prints("/opt/missing").never_shows("/opt/absent");
    let here = rig.workstation();
    here.run(&["status", "s3://b/status/"]).exits(1).prints("agent.service");
    assert_eq!(rig.read(&format!("/proc/{}/cmdline", rig.unit("merged", "MainPID"))), "/bin/sleep\x00777\0");

    include("/bin/sleep 999", "# nothing\n");
    rig.sh("nodeboot apply --prune").succeeds();

    assert_eq!(degraded(), [""; 0]);
    rig.sh("nodeboot status; test -e /etc/systemd/system/merged.service").succeeds();
    here.run(&["status", "s3://b/status/"]).succeeds();
}
