//! examples/production, from `pack` to a Ready node under SELinux, through a power cut and a stop and start.

use nodeboot_testkit::eks::token_webhook;
use nodeboot_testkit::http::Server;
use nodeboot_testkit::{Agent, repository};

use crate::cluster::{self, pki};
use crate::{HEADER, NODE, Vm};

const SELINUX: [&str; 2] = ["security=selinux", "enforcing=1"];
/// EKS's image sets these for kubelet.
const KERNEL_DEFAULTS: &str = "vm.overcommit_memory=1\nkernel.panic=10\nkernel.panic_on_oops=1\n";
const API: &str = "https://127.0.0.1:6443";
const ARRAY: &str = "findmnt -nvo SOURCE /var/lib/kubelet";

/// The agent has succeeded in this boot, and what the example asks for is in force.
#[track_caller]
fn assert_is_up(vm: &Vm) {
    vm.settle();
    let node = cluster::run(&["kubectl", "get", "node", NODE, "-o", "json"], b"").succeeds().json();
    assert_eq!(node["metadata"]["labels"]["acme.example/cluster"], "prod");
    let checks = [
        (
            "nodeboot status >/dev/null; cat /proc/sys/kernel/random/boot_id",
            node["status"]["nodeInfo"]["bootID"].as_str().unwrap(),
        ),
        ("getenforce; systemctl is-system-running", "Enforcing\nrunning"),
        ("cat /proc/sys/{vm/max_map_count,net/ipv4/vs/conntrack}", "262144\n1"),
        ("findmnt -rno FSROOT,FSTYPE /var/lib/containerd; findmnt -rno FSTYPE /srv/data", "/containerd xfs\next4"),
        (&format!("curl -sS {API}/readyz; echo"), "ok"),
        ("/opt/edr/sensor; cat /run/exporter", "amd64\namd64 --web.listen-address=10.0.1.23:9100"),
        ("grep -c the-mirrors-password /etc/containerd/config.toml", "1"),
    ];
    let script = checks.map(|(command, _)| command).join("\n");
    let expected = checks.map(|(_, output)| output).join("\n");
    assert_eq!(vm.ask(&script), expected);
}

#[test]
fn the_example_joins_after_a_power_cut_and_again_on_a_blanked_instance_store() {
    let vm = Vm::with_files(|image| {
        image.write_executable("/etc/eks/image-credential-provider/ecr-credential-provider", "#!/bin/false\n");
        image.write("/etc/sysctl.d/99-kubelet.conf", KERNEL_DEFAULTS);
    });
    vm.aws.set_private_dns_name(NODE);
    vm.aws.stock_for_production(API, &pki("ca.crt"));
    let _webhook = Server::start("127.0.0.1:9443", token_webhook("prod", vm.aws.instance(), NODE));
    let here = Agent::new(env!("CARGO_BIN_EXE_nodeboot"), &vm.aws).with_credentials();
    here.work.write("node.yaml", std::fs::read(repository("examples/production/node.yaml")).unwrap());
    here.work.write("corp-ca.pem", pki("ca.crt"));
    vm.aws.set_user_data(here.run(&["pack", "node.yaml", "--to", "s3://acme-nodes/prod"]).succeeds().stdout);
    let downloads = || vm.aws.requests("s3").iter().filter(|request| request.method == "GET").count();

    // `systemctl start` returns after the write step. The test syncs only its own files: the agent must sync the rest.
    vm.power_on(&SELINUX);
    let array = vm.ask(&format!(
        "systemctl start nodeboot
        echo kept | tee /srv/data/file >/mnt/scratch/file
        echo ARRAY /dev/md5 name=any:scratch >/etc/mdadm/mdadm.conf
        sync /etc/mdadm/mdadm.conf /srv/data/file /mnt/scratch/file; {ARRAY}"
    ));
    vm.cut_power();
    let downloaded = downloads();
    vm.power_on(&SELINUX);

    assert_is_up(&vm);
    assert_eq!(array, "/dev/md127");
    assert_eq!(vm.ask(&format!("{ARRAY}; cat /mnt/scratch/file")), "/dev/md5\nkept");
    assert_eq!(downloads(), downloaded);
    let changing = "pid=$(systemctl show -P MainPID kubelet); findmnt -rno ID /var/lib/kubelet >/root/mount
        nodeboot apply $config; systemctl show -P MainPID kubelet | grep -qx $pid
        findmnt -rno ID /var/lib/kubelet | cmp - /root/mount; cat /proc/sys/vm/swappiness";
    let layer = "kernel: {sysctls: {vm.swappiness: 7}}\ndisks: [{name: more, device: sdf, mount: /srv/more}]";
    vm.with_config(&format!("{HEADER}{layer}"), changing).succeeds().prints("mounted /dev/").prints("\n7\n");

    vm.cut_power();
    vm.command(&["blank-instance-store"]).succeeds();
    vm.power_on(&SELINUX);

    assert_is_up(&vm);
    let left = vm.ask("cat /srv/data/file; ls /mnt/scratch | xargs; findmnt -no FSTYPE /srv/more");
    assert_eq!(left, "kept\ncontainerd kubelet pods\nxfs");

    // This policy does not label programs in /var/local, as Fedora CoreOS's does not in /opt. `install` has to.
    let label =
        vm.ask("nodeboot install --prefix /var/local >/dev/null; stat -c %C /var/local/bin /var/local/bin/nodeboot");
    assert_eq!(Vec::from_iter(label.lines().map(|line| line.contains(":bin_t:"))), [false, true], "{label}");
}
