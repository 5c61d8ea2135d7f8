//! An image that still has nodeadm's units.

use super::*;

fn enable(agent: &Agent, unit: &str) {
    agent.root.write(&format!("/etc/systemd/system/multi-user.target.wants/{unit}"), "");
}

#[test]
fn nodeadm_keeps_its_user_data_until_the_package_makes_it_stand_aside() {
    let (aws, agent) = node();
    enable(&agent, "nodeadm-run.service");
    enable(&agent, "nodeboot.service");
    aws.set_user_data(with_cluster(""));

    agent.run(&["run"]).succeeds();
    assert!(!agent.root.exists(CONFIG));

    agent.root.write("/usr/lib/systemd/system/nodeadm-run.service.d/10-nodeboot.conf", "");
    agent.run(&["run"]).succeeds();
    assert!(agent.root.exists(CONFIG));
}

#[test]
fn beside_nodeadm_a_stub_may_deliver_files_but_not_touch_kubelet() {
    let (aws, agent) = node();
    enable(&agent, "nodeadm-run.service");

    aws.set_user_data(native("files: [{path: /a, content: b}]"));
    agent.run(&["run"]).succeeds();
    aws.set_user_data(native("kubelet: {labels: {a: b}}"));
    agent.run(&["run"]).exits(2).says("nodeadm owns kubelet");
    agent.run(&["bootstrap", "prod"]).exits(2).says("nodeadm owns kubelet");

    assert_eq!(agent.root.read("/a"), "b");
}
