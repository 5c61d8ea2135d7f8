//! How kubelet pulls an image, so that the agent can pull as it does. Stored in the node's state.

use serde::{Deserialize, Serialize};

use super::{NodeInputs, containerd, eks};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PullSettings {
    /// Of CRI's image service.
    pub socket: String,
    /// kubelet's own, where it looks for Docker's config.json.
    pub folder: String,
    /// The file or folder that lists the credential providers, and the folder of their programs.
    pub providers: Option<(String, String)>,
}

impl Default for PullSettings {
    fn default() -> Self {
        Self { socket: containerd::SOCKET.into(), folder: "/var/lib/kubelet".into(), providers: None }
    }
}

impl PullSettings {
    pub(super) fn of(node: &NodeInputs) -> Self {
        let usual = Self::default();
        let generated = if node.is_eks() { eks::flags(node) } else { Vec::new() };
        let flag = |name: &str| {
            let generated_value = || generated.iter().find(|(flag, _)| *flag == name).map(|(_, value)| value.clone());
            node.kubelet.flag(name).map(String::from).or_else(generated_value).filter(|value| !value.is_empty())
        };
        let socket = |field: &str| {
            node.kubelet.filled_setting(field).map(|endpoint| endpoint.text().trim_start_matches("unix://").to_owned())
        };
        Self {
            socket: socket("imageServiceEndpoint")
                .or_else(|| containerd::uses_soci(node).then(|| containerd::SOCI_SOCKET.into()))
                .or_else(|| socket("containerRuntimeEndpoint"))
                .unwrap_or(usual.socket),
            folder: flag("root-dir").unwrap_or(usual.folder),
            providers: flag("image-credential-provider-config").zip(flag("image-credential-provider-bin-dir")),
        }
    }

    /// kubelet reads only the first that exists.
    pub fn docker_configs(&self) -> impl Iterator<Item = String> {
        let new = [&self.folder, "", "/.docker", "/root/.docker"].map(|folder| format!("{folder}/config.json"));
        new.into_iter().chain([&self.folder, "", "/root"].map(|folder| format!("{folder}/.dockercfg")))
    }
}
