//! What the files depend on besides the spec. The `node` module gathers it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

pub use crate::config::spec::Version;
use crate::config::spec::{Authority, Cidr, Endpoint, EniLimits};

/// The cluster and the instance, with whatever the spec left out looked up.
#[derive(Clone, Debug)]
pub struct ClusterDetails {
    pub endpoint: Endpoint,
    pub authority: Authority,
    pub dns: Vec<IpAddr>,
    /// As far as they are known.
    pub service_ranges: Vec<Cidr>,
    /// Whether the range, and with it `dns`, is only the one that EKS picks by default.
    pub is_guessed: bool,
    /// One for each family of services that the instance has an address in. None leaves it to kubelet.
    pub node_ips: Vec<IpAddr>,
    /// An address in the user's `--node-ip` that this machine does not have.
    pub foreign_node_ip: Option<IpAddr>,
    /// `None` leaves it to the user's flag, or to the host name.
    pub node_name: Option<String>,
    pub provider_id: Option<String>,
    pub eks: Option<EksDetails>,
}

#[derive(Clone, Debug)]
pub struct EksDetails {
    /// What a token names: the cluster's name, or on an Outpost its ID.
    pub cluster: String,
    pub region: String,
    /// The partition's DNS suffix.
    pub domain: String,
    pub eni_limits: Option<EniLimits>,
    /// Why EC2 did not tell the limits of a type that the agent does not know.
    pub failed_lookup: Option<String>,
    /// On an Outpost, the API server's addresses.
    pub outpost: Option<Vec<IpAddr>>,
}

/// What is on the disk, or will be once the spec's own files are.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// Whether this is the running machine. A folder may be only part of an image, so what it lacks proves nothing.
    pub is_live: bool,
    pub kubelet_version: Option<Version>,
    pub containerd_version: Option<Version>,
    pub vcpus: u32,
    pub memory_mib: u64,
    pub capacity: Capacity,
    pub has_nvidia_device: bool,
    /// An earlier configuration left them to kubelet, so their values now say nothing of the next boot's.
    pub kubelet_sets_sysctls: bool,
    /// The image has drop-ins of its own for kubelet's configuration.
    pub has_kubelet_dropins: bool,
    pub agent_path: String,
    pub kubelet_path: Option<String>,
    pub credential_provider_path: String,
    /// Those of `path::PROBED`, and the credential provider, that exist.
    pub present: BTreeSet<String>,
    /// The contents of those of `path::READ` and of kubelet's sysctls that exist, and of the file that `--containerd-config-file` names.
    pub texts: BTreeMap<String, String>,
    /// kubelet.service and then its drop-ins, in the order in which systemd reads them.
    pub kubelet_unit: Vec<UnitFile>,
    pub containerd_unit: Vec<UnitFile>,
}

/// The most that kubelet can find on this machine, where that is certain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Capacity {
    pub cpus: Option<u32>,
    pub memory_mib: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct UnitFile {
    pub path: String,
    /// `None` for one that is still to be fetched.
    pub text: Option<String>,
    /// Whether it comes from the spec.
    pub is_delivered: bool,
}

impl UnitFile {
    /// Its last `ExecStart=`.
    pub fn command(&self) -> Option<String> {
        self.values("ExecStart").pop()
    }

    /// Of each line that sets `key`, with its continued lines joined.
    pub fn values(&self, key: &str) -> Vec<String> {
        let lines = self.text.iter().flat_map(|text| text.lines()).map(str::trim);
        let uncommented = Vec::from_iter(lines.filter(|line| !line.starts_with(['#', ';'])));
        let text = uncommented.join("\n").replace("\\\n", " ");
        let settings = text.lines().filter_map(|line| line.split_once('='));
        settings.filter(|(name, _)| name.trim_end() == key).map(|(_, value)| value.trim().into()).collect()
    }
}

impl Image {
    pub fn has(&self, path: &str) -> bool {
        self.present.contains(path)
    }

    /// For what EKS's own image has, and another may not.
    pub fn is_known_to_lack(&self, path: &str) -> bool {
        self.is_live && !self.has(path)
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.texts.get(path).map(String::as_str)
    }
}

/// The places on an image that the files depend on.
pub mod path {
    /// kubelet's flags, as the value of `FLAGS_VARIABLE`.
    pub const FLAGS: &str = "/etc/eks/kubelet/environment";
    pub const CREDENTIAL_PROVIDER: &str = "/etc/eks/image-credential-provider/ecr-credential-provider";
    pub const PAUSE_ARCHIVE: &str = "/etc/eks/pause.tar";
    pub const RUNC: &str = "/usr/sbin/runc";
    pub const NVIDIA_RUNTIME: &str = "/usr/bin/nvidia-container-runtime";
    pub const GPU_SCRIPT: &str = "/etc/eks/bootstrap-gpu.sh";
    pub const UPSTREAM_RESOLVERS: &str = "/run/systemd/resolve/resolv.conf";
    pub const KUBELET_SNAP: &str = "/snap/kubelet-eks";
    pub const NODEADM: &str = "/usr/bin/nodeadm";
    pub const NODEADM_BOOT_HOOK: [&str; 2] =
        ["/etc/systemd/system/nodeadm-boot-hook.service", "/usr/lib/systemd/system/nodeadm-boot-hook.service"];
    pub const PROBED: [&str; 9] = [
        PAUSE_ARCHIVE,
        RUNC,
        NVIDIA_RUNTIME,
        GPU_SCRIPT,
        UPSTREAM_RESOLVERS,
        KUBELET_SNAP,
        NODEADM,
        NODEADM_BOOT_HOOK[0],
        NODEADM_BOOT_HOOK[1],
    ];

    pub const HOSTS: &str = "/etc/hosts";
    pub const RESOLVERS: &str = "/etc/resolv.conf";
    pub const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
    pub const IMAGE_CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml.image";
    pub const FLATCAR_CONTAINERD_CONFIG: &str = "/usr/share/containerd/config.toml";
    pub const AL2_CONTAINERD_CONFIG: &str = "/etc/eks/containerd/containerd-config.toml";
    pub const AL2_SANDBOX_UNIT: &str = "/etc/eks/containerd/sandbox-image.service";
    pub const AL2_KUBELET_UNIT: &str = "/etc/eks/containerd/kubelet-containerd.service";
    pub const AL2_KUBELET_CONFIG: &str = "/etc/kubernetes/kubelet/kubelet-config.json";
    pub const PROVIDER_CONFIG: &str = "/etc/eks/image-credential-provider/config.json";
    pub const KUBELET_DROPINS: &str = "/etc/kubernetes/kubelet/config.json.d";
    pub const OWN_KUBELET_DROPIN: &str = "40-nodeadm.conf";
    pub const KUBELET_CONFIG: &str = "/etc/kubernetes/kubelet/config.json";
    pub const READ: [&str; 10] = [
        FLATCAR_CONTAINERD_CONFIG,
        HOSTS,
        RESOLVERS,
        CONTAINERD_CONFIG,
        IMAGE_CONTAINERD_CONFIG,
        AL2_CONTAINERD_CONFIG,
        AL2_SANDBOX_UNIT,
        AL2_KUBELET_UNIT,
        AL2_KUBELET_CONFIG,
        PROVIDER_CONFIG,
    ];
}
