//! What a boot must remember in order to bring the node into its cluster.

use serde::{Deserialize, Serialize};

use super::{Node, al2, containerd, kubeconfig, path};
use crate::problem::Problems;
use crate::spec::{Auth, Mount, NodePath, Storage};

/// Stored in the node's state, so that a reboot needs no API.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    pub endpoint: String,
    pub ca_file: NodePath,
    /// `None` when kubelet takes the host name.
    pub node_name: Option<String>,
    pub identity: Identity,
    #[serde(default)]
    pub preparation: Preparation,
}

/// How the agent asks the API server about the Node.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Identity {
    Certificate { cert_file: NodePath, key_file: NodePath },
    Eks { cluster: String, region: String },
}

/// What an EKS node needs on each boot besides its files.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preparation {
    pub restarts_resolver: bool,
    pub mounts_bpf: bool,
    /// Commands, each as its words.
    pub before_containerd: Vec<Vec<String>>,
    pub after_containerd: Vec<Vec<String>>,
}

impl Membership {
    pub(super) fn of(node: &Node, problems: &mut Problems) -> Self {
        let identity = match (&node.found.eks, &node.cluster.auth) {
            (Some(eks), _) => Identity::Eks { cluster: eks.cluster.clone(), region: eks.region.clone() },
            (_, Auth::ClientCertificate { cert_file, key_file }) => {
                Identity::Certificate { cert_file: cert_file.clone(), key_file: key_file.clone() }
            }
            _ => {
                let folder = node.kubelet.flag("cert-dir").unwrap_or("/var/lib/kubelet/pki").trim_end_matches('/');
                let issued = NodePath::trusted(format!("{folder}/kubelet-client-current.pem"));
                Identity::Certificate { cert_file: issued.clone(), key_file: issued }
            }
        };
        let name = node.kubelet.flag("hostname-override").or(node.found.node_name.as_deref());
        Self {
            endpoint: node.found.endpoint.to_string(),
            ca_file: kubeconfig::ca_file(node),
            node_name: name.map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()),
            identity,
            preparation: Preparation::of(node, problems),
        }
    }
}

impl Preparation {
    fn of(node: &Node, problems: &mut Problems) -> Self {
        let command = |line: &str| line.split(' ').map(String::from).collect::<Vec<_>>();
        let mut after_containerd = Vec::new();
        if node.spec.image.has_al2_layout() {
            if al2::sandbox_unit(node).is_some() {
                after_containerd.push(command(&format!("systemctl restart {}", al2::SANDBOX_UNIT)));
            }
            if node.image.has(path::GPU_SCRIPT) {
                after_containerd.push(command(path::GPU_SCRIPT));
            }
        }
        if containerd::uses_soci(node) && node.image.has(path::PAUSE_ARCHIVE) {
            let import =
                "ctr --namespace k8s.io images import --snapshotter soci --local --discard-unpacked-layers=false";
            after_containerd.push(command(&format!("{import} {}", path::PAUSE_ARCHIVE)));
        }
        Self {
            restarts_resolver: node.spec.resolver.is_given(),
            mounts_bpf: node.spec.image.mounts_bpf.get() == Some(&true),
            before_containerd: Vec::from_iter(set_up_disks(node, problems)),
            after_containerd,
        }
    }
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
