//! The images that are not today's Amazon Linux 2023.

use super::*;

const UNIT: &str = "/etc/systemd/system/kubelet.service";

fn al2() -> (Aws, Agent) {
    let (aws, agent) = node();
    agent.root.write("/etc/eks/containerd/sandbox-image.service", "[Service]\n");
    let unit = "[Unit]\nRequires=sandbox-image.service\n[Service]\nExecStart=/usr/bin/kubelet $KUBELET_ARGS\n";
    agent.root.write("/etc/eks/containerd/kubelet-containerd.service", unit);
    agent.root.write(UNIT, "[Unit]\nRequires=docker.service\n[Service]\nExecStart=/usr/bin/kubelet $KUBELET_ARGS\n");
    (aws, agent)
}

#[test]
fn a_stub_on_al2_gets_its_containerd_units_and_no_docker() {
    let (aws, agent) = al2();
    aws.set_cluster(described());
    aws.set_user_data(native("cluster: {name: prod}"));
    agent.run(&["run"]).succeeds();
    let unit = agent.root.read(UNIT);
    assert!(unit.contains("Requires=sandbox-image") && unit.contains("$NODEADM_KUBELET_ARGS"), "{unit}");
    assert!(agent.root.exists("/etc/systemd/system/sandbox-image.service"));
    assert!(agent.root.read(CONTAINERD).contains(".dkr.ecr.eu-west-1.amazonaws.com/eks/pause:3.5"));

    let (aws, agent) = al2();
    let auth = "auth: {type: bootstrapToken, tokenFile: /token}";
    aws.set_user_data(native(&format!("cluster: {{endpoint: 'https://a', caFile: /ca, {auth}}}")));
    agent.run(&["run"]).succeeds();
    assert!(!agent.root.read(UNIT).contains("Requires="));
}

#[test]
fn no_unit_has_a_limit_that_al2s_systemd_misreads() {
    let units = nodeboot_testkit::Tree::at(nodeboot_testkit::repository("units"));
    assert_eq!(units.files_containing("Sec=infinity"), [""; 0]);
    assert!(units.read("nodeboot.service").contains("\nTimeoutStartSec=0\n"));
}

#[test]
fn canonicals_image_is_refused_by_name() {
    let (aws, agent) = node();
    agent.root.write("/snap/kubelet-eks/current/kubelet", "");
    aws.set_user_data(with_cluster(""));
    agent.run(&["run"]).exits(2).says("the snap kubelet-eks");
    assert!(!agent.root.exists(CONFIG));

    agent.root.write(UNIT, "[Service]\nExecStart=/usr/bin/kubelet\n");
    agent.run(&["run"]).succeeds();
}

#[test]
fn an_al2023_without_the_boot_hook_gets_a_warning() {
    let (aws, agent) = node();
    agent.root.write("/usr/bin/nodeadm", "");
    aws.set_user_data(with_cluster(""));
    agent.run(&["run"]).succeeds().says("v20250801");

    agent.root.write("/etc/systemd/system/nodeadm-boot-hook.service", "");
    agent.run(&["run", "--force"]).succeeds().never_shows("v20250801");
}
