//! The user data that EKS's tools write, unchanged, against an API server that checks EKS tokens.

use nodeboot_testkit::eks::token_webhook;
use nodeboot_testkit::http::Server;
use nodeboot_testkit::{Reply, base64, mime_with};
use serde_json::{Value, json};

use crate::rig::{ENDPOINT, HEADER, Rig, SERVICE_CIDR, pki};

pub const NAME: &str = "ip-10-0-1-23.ec2.internal";
pub const NODE_CONFIG: &str = "application/node.eks.aws";
const SCRIPT: &str = "text/x-shellscript";
/// Asks the API server with kubelet's own credentials.
const SEES_THE_NODE: &str = r#"hooks:
  post:
    - name: registered
      run: |
        token=$(nodeboot token --cluster rig | cut -d'"' -f20)
        curl -fsS --cacert /etc/kubernetes/pki/ca.crt -H "Authorization: Bearer $token" \
          "$ENDPOINT/api/v1/nodes/ip-10-0-1-23.ec2.internal" >/dev/null
        note registered
"#;

fn eks() -> (Rig, Server) {
    eks_image(Rig::new(), "rig")
}

/// An image like EKS's, with no AWS CLI, and the webhook.
pub fn eks_image(rig: Rig, cluster: &str) -> (Rig, Server) {
    rig.bake_file("/etc/eks/image-credential-provider/ecr-credential-provider", "#!/bin/false\n");
    rig.aws.set_private_dns_name(NAME);
    let webhook = Server::start("127.0.0.1:9443", token_webhook(cluster, rig.aws.instance(), NAME));
    (rig, webhook)
}

/// Stand-ins for the two units that own kubelet on AL2023, ordered as they are there.
fn bake_nodeadm(rig: &Rig) {
    for (name, order) in [("config", "Before=cloud-final.service"), ("run", "Requires=nodeadm-config.service")] {
        let unit = format!(
            "[Unit]\n{order}\n[Service]\nType=oneshot\nExecStart=touch /run/nodeadm-{name}-ran\n\
             [Install]\nWantedBy=multi-user.target\n"
        );
        rig.bake_file(&format!("/etc/systemd/system/nodeadm-{name}.service"), unit);
    }
    rig.bake("systemctl enable nodeadm-config nodeadm-run");
}

pub fn node_config(more: &str) -> String {
    format!(
        "---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster:\n    name: rig\n    \
         apiServerEndpoint: {ENDPOINT}\n    certificateAuthority: {}\n    cidr: {SERVICE_CIDR}\n{more}",
        base64(pki("ca.crt"))
    )
}

/// As [`Rig::joined`], and asserts the Node's name on EKS and the marker file that nodeadm would leave.
#[track_caller]
pub fn joined(rig: &Rig) -> Value {
    let node = rig.joined();
    assert_eq!(node["metadata"]["name"], NAME);
    assert_eq!(rig.read("/run/nodeadm/init"), "");
    node
}

#[test]
fn terraforms_al2023_parts_run_between_the_files_and_kubelet_while_nodeadm_stands_aside() {
    let (rig, _webhook) = eks();
    bake_nodeadm(&rig);
    let pre = "#!/bin/bash -e\nsed -i 's/\"maxPods\": 29/\"maxPods\": 17/' /etc/kubernetes/kubelet/config.json\nnote \"$GREETING\"";
    let resolver = "[Service]\nType=oneshot\nExecStart=cp /run/systemd/resolved.conf.d/40-eks.conf /run/resolver\n";
    rig.bake_file("/etc/systemd/system/systemd-resolved.service", resolver);
    let config = node_config(
        "  instance:\n    environment: {default: {GREETING: '100% \"pre\"'}}\n    network: {domains: [corp.example]}\n",
    );
    let post = "#!/bin/bash -e\necho -n ' --node-labels=edited=yes' >>/etc/eks/kubelet/environment\nnote post";
    let headers = "Content-Transfer-Encoding: 7bit\r\nMime-Version: 1.0\r\n";

    rig.boot(mime_with("MIMEBOUNDARY", headers, &[(SCRIPT, pre), (NODE_CONFIG, &config), (SCRIPT, post)]));

    let node = joined(&rig);
    assert_eq!(rig.notes(), ["100% \"pre\" before kubelet", "post before kubelet"]);
    assert_eq!(node["status"]["capacity"]["pods"], "17");
    assert_eq!(node["metadata"]["labels"]["edited"], "yes");
    rig.sh("test -e /run/nodeadm-config-ran || test -e /run/nodeadm-run-ran").exits(1);

    rig.reboot();

    assert_eq!(joined(&rig)["status"]["capacity"]["pods"], "17");
    assert_eq!(rig.read("/run/resolver"), "[Resolve]\nDNS=\nDomains=corp.example\n");
}

