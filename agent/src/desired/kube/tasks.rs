//! What an EKS node needs on each boot besides its files.

use super::{Node, al2, containerd, path};
use crate::desired::task::{Stage, Task, Work};

pub fn tasks(node: &Node) -> Vec<Task> {
    let (before, after) =
        (|work| Task::new(Stage::BeforeContainerd, work), |line: &str| Task::run(Stage::AfterContainerd, line));
    let mut tasks = Vec::from_iter(node.is_eks().then(|| before(Work::Mark(Task::NODEADM_MARKER.into()))));
    tasks.extend((node.spec.image.mounts_bpf.get() == Some(&true)).then(Task::mount_bpf));
    tasks.extend(al2::sandbox_unit(node).map(|_| after(&format!("systemctl restart {}", al2::SANDBOX_UNIT))));
    if node.spec.image.has_al2_layout() && node.image.has(path::GPU_SCRIPT) {
        tasks.push(after(path::GPU_SCRIPT));
    }
    if containerd::uses_soci(node) && node.image.has(path::PAUSE_ARCHIVE) {
        let import = "ctr --namespace k8s.io images import --snapshotter soci --local --discard-unpacked-layers=false";
        tasks.push(after(&format!("{import} {}", path::PAUSE_ARCHIVE)));
    } else if containerd::has_other_root(node) && !node.image.is_known_to_lack(path::PAUSE_ARCHIVE) {
        tasks.push(after(&format!("ctr --namespace k8s.io images import {}", path::PAUSE_ARCHIVE)));
    }
    tasks
}
