//! What an EKS node needs on each boot besides its files.

use super::{NodeInputs, al2, containerd, path};
use crate::desired::task::{Stage, Task, Work};

pub fn tasks(node: &NodeInputs) -> Vec<Task> {
    let after_containerd = |line: &str| Task::run(Stage::AfterContainerd, line);
    let mut tasks = Vec::new();
    if node.is_eks() {
        tasks.push(Task::new(Stage::BeforeContainerd, Work::Mark(Task::NODEADM_MARKER.into())));
    }
    if node.spec.image.mounts_bpf.get() == Some(&true) {
        tasks.push(Task::mount_bpf());
    }
    if al2::sandbox_unit(node).is_some() {
        tasks.push(after_containerd(&format!("systemctl restart {}", al2::SANDBOX_UNIT)));
    }
    if node.spec.image.has_al2_layout() && node.image.has(path::GPU_SCRIPT) {
        tasks.push(after_containerd(path::GPU_SCRIPT));
    }
    if containerd::uses_soci(node) && node.image.has(path::PAUSE_ARCHIVE) {
        let import = "ctr --namespace k8s.io images import --snapshotter soci --local --discard-unpacked-layers=false";
        tasks.push(after_containerd(&format!("{import} {}", path::PAUSE_ARCHIVE)));
    } else if containerd::has_other_root(node) && !node.image.is_known_to_lack(path::PAUSE_ARCHIVE) {
        tasks.push(after_containerd(&format!("ctr --namespace k8s.io images import {}", path::PAUSE_ARCHIVE)));
    }
    tasks
}
