//! `kernel` in a folder. tests/machine has it on a kernel of its own.

use nodeboot_testkit::{Agent, Aws};

use crate::{BINARY, HEADER, agent, boot};

const MODULES: &str = "/etc/modules-load.d/nodeboot.conf";
const SYSCTLS: &str = "/etc/sysctl.d/zz-nodeboot.conf";

#[test]
fn layers_add_up_and_the_files_go_when_the_section_does() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let layers = format!(
        "kernel: {{modules: [ip_vs, br-netfilter], sysctls: {{vm.swappiness: 01, fs.file-max: 9}}}}\n---\n{HEADER}\
         kernel: {{modules: [br_netfilter, sctp], sysctls: {{fs.file-max: null, net.ipv4.tcp_rmem: 4096 8192 9000}}}}"
    );
    aws.set_user_data(format!("{HEADER}{layers}"));
    agent.run(&["plan"]).succeeds().prints("+sctp").prints("* task load kernel modules").prints("* task set sysctls");

    boot(&aws, &agent, &layers).succeeds();

    assert_eq!(agent.root.read(MODULES), "ip_vs\nbr_netfilter\nsctp\n");
    assert_eq!(agent.root.read(SYSCTLS), "vm.swappiness = 01\nnet.ipv4.tcp_rmem = 4096 8192 9000\n");
    agent.run(&["plan", "--check"]).succeeds().never_shows("task");

    aws.set_user_data(format!("{HEADER}kernel: {{modules: [sctp]}}"));
    agent.run(&["apply"]).succeeds();

    assert_eq!(agent.root.read(MODULES), "sctp\n");
    assert!(!agent.root.exists(SYSCTLS));
}

#[test]
fn a_name_or_value_that_would_not_stay_on_its_line_is_refused() {
    for (kernel, fault) in [
        ("modules: ['ip_vs conn_tab_bits=18']", "/etc/modprobe.d"),
        ("modules: [-r]", "`-r` is not a module's name"),
        ("sysctls: {swappiness: 1}", "`swappiness` is not a sysctl's name"),
        ("sysctls: {vm/../../x: 1}", "is not a sysctl's name"),
        (r#"sysctls: {vm.swappiness: "1\nkernel.panic = 1"}"#, "must be one line"),
        ("sysctls: {net.ipv4.ip_forward: true}", "write 1 or 0"),
    ] {
        let document = format!("{HEADER}kernel: {{{kernel}}}");
        Agent::offline(BINARY).run_with_input(&["validate", "-"], document).exits(2).says("input:3:").says(fault);
    }
}
