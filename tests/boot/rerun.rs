//! A second run on the same machine: after a power cut, by hand, and with other user data.

use nodeboot_testkit::scripts;

use crate::rig::{HEADER, Rig};

const HOOKS: &str = "hooks:
  pre:
    - {name: first, run: note first}
    - {name: second, run: 'test -e /etc/cut || { touch /etc/cut; sleep 600; }; note second'}
";

#[test]
fn a_boot_that_loses_power_resumes_with_kubelet_still_held() {
    let rig = Rig::new();
    rig.bake("systemctl enable kubelet");
    rig.aws.set_user_data(scripts(&["#!/bin/sh\nnote script", &format!("{HEADER}{}{HOOKS}", rig.bake_cluster())]));
    rig.power_on();
    rig.wait_for("test -e /etc/cut");

    rig.cut_power();
    rig.power_on();
    rig.settle();

    rig.joined();
    assert_eq!(rig.notes(), ["script before kubelet", "first before kubelet", "second before kubelet"]);
}

#[test]
fn kubelet_is_restarted_only_for_a_new_configuration() {
    let rig = Rig::new();
    let cluster = rig.bake_cluster();
    let stub = |team: &str| {
        format!(
            "{HEADER}{cluster}kubelet: {{labels: {{team: {team}}}}}\nhooks: {{pre: [{{name: a, run: note {team}}}]}}"
        )
    };
    // cloud-init ignores user data that begins with a byte order mark; the unit does not.
    rig.boot(format!("\u{feff}{}", stub("red")));
    rig.joined();
    let kubelet = rig.unit("kubelet", "MainPID");

    rig.sh("systemctl restart nodeboot; nodeboot run").succeeds();

    assert_eq!(rig.unit("kubelet", "MainPID"), kubelet);
    rig.sh("test -e /run/nodeboot/hold").exits(1);

    rig.sh("nodeboot run --force").succeeds();

    rig.joined();
    assert_ne!(rig.unit("kubelet", "MainPID"), kubelet);

    rig.aws.set_user_data(stub("blue"));
    rig.reboot();

    assert_eq!(rig.joined()["metadata"]["labels"]["team"], "blue");
    assert_eq!(rig.notes(), ["red before kubelet", "red after kubelet", "blue before kubelet"]);
}

#[test]
fn without_the_unit_cloud_inits_call_does_the_work() {
    let rig = Rig::new();
    rig.bake("systemctl disable nodeboot");

    rig.boot(format!("{HEADER}{}hooks: {{pre: [{{name: a, run: note pre}}]}}", rig.bake_cluster()));

    rig.joined();
    assert_eq!(rig.notes(), ["pre before kubelet"]);
}
