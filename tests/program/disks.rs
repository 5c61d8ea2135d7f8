//! `disks` in a folder, where no device is touched. tests/machine has them on real ones.

use nodeboot_testkit::{Agent, Aws};
use serde_json::json;

use crate::{BINARY, HEADER, agent, boot};

const LIST: &str = "/etc/nodeboot/disks.json";
const UNITS: &str = "/etc/systemd/system";

fn node_config(instance: &str) -> String {
    let start = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig";
    format!("{start}\nspec: {{instance: {instance}}}\n---\n{HEADER}cluster: null\n")
}

fn ignition(version: &str, filesystem: serde_json::Value) -> String {
    json!({"ignition": {"version": version}, "storage": {"filesystems": [filesystem]}}).to_string()
}

#[test]
fn a_disk_is_planned_written_withdrawn_and_cleaned_with_no_device() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let disks = "disks: [{name: data, device: sdz, format: ext4, mount: /mnt/my-data, bind: [/var/lib/kubelet]}]";
    aws.set_user_data(format!("{HEADER}{disks}"));
    agent.run(&["plan"]).prints("* disk data (/dev/sdz, ext4 if blank, at /mnt/my-data, holds /var/lib/kubelet)");

    boot(&aws, &agent, disks).succeeds().says("disks: skipped");

    assert!(agent.root.read(&format!(r"{UNITS}/mnt-my\x2ddata.mount")).contains("Where=/mnt/my-data\nType=ext4\n"));
    for unit in ["kubelet", "containerd"] {
        let guard = agent.root.read(&format!("{UNITS}/{unit}.service.d/20-nodeboot-disks.conf"));
        assert!(guard.contains("RequiresMountsFor=/mnt/my-data /var/lib/kubelet\n"), "{guard}");
    }
    agent.run(&["plan", "--check"]).succeeds().prints("= disk data");

    aws.set_user_data(HEADER);
    agent.run(&["plan", "--check"]).exits(3).prints("var-lib-kubelet.mount").never_shows("restart");
    agent.run(&["apply"]).succeeds();
    assert!(agent.root.files().iter().all(|path| !path.starts_with("/etc")), "{:?}", agent.root.files());

    boot(&aws, &agent, disks).succeeds();
    agent.run(&["clean"]).succeeds();
    assert!(!agent.root.exists(LIST));
}

#[test]
fn each_format_gives_the_files_of_its_native_form() {
    let aws = Aws::start();
    let volume = "{name: xvdb, device: /dev/xvdb, mount: /var/lib/containerd}";
    let store = "name: kubernetes, options: [defaults, noatime]";
    for (foreign, native) in [
        (
            node_config("{storage: {volumes: [{device: /dev/xvdb, mountTarget: /var/lib/containerd, fsType: xfs}]}}"),
            volume.into(),
        ),
        (
            ignition("3.3.0", json!({"device": "/dev/xvdb", "format": "xfs", "path": "/var/lib/containerd"})),
            volume.into(),
        ),
        (
            ignition("2.3.0", json!({"mount": {"device": "/dev/sdf", "format": "ext4", "label": "DATA"}})),
            "{name: sdf, device: /dev/sdf, format: ext4, label: DATA}".into(),
        ),
        (
            node_config("{localStorage: {strategy: RAID0, disabledMounts: [SOCI]}}"),
            format!(
                "{{{store}, instanceStore: raid0, mount: /mnt/k8s-disks/0, \
                 bind: [/var/lib/kubelet, /var/lib/containerd, /var/log/pods]}}"
            ),
        ),
        (
            node_config("{localStorage: {strategy: RAID0}}")
                + &format!("disks: [{{name: kubernetes, skip: true}}, {volume}]"),
            volume.into(),
        ),
        (
            node_config("{localStorage: {strategy: Mount, mountPath: /data/}}"),
            format!("{{{store}, instanceStore: mount, mount: /data}}"),
        ),
    ] {
        let [theirs, ours] = [foreign, format!("{HEADER}disks: [{native}]")].map(|user_data| {
            let agent = agent(&aws);
            aws.set_user_data(user_data);
            agent.run(&["run"]).succeeds();
            assert!(agent.root.exists(LIST));
            agent.root.node_entries()
        });
        assert!(theirs == ours, "{native}");
    }
}

#[test]
fn what_could_cost_data_or_cannot_be_mounted_is_refused_by_name() {
    let native = |disks: &str| format!("{HEADER}disks: [{disks}]");
    // The start of an entry that is valid so far.
    let a = "name: a, device: xvdb";
    for (document, fault) in [
        (native("{name: a, device: /dev/xvda, mount: /a}"), "which is the root disk"),
        (native("{name: a, device: /dev/nvme1n1p2, mount: /a}"), "which is a partition"),
        (native("{name: a, device: /tmp/image, mount: /a}"), "which is no device"),
        (native("{name: a, mount: /a}"), "needs `device` or `instanceStore`"),
        (native(&format!("{{{a}, mount: /var}}")), "/var/lib/nodeboot must stay as it is"),
        (native(&format!("{{{a}, mount: '/a b'}}")), "cannot be mounted at `/a b`"),
        (native(&format!("{{{a}, mount: /a, options: [\"a\\nb\"]}}")), "in `options`"),
        (native(&format!("{{{a}, mount: /a, bind: [/b/pods, /c/pods]}}")), "under one name"),
        (native(&format!("{{{a}, mount: /a}}, {{name: b, device: /dev/xvdb, mount: /b}}")), "as `a` does"),
        (native(&format!("{{{a}, mount: /a}}, {{name: b, device: sdf, mount: /a/b}}")), "/a/b overlaps /a"),
        (node_config("{storage: {volumes: [{device: /dev/xvdb}]}}"), "needs both `device` and `mountTarget`"),
        (ignition("3.3.0", json!({"device": "/dev/disk/by-label/ROOT", "format": "xfs"})), "which is the root disk"),
        (ignition("3.3.0", json!({"device": "/dev/disk/by-partlabel/a", "format": "xfs"})), "which is a partition"),
        (ignition("3.3.0", json!({"device": "/dev/xvdb", "format": "swap"})), "`swap` is not supported"),
    ] {
        Agent::offline(BINARY).run_with_input(&["validate", "-"], document).exits(2).says(fault);
    }
    let wiped = ignition("3.3.0", json!({"device": "/dev/xvdb", "format": "xfs", "wipeFilesystem": true}));
    Agent::offline(BINARY).run_with_input(&["validate", "-"], wiped).succeeds().says("is never wiped");
}
