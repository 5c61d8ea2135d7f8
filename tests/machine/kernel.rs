//! Modules and sysctls, and the other files that a boot reads before the agent can write them.

use serde_json::json;

use crate::{HEADER, Vm};

pub fn a_wrong_name_or_value_fails_by_name(vm: &Vm) {
    for (kernel, cause) in [
        ("modules: [ip_vz]", "the kernel module ip_vz cannot be loaded"),
        ("sysctls: {vm.swapiness: 1}", "this kernel has no sysctl vm.swapiness"),
        ("sysctls: {vm.swappiness: many}", "the kernel refuses `many` for the sysctl vm.swappiness"),
    ] {
        vm.run(&format!("{HEADER}kernel: {{{kernel}}}")).exits(1).prints(cause);
    }
}

pub fn what_a_boot_reads_early_is_in_force_before_the_pre_hooks(vm: &Vm) {
    let files = [
        ("/etc/modules-load.d/node.conf", "br_netfilter"),
        (
            "/etc/sysctl.d/90-node.conf",
            "net.bridge.bridge-nf-call-arptables=0\nvm.swappiness=7\nvm.max_map_count=70000",
        ),
        ("/etc/sysusers.d/node.conf", "u scout 777"),
        ("/etc/tmpfiles.d/node.conf", "d /run/scout 0750 scout"),
        ("/etc/udev/rules.d/90-node.rules", r#"ACTION=="add", KERNEL=="nvme0n1", SYMLINK+="boot-disk""#),
    ];
    let files = files.map(|(path, text)| json!({"path": path, "content": format!("{text}\n")}));
    let seen = "(sysctl -n net.bridge.bridge-nf-call-arptables vm.swappiness vm.max_map_count net.ipv4.vs.conntrack; \
                stat -c %u /run/scout; readlink /dev/boot-disk) | xargs >/root/seen";
    let kernel = "{modules: [ip_vs], sysctls: {vm.max_map_count: 262144, net.ipv4.vs.conntrack: 1}}";
    let hooks = json!({"pre": [{"name": "look", "run": seen}]});

    vm.run(&format!("{HEADER}files: {}\nkernel: {kernel}\nhooks: {hooks}", json!(files))).succeeds();

    assert_eq!(vm.ask("cat /root/seen"), "0 7 262144 1 777 nvme0n1");
}
