//! What the node uses of an EKS image's own templates and programs.

use super::disk::{Disk, InstanceStore};
use super::field::{Field, Located, merge_by_field};
use super::value::NodePath;

#[derive(Clone, Debug, Default)]
pub struct ImageUse {
    /// Set where kubelet's and containerd's files start from Amazon Linux 2's templates, under its names.
    pub al2_layout: Field<()>,
    /// A file on the node that takes the place of containerd's defaults.
    pub containerd_template: Field<NodePath>,
    pub pause_account: Field<String>,
    pub pause_version: Field<String>,
    pub pause_image: Field<String>,
    pub mounts_bpf: Field<bool>,
    pub storage: Field<InstanceStore>,
    pub storage_path: Field<NodePath>,
    pub disabled_mounts: Field<Vec<MovableDirectory>>,
    /// Set where a script in the user data names kubelet's or containerd's files, and so may change them.
    pub is_edited_by_scripts: Field<()>,
}

/// A directory that can be left on the root volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MovableDirectory {
    Containerd,
    PodLogs,
    Soci,
}

impl ImageUse {
    pub const DISK: &str = "kubernetes";
    pub const NODEADM_DROPINS: &str = "/etc/eks/nodeadm.d";

    /// Whether a script or a path has to do with the files that the agent generates.
    pub fn bears_on_settings(text: &str) -> bool {
        let folders = ["/etc/kubernetes/kubelet", "/etc/eks/kubelet/", "/etc/eks/nodeadm.d", "/etc/containerd/config"];
        folders.iter().chain(&["kubelet.service"]).any(|name| text.contains(name))
    }

    pub fn has_al2_layout(&self) -> bool {
        self.al2_layout.get().is_some()
    }

    /// The instance store with the names and paths of the image's setup-local-disks, so that what it made is adopted.
    pub fn local_disk(&self) -> Option<Located<Disk>> {
        let Located { value: layout, place } = self.storage.located()?;
        let parent = self.storage_path.get().map_or("/mnt/k8s-disks", NodePath::as_str);
        let is_array = layout.level().is_some();
        let is_on = |mount| !self.disabled_mounts.get().is_some_and(|disabled| disabled.contains(&mount));
        let folders = [
            ("/var/lib/kubelet", true),
            ("/var/lib/containerd", is_on(MovableDirectory::Containerd)),
            ("/var/lib/soci-snapshotter-grpc", is_on(MovableDirectory::Soci)),
            ("/var/log/pods", is_on(MovableDirectory::PodLogs)),
        ];
        let bound = folders.into_iter().filter(|(_, is_bound)| is_array && *is_bound);
        let disk = Disk {
            name: Self::DISK.into(),
            instance_store: Some(*layout),
            mount: Some(NodePath::trusted(if is_array { format!("{parent}/0") } else { parent.into() })),
            options: vec!["defaults".into(), "noatime".into()],
            bind: bound.map(|(folder, _)| NodePath::trusted(folder)).collect(),
            ..Disk::default()
        };
        Some(Located::new(disk, place))
    }
}

merge_by_field!(ImageUse {
    al2_layout: replace,
    containerd_template: replace,
    pause_account: replace,
    pause_version: replace,
    pause_image: replace,
    mounts_bpf: replace,
    storage: replace,
    storage_path: replace,
    disabled_mounts: replace,
    is_edited_by_scripts: replace
});