#[test]
fn karpenters_al2023_joins_with_a_stub_a_scripts_drop_in_and_local_disks() {
    let (rig, _webhook) = eks();
    let dropin = "#!/bin/bash -e\nmkdir -p /etc/eks/nodeadm.d\ncat >/etc/eks/nodeadm.d/late.yaml <<END\n\
                  apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: {flags: [--node-labels=late=yes]}}\nEND";
    let stub = format!(
        "{HEADER}kubelet:\n  labels: {{zone: '{{{{ instance.zone }}}}'}}\n  \
         taints: [{{key: team, effect: NoSchedule}}]\n{SEES_THE_NODE}"
    );
    let generated = node_config(
        "  containerd: {}\n  instance: {localStorage: {strategy: RAID0, disabledMounts: [PodLogs]}}\n  kubelet:\n    \
         config: {maxPods: 20, registerWithTaints: [{effect: NoExecute, key: karpenter.sh/unregistered}]}\n    \
         flags: ['--node-labels=\"karpenter.sh/nodepool=batch,karpenter.sh/capacity-type=spot\"']\n",
    );

    rig.boot(mime_with("//", "", &[(SCRIPT, dropin), (NODE_CONFIG, &stub), (NODE_CONFIG, &generated)]));

    let node = joined(&rig);
    let labels = ["karpenter.sh/nodepool", "zone", "late"].map(|name| &node["metadata"]["labels"][name]);
    assert_eq!(labels, ["batch", "eu-west-1a", "yes"]);
    assert_eq!(node["status"]["capacity"]["pods"], "20");
    let taints = node["spec"]["taints"].to_string();
    assert!(taints.contains("karpenter.sh/unregistered") && taints.contains("team"), "{taints}");
    assert_eq!(rig.notes(), ["registered after kubelet"]);
    // Like many instance types in a pool, this machine has no instance store. That must not fail the boot.
    assert_eq!(rig.unit("nodeboot-disks", "ActiveState"), "active");
    rig.sh("mountpoint -q /var/lib/kubelet").exits(32);
}

#[test]
fn terraforms_al2_script_joins_and_the_node_returns_after_a_reboot_with_ec2_gone() {
    let (rig, _webhook) = eks();

    rig.boot(format!(
        "#!/bin/bash\nset -e\nnote pre\n\
         sed -i '/apiVersion/a \"podsPerCore\": 1,' /etc/kubernetes/kubelet/kubelet-config.json\nB64_CLUSTER_CA={}\nAPI_SERVER_URL={ENDPOINT}\n\
         /etc/eks/bootstrap.sh rig --kubelet-extra-args '--node-labels=os=al2' --b64-cluster-ca $B64_CLUSTER_CA \
         --apiserver-endpoint $API_SERVER_URL \\\n  --ip-family ipv4 --service-ipv4-cidr {SERVICE_CIDR}\nnote post\n",
        base64(pki("ca.crt"))
    ));

    assert_eq!(joined(&rig)["metadata"]["labels"]["os"], "al2");
    assert_eq!(rig.notes(), ["pre before kubelet", "post after kubelet"]);
    let capacity = &joined(&rig)["status"]["capacity"];
    assert_eq!(capacity["pods"], capacity["cpu"]);

    rig.aws.intercept(|request, next| if request.service() == "imds" { next() } else { Reply::new(403, "") });
    rig.reboot();

    assert_eq!(joined(&rig)["metadata"]["labels"]["os"], "al2");
}

#[test]
fn karpenters_al2_script_takes_up_the_stub_that_comes_before_it() {
    let (rig, _webhook) = eks();
    let stub = format!("{HEADER}kubelet: {{labels: {{stub: 'yes'}}, ready: ready}}\n{SEES_THE_NODE}");
    let script = format!(
        "#!/bin/bash -xe\nexec > >(tee /var/log/user-data.log) 2>&1\n\
         /etc/eks/bootstrap.sh 'rig' --apiserver-endpoint '{ENDPOINT}' --b64-cluster-ca '{}' \\\n\
         --dns-cluster-ip '10.96.0.10' \\\n--use-max-pods false \\\n\
         --kubelet-extra-args '--node-labels=\"karpenter.sh/nodepool=batch\" --register-with-taints=\"\" \
         --eviction-hard=\"memory.available<5%\" --max-pods=12'\n",
        base64(pki("ca.crt"))
    );

    rig.boot(mime_with("//", "", &[(SCRIPT, &stub), (SCRIPT, &script)]));

    let node = joined(&rig);
    assert_eq!(["karpenter.sh/nodepool", "stub"].map(|name| &node["metadata"]["labels"][name]), ["batch", "yes"]);
    assert_eq!(node["status"]["capacity"]["pods"], "12");
    assert_eq!(rig.notes(), ["registered after kubelet"]);
}

