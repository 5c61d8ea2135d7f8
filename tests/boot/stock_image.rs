//! The loader, on an image that has never seen nodeboot.

#[path = "../peers/ignition/reference.rs"]
mod reference;

use nodeboot_testkit::{Entry, Reply, base64, executable_for, sha256};
use serde_json::{Value, json};

use crate::eks::{NAME, NODE_CONFIG, eks_image, joined, node_config};
use crate::rig::{HEADER, Rig};

const BINARY: &str = env!("CARGO_BIN_EXE_nodeboot");
const LAYER: &str = "kubelet: {labels: {stub: 'yes'}, config: {maxPods: 19}}\n";
const HOOKS: &str =
    "hooks: {pre: [{name: pre, run: 'note \"$(cat /etc/from-stub)\"'}], post: [{name: post, run: note post}]}
files: [{path: /etc/from-stub, content: pre}]\n";

/// nodeadm's two phases. The first fails without a NodeConfig, and else writes files that kubelet could start from.
const NODEADM: &str = r#"#!/bin/sh -e
echo "$1" >>/var/log/nodeadm
if [ "$1" = run ]; then exec systemctl restart containerd kubelet; fi
token=$(curl -fsS -XPUT -H X-aws-ec2-metadata-token-ttl-seconds:60 http://127.0.0.1/latest/api/token)
curl -fsS -H "X-aws-ec2-metadata-token:$token" http://127.0.0.1/latest/user-data | grep -q '^kind: NodeConfig'
put() { mkdir -p "${1%/*}" && echo "$2" >"$1"; }
put /etc/kubernetes/kubelet/config.json '{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}'
put /etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf \
    '{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "maxPods": 17}'
put /etc/eks/kubelet/environment NODEADM_KUBELET_ARGS=--config=/etc/kubernetes/kubelet/config.json
put /var/lib/kubelet/kubeconfig 'users: [{name: kubelet, user: {exec: {command: aws}}}]'
put /etc/containerd/config.toml 'version = 2'
"#;

/// In AL2023's order: the config phase, boothooks, scripts, the run phase.
pub fn bake_nodeadm(rig: &Rig) {
    rig.bake_file("/usr/bin/nodeadm", NODEADM);
    rig.bake_file("/etc/systemd/system/nodeadm-boot-hook.service", "[Service]\nType=oneshot\nExecStart=true\n");
    let after_scripts = "Requires=nodeadm-config.service\nAfter=nodeadm-config.service cloud-final.service";
    for (phase, order) in [("config", "After=local-fs.target\nBefore=cloud-init.service"), ("run", after_scripts)] {
        let unit = format!(
            "[Unit]\nDefaultDependencies=no\n{order}\n[Service]\nType=oneshot\nExecStart=/usr/bin/nodeadm {phase}\n\
             [Install]\nWantedBy=multi-user.target\n"
        );
        rig.bake_file(&format!("/etc/systemd/system/nodeadm-{phase}.service"), unit);
    }
    rig.bake("systemctl enable nodeadm-config nodeadm-run");
}

pub fn pack(rig: &Rig, fields: &str, more: &[&str]) -> String {
    let here = rig.workstation();
    here.work.write("node.yaml", format!("{HEADER}{fields}"));
    here.work.write("arm", executable_for("aarch64"));
    here.run(&[&["pack", "node.yaml", "--to", "s3://nodes", "--agent", "arm", BINARY], more].concat()).succeeds().stdout
}

/// Adds a NodeConfig part to the user's: first as EKS does, or last as Karpenter does.
pub fn beside_node_config(user_data: &str, is_first: bool) -> String {
    let part = format!(
        "--//\nContent-Type: {NODE_CONFIG}\n\n{}\n",
        node_config("  kubelet: {flags: [--node-labels=eks=yes], config: {maxPods: 17}}\n")
    );
    let boundary = if is_first { "--//\n" } else { "--//--" };
    let (before, after) = user_data.split_at(user_data.find(boundary).unwrap());
    format!("{before}{part}{after}")
}

#[track_caller]
fn has_both_layers(node: &Value, pods: &str) {
    assert_eq!(node["status"]["capacity"]["pods"], pods, "the later part wins");
    assert_eq!(["eks", "stub"].map(|name| &node["metadata"]["labels"][name]), ["yes", "yes"]);
}

pub fn without_s3(rig: &Rig) {
    rig.aws.intercept(|request, next| if request.service() == "s3" { Reply::reset() } else { next() });
}

#[test]
fn after_a_managed_groups_node_config_it_joins_once_and_a_reboot_needs_no_s3() {
    let (rig, _webhook) = eks_image(Rig::without_agent(), "rig");
    bake_nodeadm(&rig);
    // cloud-init's scripts wait for the post hook, so the boot would hang if the agent waited for them.
    let late = "[Service]\nExecStartPre=/bin/sh -c 'until grep -qs post /var/log/notes; do sleep 0.1; done'\n";
    rig.bake_file("/etc/systemd/system/cloud-final.service.d/late.conf", late);
    let user_data = pack(&rig, &format!("{LAYER}{HOOKS}"), &["--partial"]);

    rig.boot(beside_node_config(&user_data, true));

    has_both_layers(&joined(&rig), "19");
    assert_eq!(rig.notes(), ["pre before kubelet", "post after kubelet"]);
    assert_eq!(rig.status()["warnings"], Value::Null);
    assert_eq!(rig.status()["launch"][3]["name"], "loader");
    assert_eq!(rig.sh("journalctl _PID=1 -o cat | grep -c ^Reloading").stdout, "1\n");
    assert_eq!(rig.sh("journalctl -u kubelet -o cat | grep -c ^Started").stdout, "1\n");

    without_s3(&rig);
    let before = rig.aws.requests("s3").len();
    rig.reboot();

    has_both_layers(&joined(&rig), "19");
    assert_eq!(rig.read("/var/log/nodeadm"), "config\n");
    assert_eq!(rig.aws.requests("s3").len(), before);
}

#[test]
fn before_karpenters_node_config_a_changed_binary_never_runs_and_the_node_waits_for_the_right_one() {
    let (rig, _webhook) = eks_image(Rig::without_agent(), "rig");
    bake_nodeadm(&rig);
    rig.bake("systemctl enable kubelet");
    let user_data = pack(&rig, &format!("{LAYER}{HOOKS}"), &["--partial"]);
    let binary = std::fs::read(BINARY).unwrap();
    let object = format!("s3://nodes/node/sha256/{}", sha256(&binary));
    rig.aws.put_object(&object, "#!/bin/sh\nnote changed\n");

    rig.boot(beside_node_config(&user_data, false));

    assert!(rig.console().contains(&format!("cannot install {object}: its SHA-256 is wrong")), "{}", rig.console());
    rig.sh("test -e /var/log/notes || test -e /usr/bin/nodeboot || test -e /usr/bin/.nodeboot").exits(1);
    assert_eq!(rig.unit("kubelet", "ExecMainPID"), "0");
    assert_eq!(rig.read("/var/log/nodeadm"), "config\n");
    rig.wait_for("test $(systemctl show -P SubState nodeboot-loader) = auto-restart");

    rig.aws.put_object(&object, binary);
    // systemd would restart the loader by itself, but only after a minute.
    rig.sh("systemctl restart nodeboot-loader").succeeds();
    rig.wait_for("nodeboot status --json | grep -q '^  \"state\": \"succeeded\"'");

    let node = rig.ready_node();
    assert_eq!(node["metadata"]["name"], NAME);
    has_both_layers(&node, "17");
    assert_eq!(rig.notes(), ["pre before kubelet", "post after kubelet"]);
    assert_eq!(rig.read("/var/log/nodeadm"), "config\n");
}

#[test]
fn an_image_that_ignition_provisions_boots_from_opt_with_usr_read_only() {
    let (rig, _webhook) = eks_image(Rig::without_agent(), "rig");
    let hooks = HOOKS.replace("files: [{path: /etc/from-stub, content: pre}]", "decrypt: [/etc/from-*.enc]");
    let fields = format!("{hooks}{}", node_config(""));
    let mut config: Value = serde_json::from_str(&pack(&rig, &fields, &["--for", "ignition"])).unwrap();
    let appended = json!({"path": "/etc/appended", "append": [{"source": "data:,once"}]});
    let source = format!("data:;base64,{}", base64(rig.aws.encrypt("pre")));
    let encrypted = json!({"path": "/etc/from-stub.enc", "contents": {"source": source}});
    config["storage"]["files"].as_array_mut().unwrap().extend([appended, encrypted]);
    let ignition = reference::Ignition::new();
    ignition.apply(&config).unwrap();
    for (path, entry) in ignition.root.entries().into_iter().filter(|(path, _)| !path.contains("selinux")) {
        match entry {
            Entry::Directory { .. } => {
                rig.bake(&format!("mkdir -p {path}"));
            }
            Entry::File { content, .. } => rig.bake_file(&path, content),
            Entry::Link(target) => {
                rig.bake(&format!("ln -s {} {path}", target.display()));
            }
        }
    }
    rig.bake(
        "dpkg --purge cloud-init; systemctl enable kubelet
        echo 'mount --rbind /usr /usr; mount -o remount,bind,ro /usr' >>/usr/lib/rig/prepare",
    );
    rig.aws.set_user_data(config.to_string());
    let boot = || {
        rig.power_on();
        rig.wait_for("test -e /run/nodeboot/session.json && test $(systemctl show -P MainPID nodeboot) = 0");
        rig.sh("/opt/bin/nodeboot status; systemctl is-system-running --wait")
            .succeeds()
            .prints("Ignition had applied");
        assert_eq!(rig.ready_node()["metadata"]["name"], NAME);
    };

    boot();

    rig.sh("touch /usr/bin/anything").says("Read-only file system");
    assert!(rig.read("/var/lib/kubelet/kubeconfig").contains("/opt/bin/nodeboot"));

    without_s3(&rig);
    rig.power_off();
    rig.kubectl(&["delete", "nodes", "--all"]).succeeds();
    boot();

    assert_eq!(rig.notes(), ["pre before kubelet", "post after kubelet"]);
    assert_eq!(rig.read("/etc/appended"), "once");
}
