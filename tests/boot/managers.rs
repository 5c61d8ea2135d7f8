//! kubelet's CPU, memory and topology managers, which start only once its settings have passed its own check.

use crate::rig::{HEADER, Rig};

#[test]
fn the_managers_start_on_what_the_agent_accepts_and_a_change_that_would_stop_them_is_refused() {
    let rig = Rig::new();
    let settings = "kubelet:
  config:
    cpuManagerPolicy: static
    reservedSystemCPUs: '0'
    topologyManagerPolicy: best-effort
    memoryManagerPolicy: Static
    kubeReserved: {memory: 200Mi}
    reservedMemory: [{numaNode: 0, limits: {memory: 300Mi}}]
    allowedUnsafeSysctls: [net.core.somaxconn]
kernel: {sysctls: {vm.overcommit_memory: 1}}";

    rig.boot(format!("{HEADER}{}{settings}", rig.bake_cluster()));

    rig.joined();
    let states = rig.sh("cat /var/lib/kubelet/*_manager_state").succeeds();
    states.prints(r#""policyName":"static""#).prints(r#""policyName":"Static""#);
    let kubelet = rig.unit("kubelet", "MainPID");
    for (layer, cause) in [
        ("kubelet: {config: {kubeReserved: {memory: 1Gi}}}", "reserve 1124Mi"),
        ("kubelet: {config: {cpuManagerPolicyOptions: {align-by-socket: \"true\"}}}", "CPUManagerPolicyAlphaOptions"),
        ("kubelet: {config: {allowedUnsafeSysctls: [vm.swappiness]}}", "`vm.swappiness`"),
        ("kernel: {sysctls: {vm.overcommit_memory: 2}}", "vm.overcommit_memory to be 1"),
    ] {
        rig.sh(&format!("echo '{HEADER}{layer}' | sed 1d >/run/layer; nodeboot apply --config /run/layer"))
            .exits(2)
            .says(cause);
    }
    assert_eq!(rig.unit("kubelet", "MainPID"), kubelet);
}
