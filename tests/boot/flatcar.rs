//! Flatcar's layout: /usr is read-only and has no kubelet, and containerd reads a file of its own there.

use crate::rig::{HEADER, MIRROR, Registry, Rig, pki};

/// Gives the image that layout, and prints the kubelet wrapper that the document is to deliver.
const LAYOUT: &str = r#"
mkdir -p /usr/share/containerd /opt/rig
mv /etc/containerd/config.toml /usr/share/containerd
unit=/usr/lib/systemd/system/containerd.service
sed -i 's|^ExecStart=.*|Environment=CONTAINERD_CONFIG=/usr/share/containerd/config.toml\n& --config ${CONTAINERD_CONFIG}|' $unit
sed s,/usr/lib/rig,/opt/rig, /usr/bin/kubelet
rm /usr/bin/kubelet /usr/lib/systemd/system/kubelet.service
touch /opt/rig/kubelet
echo 'mount --bind /usr/lib/rig/kubelet /opt/rig/kubelet; mount --rbind /usr /usr; mount -o remount,bind,ro /usr' >>/usr/lib/rig/prepare
"#;

/// The document delivers kubelet to `path`, and `more` files. The pod's image comes only through its mirror.
fn reaches_a_pod(path: &str, more: &str) -> Rig {
    let rig = Rig::new();
    rig.bake_pods();
    let kubelet = rig.bake(LAYOUT).stdout;
    let registry = Registry::start();
    registry.push("team/app", 0);
    let _mirror = registry.mirror("team/app", "svc", "word");
    rig.create_pod("app", "registry.example/team/app:1");
    let cluster = rig.bake_cluster();
    let ca = pki("ca.crt");

    rig.boot(format!(
        "{HEADER}{cluster}files: [{{path: {path}, mode: 0755, content: {kubelet:?}}}, {more}]
containerd: {{registries: {{registry.example: {{mirrors: ['https://{MIRROR}'], ca: {ca:?}, username: svc, password: word}}}}}}"
    ));

    rig.joined();
    rig.wait_for_pod("app");
    rig.sh("touch /usr/bin/anything").says("Read-only file system");
    rig.sh("nodeboot status").succeeds();
    rig
}

#[test]
fn a_kubelet_in_opt_runs_a_pod_and_finds_its_tools_there() {
    let rig = reaches_a_pod("/opt/bin/kubelet", "");
    assert!(rig.unit("kubelet", "Environment").ends_with(":/opt/bin"));
}

#[test]
fn a_kubelet_from_a_system_extension_runs_a_pod() {
    let folder = "/var/lib/extensions/kubernetes/usr";
    let release = format!("{{path: {folder}/lib/extension-release.d/extension-release.kubernetes, content: ID=_any}}");
    let rig = reaches_a_pod(&format!("{folder}/bin/kubelet"), &release);
    rig.sh("systemctl show -P ExecStart kubelet").succeeds().never_shows(folder);
}
