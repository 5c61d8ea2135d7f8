//! The rig itself, with no agent: what the other boots take for granted.

use nodeboot_testkit::base64;

use crate::rig::{BOOTSTRAP_TOKEN, ENDPOINT, NODE, Rig, pki};

#[test]
fn a_plain_script_joins_the_cluster_and_a_lookup_is_noticed() {
    let mut rig = Rig::without_agent();
    let authority = base64(pki("ca.crt"));
    rig.boot(format!(
        r#"#!/bin/sh -e
mkdir -p /etc/eks/kubelet
cat >/etc/bootstrap.conf <<END
current-context: rig
contexts: [{{name: rig, context: {{cluster: rig, user: rig}}}}]
clusters: [{{name: rig, cluster: {{server: "{ENDPOINT}", certificate-authority-data: {authority}}}}}]
users: [{{name: rig, user: {{token: {BOOTSTRAP_TOKEN}}}}}]
END
echo NODEADM_KUBELET_ARGS=--bootstrap-kubeconfig=/etc/bootstrap.conf --kubeconfig=/etc/kubelet.conf \
    --node-ip=10.0.1.23 >/etc/eks/kubelet/environment
systemctl start kubelet
"#
    ));
    assert_eq!(rig.ready_node()["metadata"]["name"], NODE);
    rig.sh("grep WARNING /var/log/cloud-init.log").exits(1);

    // The query goes to the rig's own resolver.
    rig.sh("getent hosts elsewhere.test.").exits(2);
    let breaches = Vec::from_iter(rig.seal.breaches());
    assert_eq!(breaches, ["a lookup of elsewhere.test"]);
}
