//! A cloud-config like Cluster API's, too large for user data, which the node's own cloud-init runs.

use nodeboot_testkit::{base64, tool};

use crate::rig::{BOOTSTRAP_TOKEN, ENDPOINT, HEADER, NODE, Rig, pki};
use crate::stock_image::without_s3;

const KUBELET: &str = "[Unit]\nWants=containerd.service\nAfter=containerd.service
[Service]\nEnvironmentFile=/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
--kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
[Install]\nWantedBy=multi-user.target\n";

/// What `kubeadm init` leaves in a cluster for `kubeadm join`.
const FOR_KUBEADM: &str = r#"apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: kubeadm-config, namespace: kube-system}
    data: {ClusterConfiguration: "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v1.34.3\n"}
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: kubelet-config, namespace: kube-system}
    data: {kubelet: "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncgroupDriver: systemd\n"}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: kubeadm-joins}
    rules: [{apiGroups: [""], resources: [configmaps, nodes], verbs: [get]}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: kubeadm-joins}
    subjects: [{kind: Group, name: "system:bootstrappers"}]
    roleRef: {kind: ClusterRole, name: kubeadm-joins}
"#;

/// Prints what the cloud-config has made, so that two boots can be compared.
const RESULT: &str = "cd /srv/made; stat -c '%n %a %U' *; sha256sum *; cat id /var/log/notes; id operator2";

fn kubeadm_image() -> Rig {
    let rig = Rig::new();
    rig.bake_file("/usr/lib/systemd/system/kubelet.service", KUBELET);
    rig.bake_file("/usr/bin/kubeadm", std::fs::read(tool("kubernetes").join("bin/kubeadm")).unwrap());
    rig.bake("chmod 755 /usr/bin/kubeadm");
    let objects = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&objects, FOR_KUBEADM).unwrap();
    rig.kubectl(&["apply", "--validate=false", "--filename", objects.path().to_str().unwrap()]).succeeds();
    rig
}

fn user_data() -> String {
    let authority = base64(pki("ca.crt"));
    let key = base64(pki("node.key"));
    let large = "0123456789".repeat(3000);
    let config = format!(
        r#"## template: jinja
#cloud-config
users: [default, {{name: operator2, groups: adm}}]
write_files:
  - {{path: /srv/made/id, content: "{{{{ ds.meta_data.instance_id }}}}\n"}}
  - {{path: /srv/made/key, permissions: "0600", encoding: b64, content: {key}}}
  - {{path: /srv/made/large, content: "{large}"}}
  - path: /run/kubeadm/discovery.conf
    content: |
      {{apiVersion: v1, kind: Config, clusters: [{{name: "", cluster: {{server: "{ENDPOINT}", certificate-authority-data: {authority} }} }}] }}
runcmd:
  - note runcmd
  - kubeadm join --discovery-file /run/kubeadm/discovery.conf --tls-bootstrap-token {BOOTSTRAP_TOKEN} --ignore-preflight-errors all
  - systemctl enable kubelet; note joined
"#
    );
    format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/jinja2\n\n{config}\n\
         --B\nContent-Type: text/x-shellscript\n\n#!/bin/sh\nnote script\n--B--\n"
    )
}

fn pack(rig: &Rig, user_data: String) -> String {
    let here = rig.workstation();
    here.run_with_input(&["pack", "-", "--to", "s3://nodes", "--key", "alias/nodes"], user_data).succeeds().stdout
}

#[test]
fn the_result_is_that_of_the_document_itself_and_a_reboot_needs_no_s3() {
    let rig = kubeadm_image();
    rig.boot(user_data());
    rig.joined();
    let direct = rig.sh(RESULT).succeeds().prints("i-0123456789abcdef0\n").stdout;
    drop(rig);

    let rig = kubeadm_image();
    rig.boot(pack(&rig, user_data()));

    assert_eq!(rig.joined()["metadata"]["name"], NODE);
    assert_eq!(rig.notes(), ["script before kubelet", "runcmd before kubelet", "joined after kubelet"]);
    assert_eq!(rig.sh(RESULT).succeeds().stdout, direct);

    without_s3(&rig);
    rig.reboot();

    rig.joined();
    assert_eq!(rig.sh(RESULT).succeeds().stdout, direct);
}

#[test]
fn a_failed_fetch_is_a_failed_boot_with_a_default_user_until_cloud_init_is_cleaned() {
    let rig = kubeadm_image();
    rig.bake_file("/etc/nodeboot/environment", "# A comment\r\nNODEBOOT_FETCH_TIMEOUT=\"2s\"\r\n");
    let stub = pack(&rig, user_data());
    without_s3(&rig);
    let has_failed = || {
        let status = rig.status();
        let message = status["error"]["message"].as_str().unwrap_or_default();
        assert!(message.contains("not delivered") && message.contains("s3://nodes/sha256/"), "{status:#}");
        rig.sh("getent passwd debian; test ! -e /run/nologin; test ! -e /srv/made").succeeds();
    };

    rig.boot(stub);

    has_failed();
    rig.sh("cloud-init status").prints("status: error");

    rig.aws.clear_interceptors();
    rig.reboot();

    has_failed();

    rig.sh("cloud-init clean").succeeds();
    rig.reboot();

    assert_eq!(rig.joined()["metadata"]["name"], NODE);
}

#[test]
fn a_check_runs_after_cloud_inits_commands_and_fails_the_boot_if_kubeadm_has() {
    let check = "{name: joined, run: 'note check; test -e /etc/kubernetes/kubelet.conf', timeout: 1s}";
    let with_check = |stub: String| {
        let end = stub.lines().last().unwrap();
        let boundary = end.strip_suffix("--").unwrap();
        let part = format!("Content-Type: text/x-shellscript\n\n{HEADER}hooks: {{check: [{check}]}}");
        stub.replace(end, &format!("{boundary}\n{part}\n{end}"))
    };
    let rig = kubeadm_image();
    rig.boot(with_check(pack(&rig, user_data().replace("--discovery-file /run/", "--discovery-file /missing/"))));

    let status = rig.status();
    assert_eq!([&status["state"], &status["error"]["step"]], ["failed", "check"], "{status:#}");
    drop(rig);

    let rig = kubeadm_image();
    rig.boot(with_check(pack(&rig, user_data())));

    rig.joined();
    assert_eq!(rig.notes()[2..], ["joined after kubelet", "check after kubelet"]);
}
