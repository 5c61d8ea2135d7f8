//! The OCI spec that containerd starts every container's from.

use serde_json::{Value, json};

use super::{NodeInputs, json_file, merge_json};
use crate::config::spec::File;

pub const PATH: &str = "/etc/containerd/base-runtime-spec.json";

/// Where it is not, containerd uses its built-in spec.
pub fn is_used(node: &NodeInputs) -> bool {
    (node.is_eks() && !node.spec.image.has_al2_layout()) || node.spec.containerd.base_runtime_spec.get().is_some()
}

pub fn file(node: &NodeInputs) -> File {
    let mut spec = defaults();
    if let Some(user_spec) = node.spec.containerd.base_runtime_spec.get() {
        merge_json(&mut spec, user_spec.values.clone().into());
    }
    json_file(PATH, &spec)
}

fn defaults() -> Value {
    let words =
        |prefix: &str, list: &str| -> Value { list.split_whitespace().map(|word| format!("{prefix}{word}")).collect() };
    let mount = |destination: &str, kind: &str, options: &str| json!({"destination": destination, "type": kind, "source": kind, "options": words("", options)});
    let capabilities = words(
        "CAP_",
        "AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW \
         SETFCAP SETGID SETPCAP SETUID SYS_CHROOT",
    );
    json!({
        "ociVersion": "1.1.0",
        "root": {"path": "rootfs"},
        "process": {
            "cwd": "/",
            "user": {"uid": 0, "gid": 0},
            "noNewPrivileges": true,
            "capabilities": {"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
            "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 65536, "hard": 1048576}],
        },
        "mounts": [
            mount("/dev", "tmpfs", "nosuid strictatime mode=755 size=65536k"),
            mount("/dev/mqueue", "mqueue", "nosuid noexec nodev"),
            mount("/dev/pts", "devpts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"),
            mount("/proc", "proc", "nosuid noexec nodev"),
            mount("/sys", "sysfs", "nosuid noexec nodev ro"),
        ],
        "linux": {
            "namespaces": (["ipc", "mount", "network", "pid", "uts"].map(|kind| json!({"type": kind}))),
            "maskedPaths": words(
                "/",
                "proc/acpi proc/asound proc/kcore proc/keys proc/latency_stats proc/sched_debug proc/scsi \
                 proc/timer_list proc/timer_stats sys/firmware",
            ),
            "readonlyPaths": words("/proc/", "bus fs irq sys sysrq-trigger"),
            "resources": {"devices": [{"allow": false, "access": "rwm"}]},
        },
    })
}
