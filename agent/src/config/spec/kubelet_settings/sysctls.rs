//! The kernel's settings that kubelet insists on, and those that it can allow to pods.

use super::judge::Judge;
use crate::base::problem::Severity;
use crate::config::spec::kernel::sysctl_path;

/// With `protectKernelDefaults`, kubelet exits unless each has this value. Without it, kubelet sets them.
pub const KUBELETS_SYSCTLS: [(&str, &str); 6] = [
    ("/proc/sys/vm/overcommit_memory", "1"),
    ("/proc/sys/vm/panic_on_oom", "0"),
    ("/proc/sys/kernel/panic", "10"),
    ("/proc/sys/kernel/panic_on_oops", "1"),
    ("/proc/sys/kernel/keys/root_maxkeys", "1000000"),
    ("/proc/sys/kernel/keys/root_maxbytes", "25000000"),
];
/// How the names start of the sysctls that a pod has to itself.
const NAMESPACED: [&str; 6] = ["kernel.shm", "kernel.msg", "kernel.sem", "fs.mqueue.", "net.", "user."];

pub fn check(judge: &mut Judge<'_>) {
    for (name, value) in judge.setup.kernel.sysctls.get().into_iter().flatten() {
        let path = format!("/proc/sys/{}", sysctl_path(name));
        let Some(value) = value.located() else { continue };
        let Some((_, wanted)) = KUBELETS_SYSCTLS.iter().find(|(known, _)| *known == path) else { continue };
        if value.trim() != *wanted {
            let message = format!(
                "kubelet needs {name} to be {wanted}: with protectKernelDefaults it exits over another value, and \
                 without it, it sets that one; remove this sysctl"
            );
            judge.note(name, Severity::Error, &value.place, message);
        }
    }
    let allowed = judge.get("allowedUnsafeSysctls");
    for pattern in allowed.texts() {
        let name = sysctl_path(pattern.strip_suffix('*').unwrap_or(pattern)).replace('/', ".");
        let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "._-".contains(c));
        if !is_plain || !NAMESPACED.iter().any(|start| name.starts_with(start)) {
            let advice = "a pod can have only kernel.shm*, kernel.msg*, kernel.sem, fs.mqueue.* and net.*, so set \
                          any other in kernel.sysctls";
            judge.refuse_part(&allowed, pattern, advice);
        }
    }
}
