//! What a boot must remember in order to bring the node into its cluster.

use serde::{Deserialize, Serialize};

use super::{Node, kubeconfig};
use crate::spec::{Auth, NodePath};

/// Stored in the node's state, so that a reboot needs no API.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    pub endpoint: String,
    pub ca_file: NodePath,
    /// `None` when kubelet takes the host name.
    pub node_name: Option<String>,
    pub identity: Identity,
}

/// How the agent asks the API server about the Node.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Identity {
    Certificate { cert_file: NodePath, key_file: NodePath },
    Eks { cluster: String, region: String },
}

impl Membership {
    pub(super) fn of(node: &Node) -> Self {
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
        }
    }
}
