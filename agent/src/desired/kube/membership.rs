//! What a boot must remember in order to bring the node into its cluster.

use serde::{Deserialize, Serialize};

use super::{NodeInputs, kubeconfig};
use crate::config::spec::{Auth, Authority, NodePath, Sha256};

/// Stored in the node's state, so that a reboot needs no API.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Membership {
    pub endpoint: String,
    pub ca_file: NodePath,
    /// `None` when kubelet takes the host name.
    pub node_name: Option<String>,
    pub identity: Identity,
    /// How `ca_file` is had, if it is not written with the other files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub discovery: Option<Discovery>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Discovery {
    pub token_file: NodePath,
    /// The hashes of the public keys that the CA may have.
    pub pins: Vec<Sha256>,
}

/// How the agent asks the API server about the Node.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Identity {
    Certificate { cert_file: NodePath, key_file: NodePath },
    Eks { cluster: String, region: String },
}

impl Membership {
    pub(super) fn of(node: &NodeInputs) -> Self {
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
        let discovery = match (&node.found.authority, &node.cluster.auth) {
            (Authority::Pinned(pins), Auth::BootstrapToken { token_file }) => {
                Some(Discovery { token_file: token_file.clone(), pins: pins.iter().map(|pin| pin.0.clone()).collect() })
            }
            _ => None,
        };
        let name = node.kubelet.flag("hostname-override").or(node.found.node_name.as_deref());
        Self {
            endpoint: node.found.endpoint.to_string(),
            ca_file: kubeconfig::ca_file(node),
            node_name: name.map(|name| name.trim().to_lowercase()).filter(|name| !name.is_empty()),
            identity,
            discovery,
        }
    }
}
