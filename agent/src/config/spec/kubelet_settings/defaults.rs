//! The defaults that bear on kubelet's rules: those that the agent writes, and kubelet's own.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::given::Setting;
use crate::config::spec::kubelet::Kubelet;

pub(super) static KUBELETS_DEFAULTS: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "cgroupsPerQOS": true,
        "cpuCFSQuotaPeriod": "100ms",
        "enableSystemLogHandler": true,
        "enforceNodeAllocatable": ["pods"],
        "evictionHard": {
            "memory.available": "100Mi",
            "nodefs.available": "10%",
            "nodefs.inodesFree": "5%",
            "imagefs.available": "15%",
        },
        "imageGCHighThresholdPercent": 85,
        "imageGCLowThresholdPercent": 80,
        "imageMinimumGCAge": "2m",
        "logging": {"format": "text"},
        "port": 10250,
        "healthzPort": 10248,
    })
});

/// The agent's defaults on EKS, less those that follow the instance's type. One that kubelet would refuse beside a
/// setting of the user's is left out. An unknown gate stops kubelet, so newer gates are set only if `minor` is known.
pub fn on_eks(kubelet: &Kubelet, minor: Option<u32>) -> Value {
    let mut gates = vec!["RotateKubeletServerCertificate"];
    for (gate, minors) in [("DynamicResourceAllocation", 33..38), ("MutableCSINodeAllocatableCount", 34..38)] {
        if minor.is_some_and(|minor| minors.contains(&minor)) {
            gates.push(gate);
        }
    }
    let mut defaults = vec![
        ("cgroupRoot", json!("/")),
        ("evictionHard", json!({"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"})),
        ("featureGates", gates.into_iter().map(|gate| (gate, true)).collect()),
        ("serverTLSBootstrap", json!(true)),
    ];
    if kubelet.filled_setting("reservedSystemCPUs").is_none() {
        defaults.extend([("kubeReservedCgroup", json!("/runtime")), ("systemReservedCgroup", json!("/system"))]);
    }
    if minor >= Some(34) && allows_shutdown_periods(kubelet) {
        defaults.extend([("shutdownGracePeriod", json!("2m30s")), ("shutdownGracePeriodCriticalPods", json!("30s"))]);
    }
    defaults.into_iter().collect()
}

/// Whether the agent may set its two shutdown periods. kubelet would refuse them beside a `shutdownGracePeriod` under
/// 30s, beside periods by priority, and with their gate off.
fn allows_shutdown_periods(kubelet: &Kubelet) -> bool {
    let is_short = kubelet.setting("shutdownGracePeriod").is_some_and(|period| period.seconds() < 30.0);
    let turns_off = |gates: Setting| gates.value.get("GracefulNodeShutdown") == Some(&Value::Bool(false));
    let is_off = kubelet.setting("featureGates").is_some_and(turns_off);
    !is_short && !is_off && kubelet.filled_setting("shutdownGracePeriodByPodPriority").is_none()
}

/// What EKS reserves for kubelet, given the most pods that the node takes.
pub fn reserved_mib(max_pods: u64) -> u64 {
    max_pods.saturating_mul(11).saturating_add(255)
}
