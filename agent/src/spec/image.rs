//! What the node uses of an EKS image's own templates and programs.

use super::field::{Field, Merge};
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
    pub storage: Field<Storage>,
    pub storage_path: Field<NodePath>,
    pub disabled_mounts: Field<Vec<Mount>>,
}

/// How the instance store's disks are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Raid0,
    Raid10,
    Mount,
}

/// A directory that can be left on the root volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mount {
    Containerd,
    PodLogs,
    Soci,
}

impl ImageUse {
    pub fn has_al2_layout(&self) -> bool {
        self.al2_layout.get().is_some()
    }
}

impl Merge for ImageUse {
    fn merge(&mut self, later: Self) {
        self.al2_layout.replace(later.al2_layout);
        self.containerd_template.replace(later.containerd_template);
        self.pause_account.replace(later.pause_account);
        self.pause_version.replace(later.pause_version);
        self.pause_image.replace(later.pause_image);
        self.mounts_bpf.replace(later.mounts_bpf);
        self.storage.replace(later.storage);
        self.storage_path.replace(later.storage_path);
        self.disabled_mounts.replace(later.disabled_mounts);
    }
}
