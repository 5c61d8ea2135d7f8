//! The deb on a running machine.

use crate::image::{KUBELET_IS_HEALTHY, with_its_own_kubelet};
use crate::rig::{HEADER, Rig};

#[test]
fn removal_frees_a_held_kubelet_and_installing_starts_nothing() {
    let rig = with_its_own_kubelet();
    let install = "dpkg --install /var/tmp/nodeboot.deb";
    rig.boot(format!("{HEADER}hooks: {{pre: [{{name: fail, run: exit 1}}]}}"));
    rig.sh("test -e /run/nodeboot/hold; test -x /etc/eks/bootstrap.sh").succeeds();

    rig.sh("dpkg --remove nodeboot; systemctl start kubelet").succeeds();

    rig.wait_for(KUBELET_IS_HEALTHY);
    assert_eq!(rig.sh("find /etc -lname '*nodeboot*'").succeeds().stdout, "");

    rig.sh("systemctl daemon-reload; systemctl reset-failed").succeeds();
    rig.sh("echo theirs >/etc/eks/bootstrap.sh").succeeds();
    rig.sh(install).succeeds().prints("kept /etc/eks/bootstrap.sh");

    assert_eq!(rig.unit("nodeboot", "UnitFileState"), "enabled");
    assert_eq!(rig.unit("nodeboot", "ActiveState"), "inactive");

    rig.sh(&format!("systemctl disable nodeboot; {install}")).succeeds();
    assert_eq!(rig.unit("nodeboot", "UnitFileState"), "disabled", "an upgrade keeps the choice");

    rig.sh("dpkg --purge nodeboot").succeeds();
    assert_eq!(rig.read("/etc/eks/bootstrap.sh"), "theirs\n");
}

#[test]
fn an_image_that_packer_makes_from_a_booted_node_starts_afresh() {
    let rig = Rig::new();
    rig.aws.put_object("s3://nodes/secret.enc", rig.aws.encrypt("hush"));
    rig.boot(format!(
        "{HEADER}{}files: [{{path: /etc/secret, source: 's3://nodes/secret.enc', encrypted: true}}]
hooks: {{pre: [{{name: once, run: note once}}]}}",
        rig.bake_cluster()
    ));
    rig.joined();

    rig.sh("ln -sf /bin/false /etc/eks/bootstrap.sh").succeeds();
    let machine_id = rig.read("/etc/machine-id");
    let provision = include_str!("../../packaging/packer/provision.sh");
    rig.sh(&format!("set -- /var/tmp/nodeboot.deb true\n{provision}")).succeeds();
    rig.sh("test -e /etc/secret").exits(1);
    assert!(!machine_id.is_empty() && rig.read("/etc/machine-id").is_empty());
    rig.sh("readlink /etc/eks/bootstrap.sh").prints("/usr/share/nodeboot/bootstrap.sh");
    rig.aws.edit_instance(|instance| instance.id = "i-0fedcba9876543210".into());
    rig.reboot();

    rig.joined();
    assert_eq!(rig.status()["instanceId"], "i-0fedcba9876543210");
    assert_eq!(rig.read("/etc/secret"), "hush");
    assert_eq!(rig.notes(), ["once before kubelet"; 2]);
}