#[test]
fn a_script_that_runs_nodeadm_does_not_hold_up_the_kubelet_that_nodeadm_waits_for() {
    let (rig, _webhook) = eks();
    // What `nodeadm init` does in its run phase.
    let nodeadm = "#!/bin/sh\nmkdir -p /run/nodeadm\ntouch /run/nodeadm/init\nsystemctl restart kubelet\n\
                   until systemctl --quiet is-active kubelet; do sleep 0.25; done\n";
    rig.bake_file("/usr/local/bin/nodeadm", nodeadm);
    let config = node_config("  kubelet: {config: {reservedSystemCPUs: '0'}}\n");
    let script =
        "#!/bin/bash -e\nsleep 1\nnote first\nnodeadm init -c file:///var/tmp/computed.yaml\ntouch /run/returned";

    rig.boot(mime_with("//", "", &[(NODE_CONFIG, &config), (SCRIPT, script)]));

    joined(&rig);
    rig.wait_for("test -e /run/returned");
    assert_eq!(rig.notes(), ["first before kubelet"]);
    assert!(rig.status()["warnings"].to_string().contains("nodeadm init replaces"));
}

#[test]
fn a_role_that_the_cluster_refuses_fails_the_boot_with_that_cause() {
    let rig = Rig::new();
    rig.aws.set_private_dns_name(NAME);
    let _webhook = Server::start("127.0.0.1:9443", token_webhook("another", rig.aws.instance(), NAME));
    let stub = format!("{HEADER}kubelet: {{timeout: 20s}}\n");

    rig.boot(mime_with("//", "", &[(NODE_CONFIG, &node_config("")), (NODE_CONFIG, &stub)]));

    let error = &rig.status()["error"];
    assert_eq!(error["step"], "kubelet");
    assert!(error["message"].as_str().unwrap().contains("access entry"), "{error}");
}

#[test]
fn with_nodeboot_disabled_nodeadm_runs_and_a_stub_leaves_kubelet_to_it() {
    let rig = Rig::new();
    bake_nodeadm(&rig);
    rig.bake("systemctl disable nodeboot");
    let stub = format!("{HEADER}files: [{{path: /etc/from-stub, content: here}}]\n");

    rig.boot(mime_with("//", "", &[(NODE_CONFIG, &node_config("")), (SCRIPT, &stub)]));

    rig.sh("test -e /run/nodeadm-config-ran; test -e /run/nodeadm-run-ran").succeeds();
    assert_eq!(rig.read("/etc/from-stub"), "here");
    rig.sh("test -e /etc/eks/kubelet/environment || test -e /run/nodeboot/hold").exits(1);
}

#[test]
fn a_ca_that_was_looked_up_is_looked_up_again_once_the_api_server_has_another() {
    let (rig, _webhook) = eks();
    let describe = |ca: &str| {
        rig.aws.set_cluster(json!({"name": "rig", "status": "ACTIVE", "endpoint": ENDPOINT,
            "certificateAuthority": {"data": base64(pki(ca))}, "kubernetesNetworkConfig": {"serviceIpv4Cidr": SERVICE_CIDR}}));
    };
    // The node's certificate stands for the cluster's CA from before a rotation.
    describe("node.crt");
    rig.aws.set_lifecycle("Warmed:Pending", Some("Warmed:Stopped"));
    rig.aws.set_user_data(format!("{HEADER}cluster: {{name: rig}}\n"));
    rig.power_on();
    rig.wait_for("systemctl is-system-running && nodeboot status | grep 'warm pool'");
    assert_eq!(rig.read("/etc/kubernetes/pki/ca.crt"), pki("node.crt"));

    describe("ca.crt");
    rig.power_off();
    rig.aws.set_lifecycle("InService", Some("InService"));
    rig.power_on();
    rig.settle();

    joined(&rig);
    assert_eq!(rig.read("/etc/kubernetes/pki/ca.crt"), pki("ca.crt"));
    assert_eq!(rig.aws.requests("eks").len(), 2);
}
