//! bootstrap.sh's command line and variables → the document that records the call.

use std::collections::BTreeMap;

use serde_json::json;

/// Each option, and the variable that it falls back to. The last has no option in the original.
pub const OPTIONS: [(&str, &str); 20] = [
    ("--apiserver-endpoint", "APISERVER_ENDPOINT"),
    ("--b64-cluster-ca", "B64_CLUSTER_CA"),
    ("--aws-api-retry-attempts", "API_RETRY_ATTEMPTS"),
    ("--kubelet-extra-args", "KUBELET_EXTRA_ARGS"),
    ("--use-max-pods", "USE_MAX_PODS"),
    ("--dns-cluster-ip", "DNS_CLUSTER_IP"),
    ("--ip-family", "IP_FAMILY"),
    ("--service-ipv4-cidr", "SERVICE_IPV4_CIDR"),
    ("--service-ipv6-cidr", "SERVICE_IPV6_CIDR"),
    ("--container-runtime", "CONTAINER_RUNTIME"),
    ("--containerd-config-file", "CONTAINERD_CONFIG_FILE"),
    ("--pause-container-account", "PAUSE_CONTAINER_ACCOUNT"),
    ("--pause-container-version", "PAUSE_CONTAINER_VERSION"),
    ("--enable-local-outpost", "ENABLE_LOCAL_OUTPOST"),
    ("--cluster-id", "CLUSTER_ID"),
    ("--local-disks", "LOCAL_DISKS"),
    ("--mount-bpf-fs", "MOUNT_BPF_FS"),
    ("--enable-docker-bridge", "ENABLE_DOCKER_BRIDGE"),
    ("--docker-config-json", "DOCKER_CONFIG_JSON"),
    ("--pause-container-image", "PAUSE_CONTAINER_IMAGE"),
];

pub struct Arguments {
    /// The words that are neither options nor their values. The first is the cluster's name.
    pub others: Vec<String>,
    /// Without the empty ones, which mean the default.
    pub options: BTreeMap<&'static str, String>,
}

impl Arguments {
    /// An option takes the next word whatever it looks like, and replaces an earlier one.
    pub fn parse(words: impl IntoIterator<Item = String>, variable: impl Fn(&str) -> Option<String>) -> Self {
        let mut options: BTreeMap<_, _> =
            OPTIONS.iter().filter_map(|(option, name)| Some((*option, variable(name)?))).collect();
        let mut words = words.into_iter();
        let mut others = Vec::new();
        while let Some(word) = words.next() {
            let (name, attached) = match word.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None => (word.as_str(), None),
            };
            match OPTIONS.iter().find(|(option, _)| *option == name) {
                Some((option, _)) => {
                    let value = attached.or_else(|| words.next()).unwrap_or_default();
                    options.insert(option, value);
                }
                None => others.push(word),
            }
        }
        // A script saved with CRLF leaves a carriage return on each line's last word.
        options.values_mut().chain(&mut others).for_each(|value| *value = value.trim().into());
        options.retain(|_, value| !value.is_empty());
        others.retain(|word| !word.is_empty());
        Self { others, options }
    }

    pub fn to_document(&self) -> String {
        let call =
            json!({"apiVersion": "nodeboot/v1", "kind": super::KIND, "words": self.others, "options": self.options});
        format!("{call:#}\n")
    }
}
