//! examples/production, from `pack` to a Ready node under SELinux, through a power cut and a stop and start.

use nodeboot_testkit::base64;
use nodeboot_testkit::eks::token_webhook;
use nodeboot_testkit::http::Server;
use serde_json::json;

use crate::cluster::{self, pki};
use crate::{HEADER, NODE, Vm};

const SELINUX: [&str; 2] = ["security=selinux", "enforcing=1"];
const ARRAY: &str = "findmnt -nvo SOURCE /var/lib/kubelet";

fn stub(vm: &Vm) -> String {
    let _ = vm;
    format!("{HEADER}cluster: {{name: prod}}
disks:
  - {{name: scratch, instanceStore: raid0, mount: /mnt/scratch, bind: [/var/lib/containerd, /var/lib/kubelet, /var/log/pods]}}
  - {{name: data, device: /dev/xvdb, format: ext4, mount: /srv/data, options: [noatime]}}
kernel: {{modules: [ip_vs], sysctls: {{vm.max_map_count: 262144}}}}
trust: [{{name: corp, content: {:?}}}]
kubelet: {{ready: ready}}
", pki("ca.crt"))
}

/// The agent has succeeded in this boot, and all that the example asks for is in force.
#[track_caller]
fn assert_is_up(vm: &Vm) {
    vm.settle();
    let seen = vm.ask(
        "nodeboot status >&2; echo ---
        getenforce; systemctl is-system-running; cat /proc/sys/vm/max_map_count; ls -d /sys/module/ip_vs
        findmnt -rno FSROOT,FSTYPE /var/lib/containerd; findmnt -rno FSTYPE /srv/data
        curl -sS -o /dev/null https://127.0.0.1:6443/readyz; cat /proc/sys/kernel/random/boot_id",
    );
    println!("{seen}");
    let node = cluster::run(&["kubectl", "get", "node", NODE, "-o", "json"], b"").json();
    let boot = node["status"]["nodeInfo"]["bootID"].as_str().unwrap();
    let expected = format!("---\nEnforcing\nrunning\n262144\n/sys/module/ip_vs\n/containerd xfs\next4\n{boot}");
    assert!(seen.ends_with(&expected), "{seen}");
}

#[test]
fn the_example_joins_after_a_power_cut_and_again_on_a_blanked_instance_store() {
    let vm = Vm::with_files(|image| {
        image.write_executable("/etc/eks/image-credential-provider/ecr-credential-provider", "#!/bin/false\n");
    });
    vm.aws.set_private_dns_name(NODE);
    vm.aws.set_cluster(json!({
        "name": "prod",
        "status": "ACTIVE",
        "endpoint": "https://127.0.0.1:6443",
        "certificateAuthority": {"data": base64(pki("ca.crt"))},
        "kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.96.0.0/24", "ipFamily": "ipv4"},
    }));
    let _webhook = Server::start("127.0.0.1:9443", token_webhook("prod", vm.aws.instance(), NODE));
    vm.aws.set_user_data(stub(&vm));

    // The unit is ready once the write step has ended. Only the test's own files are synced.
    vm.power_on(&SELINUX);
    let array = vm.ask(&format!(
        "systemctl start nodeboot
        echo kept | tee /srv/data/file >/mnt/scratch/file
        echo ARRAY /dev/md5 name=any:scratch >/etc/mdadm/mdadm.conf
        sync /etc/mdadm/mdadm.conf /srv/data/file /mnt/scratch/file; {ARRAY}"
    ));
    vm.cut_power();
    let fetched = vm.aws.requests("s3").len();
    vm.power_on(&SELINUX);

    assert_is_up(&vm);
    assert_eq!([array, vm.ask(&format!("{ARRAY}; cat /mnt/scratch/file"))], ["/dev/md127", "/dev/md5\nkept"]);
    assert_eq!(vm.aws.requests("s3").len(), fetched);

    vm.cut_power();
    vm.command(&["blank-instance-store"]).succeeds();
    vm.power_on(&SELINUX);

    assert_is_up(&vm);
    assert_eq!(vm.ask("cat /srv/data/file; ls /mnt/scratch | xargs"), "kept\ncontainerd kubelet pods");
}
