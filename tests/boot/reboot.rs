//! A hook that asks for a reboot.

use nodeboot_testkit::{Request, scripts};

use crate::rig::{HEADER, Rig};

const HOOKS: &str = "report: [{type: s3, url: 's3://nodes/status/'}]
hooks:
  pre:
    - {name: always, run: note always, when: boot}
    - {name: optional, run: 'false', reboot: true, onFailure: continue}
    - {name: driver, run: note driver, reboot: true}
    - {name: next, run: note next}
";

#[test]
fn the_machine_reboots_once_and_goes_on_while_apply_only_warns() {
    let rig = Rig::new();
    let stub = format!("{HEADER}{}{HOOKS}", rig.bake_cluster());
    let user_data = |more: &str| scripts(&["#!/bin/sh\nnote script", &format!("{stub}{more}")]);
    // The agent also reports that a boot is running. Those reports do not count.
    let is_verdict = |request: &&Request| request.method == "PUT" && request.json()["state"] != "running";
    let reports = || rig.aws.requests("s3").iter().filter(is_verdict).count();
    rig.aws.set_user_data(user_data(""));

    rig.power_on();
    rig.await_reboot();

    assert_eq!(reports(), 0);
    let status = rig.bake("nodeboot status --json").json();
    assert!(status["state"] == "running" && status["rebooting"] == true, "{status:#}");
    rig.power_on();
    rig.settle();
    rig.joined();
    let mut notes =
        ["script", "always", "driver", "always", "next"].map(|word| format!("{word} before kubelet")).to_vec();
    assert_eq!(rig.notes(), notes);
    assert_eq!(reports(), 1);

    rig.aws.set_user_data(user_data("  post: [{name: a, run: note a, reboot: true}, {name: b, run: note b}]"));
    for _ in 0..2 {
        rig.sh("nodeboot apply").succeeds().says("a hook asks for a reboot");
    }

    notes.push("a after kubelet".into());
    assert_eq!(rig.notes(), notes);
    rig.sh("systemctl is-system-running").succeeds();
}
