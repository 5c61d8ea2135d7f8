//! What an EKS node needs on each boot besides its files.

use super::{Node, al2, containerd, path};
use crate::problem::Problems;
use crate::spec::{Mount, Storage};
use crate::task::{Stage, Task, Work};

pub fn tasks(node: &Node, problems: &mut Problems) -> Vec<Task> {
    let (before, after) =
        (|work| Task::new(Stage::BeforeContainerd, work), |line: &str| Task::run(Stage::AfterContainerd, line));
    let mut tasks = Vec::from_iter(node.is_eks().then(|| before(Work::Mark(Task::NODEADM_MARKER.into()))));
    tasks.extend((node.spec.image.mounts_bpf.get() == Some(&true)).then(Task::mount_bpf));
    tasks.extend(set_up_disks(node, problems).map(Work::Run).map(before));
    tasks.extend(al2::sandbox_unit(node).map(|_| after(&format!("systemctl restart {}", al2::SANDBOX_UNIT))));
    if node.spec.image.has_al2_layout() && node.image.has(path::GPU_SCRIPT) {
        tasks.push(after(path::GPU_SCRIPT));
    }
    if containerd::uses_soci(node) && node.image.has(path::PAUSE_ARCHIVE) {
        let import = "ctr --namespace k8s.io images import --snapshotter soci --local --discard-unpacked-layers=false";
        tasks.push(after(&format!("{import} {}", path::PAUSE_ARCHIVE)));
    }
    tasks
}

fn set_up_disks(node: &Node, problems: &mut Problems) -> Option<Vec<String>> {
    let eks = &node.spec.image;
    let storage = eks.storage.located()?;
    let tool = node.image.disk_tool_path.as_deref().ok_or_else(|| {
        let field = if !eks.has_al2_layout() { "instance.localStorage.strategy" } else { "--local-disks" };
        format!(
            "{field} needs the program setup-local-disks, which this image lacks; \
             use an EKS image, deliver the program in `files`, or leave the disks alone"
        )
    });
    let layout = match storage.value {
        Storage::Raid0 => "raid0",
        Storage::Raid10 => "raid10",
        Storage::Mount => "mount",
    };
    let mut words = vec![problems.check(&storage.place, tool)?, layout];
    words.extend(eks.storage_path.get().into_iter().flat_map(|folder| ["--dir", folder.as_str()]));
    words.extend(eks.disabled_mounts.get().into_iter().flatten().map(|mount| match mount {
        Mount::Containerd => "--no-bind-containerd",
        Mount::PodLogs => "--no-bind-pods-logs",
        Mount::Soci => "--no-bind-soci",
    }));
    Some(words.into_iter().map(String::from).collect())
}
