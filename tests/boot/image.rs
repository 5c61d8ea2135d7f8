//! Images whose kubelet.service is kubeadm's, EKS's or missing, and user data that is not the agent's.

use crate::rig::{HEADER, Rig};

/// Each of these means something to systemd, in a unit or in an environment file.
const AWKWARD: &str = r#"a b  "c" 'd' $HOME ${HOME} $$ %H %% \n \\ ; # é \"#;

fn boot_with_an_awkward_flag(rig: &Rig) {
    // In the document itself, ${HOME} would be refused as an unfilled placeholder.
    rig.aws.edit_instance(|instance| instance.tags = [("Home".into(), "${HOME}".into())].into());
    let flags = serde_json::json!({"provider-id": AWKWARD.replace("${HOME}", "{{ instance.tags.Home }}")});
    rig.boot(format!("{HEADER}{}kubelet: {{flags: {flags}}}", rig.bake_cluster()));
    assert_eq!(rig.joined()["spec"]["providerID"], AWKWARD);
}

#[test]
fn flags_arrive_intact_under_ekss_unit() {
    boot_with_an_awkward_flag(&Rig::new());
}

#[test]
fn flags_arrive_intact_under_kubeadms_unit() {
    let rig = Rig::new();
    rig.bake_file(
        "/usr/lib/systemd/system/kubelet.service",
        "[Unit]\nWants=network-online.target\nAfter=network-online.target\n\
         [Service]\nExecStart=/usr/bin/kubelet\nRestart=always\nStartLimitInterval=0\nRestartSec=10\n\
         [Install]\nWantedBy=multi-user.target\n",
    );
    rig.bake_file(
        "/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
        r#"[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
"#,
    );
    rig.bake("systemctl enable kubelet");

    boot_with_an_awkward_flag(&rig);
}

#[test]
fn flags_arrive_intact_on_an_image_with_no_unit_and_kubelet_returns_after_a_reboot() {
    let rig = Rig::new();
    rig.bake("rm /usr/lib/systemd/system/kubelet.service");

    boot_with_an_awkward_flag(&rig);
    rig.reboot();

    assert_eq!(rig.joined()["spec"]["providerID"], AWKWARD);
}

/// An image that runs a kubelet of its own, with no cluster.
pub fn with_its_own_kubelet() -> Rig {
    let rig = Rig::new();
    rig.bake_file("/etc/eks/kubelet/environment", "NODEADM_KUBELET_ARGS=\n");
    rig.bake("systemctl enable kubelet");
    rig
}

pub const KUBELET_IS_HEALTHY: &str = "curl --silent --fail http://127.0.0.1:10248/healthz";

#[test]
fn with_no_user_data_or_only_cloud_inits_the_image_boots_as_if_the_agent_were_absent() {
    let rig = with_its_own_kubelet();
    let is_untouched = || {
        rig.wait_for(KUBELET_IS_HEALTHY);
        rig.sh("systemctl is-system-running").succeeds();
        assert_ne!(rig.unit("nodeboot", "ExecMainPID"), "0");
        rig.sh("test -e /etc/kubernetes/kubelet || test -e /run/nodeboot/hold").exits(1);
    };

    rig.power_on();
    rig.settle();

    is_untouched();

    rig.aws.edit_instance(|instance| instance.id = "i-0fedcba9876543210".into());
    rig.aws.set_user_data("#cloud-config\nruncmd: [touch /run/ran]\n");
    rig.reboot();

    is_untouched();
    rig.read("/run/ran");
}

#[test]
fn with_no_cluster_the_images_kubelet_starts_between_the_hooks() {
    let rig = with_its_own_kubelet();
    let post = format!("{KUBELET_IS_HEALTHY}; note post");

    rig.boot(format!(
        "{HEADER}hooks: {{pre: [{{name: a, run: sleep 2; note pre}}], post: [{{name: b, run: '{post}'}}]}}"
    ));

    assert_eq!(rig.status()["state"], "succeeded");
    assert_eq!(rig.notes(), ["pre before kubelet", "post after kubelet"]);
    assert_eq!(rig.read("/etc/eks/kubelet/environment"), "NODEADM_KUBELET_ARGS=\n");
}

/// The rig's kernel has no SELinux, so this shows only what restorecon is asked, and when.
#[test]
fn where_selinux_is_on_everything_written_is_relabelled_before_the_hooks() {
    let rig = Rig::new();
    rig.bake("echo 'touch /sys/fs/selinux/enforce' >>/usr/lib/rig/prepare");
    rig.bake_file("/usr/sbin/restorecon", "#!/bin/sh\nxargs -d '\\n' ls -d >>/run/relabelled\n");

    rig.boot(format!(
        r#"{HEADER}
files: [{{path: /opt/new/a file, content: text}}]
units: [{{name: a.service, enabled: true, content: "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target"}}]
hooks: {{pre: [{{name: copy, run: cp /run/relabelled /run/relabelled-in-time}}]}}"#
    ));

    assert_eq!(rig.status()["state"], "succeeded");
    let relabelled = rig.read("/run/relabelled-in-time");
    let units = ["/etc/systemd/system/a.service", "/etc/systemd/system/multi-user.target.wants/a.service"];
    for path in [["/opt/new", "/opt/new/a file"], units].concat() {
        assert!(relabelled.lines().any(|line| line == path), "no {path} in:\n{relabelled}");
    }
}
