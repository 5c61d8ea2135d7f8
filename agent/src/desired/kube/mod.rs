//! The spec and what is known of the machine → kubelet's and containerd's files.

mod al2;
mod containerd;
mod eks;
mod fit;
mod flags;
pub mod kubeconfig;
mod kubelet;
mod logins;
mod machine;
mod membership;
mod pause;
mod pods;
mod proxy;
mod pulls;
mod runtime_spec;
mod service;
mod systemd;
mod tasks;

pub use kubelet::bare_kubelet_config;
pub use logins::*;
pub use machine::*;
pub use membership::*;
pub use proxy::proxy_dropins;
pub use pulls::PullSettings;
pub use systemd::{ENVIRONMENT_FILE, is_login, is_login_exemption, systemd_files};

use crate::base::problem::{Problem, Problems};
use crate::config::spec::{Auth, Authority, Certificate, Cluster, File, Kubelet, Located, Spec};
use crate::desired::task::Task;

pub const KUBELET_UNIT: &str = "kubelet.service";
pub const RUNTIME_UNIT: &str = "containerd.service";
const FLAGS_VARIABLE: &str = "NODEADM_KUBELET_ARGS";
/// Tells the files that the agent has made from those of the image.
const HEADER: &str = "# Written by nodeboot.\n";

#[derive(Clone, Debug, Default)]
pub struct Configured {
    pub files: Vec<File>,
    /// `None` if kubelet's health check is switched off.
    pub health_url: Option<String>,
    /// `None` without a cluster.
    pub membership: Option<Membership>,
    pub tasks: Vec<Task>,
    pub pull_settings: PullSettings,
    pub shortfalls: Vec<Problem>,
}

/// All that the files are made from.
struct NodeInputs<'a> {
    spec: &'a Spec,
    cluster: &'a Located<Cluster>,
    kubelet: &'a Kubelet,
    found: &'a ClusterDetails,
    image: &'a Image,
}

impl NodeInputs<'_> {
    fn is_eks(&self) -> bool {
        matches!(self.cluster.auth, Auth::Eks)
    }

    /// Whether the documents put anything below this folder, by themselves or in an archive.
    fn delivers_into(&self, folder: &str) -> bool {
        let paths = self.spec.files.iter().map(|file| &file.path).chain(self.spec.links.iter().map(|link| &link.path));
        paths.filter_map(|path| path.as_str().strip_prefix(folder)).any(|rest| rest.starts_with('/'))
    }

    /// Whether something that the agent cannot see through, such as a script or a drop-in, may change kubelet's settings.
    fn has_open_settings(&self) -> bool {
        let sets_flags = |file: &UnitFile| file.values("Environment").iter().any(|line| line.contains("KUBELET_"));
        self.spec.has_open_settings()
            || self.image.has_kubelet_dropins
            || self.image.kubelet_unit.iter().any(sets_flags)
    }

    /// A kubelet of unknown version is taken to be current.
    fn kubelet_is_from(&self, minor: u32) -> bool {
        self.image.kubelet_version.is_none_or(|version| version >= Version(1, minor))
    }
}

/// Nothing is written for a node without a cluster, but its kubelet may still be watched.
pub fn without_cluster(spec: &Spec) -> Configured {
    Configured { health_url: kubelet::health_url(spec.kubelet.as_ref()), ..Configured::default() }
}

pub fn configure(spec: &Spec, found: &ClusterDetails, image: &Image, problems: &mut Problems) -> Configured {
    let (Some(cluster), Some(kubelet)) = (&spec.cluster, &spec.kubelet) else { return without_cluster(spec) };
    let node = NodeInputs { spec, cluster, kubelet, found, image };
    let mut files = Vec::new();
    if image.is_live && matches!(&found.authority, Authority::Inline(authority) if !authority.has_pem()) {
        problems.error(&cluster.place, Certificate::NOT_PEM);
    }
    if kubelet.run.is_none() {
        files.extend(kubeconfig::files(&node));
        files.extend(kubelet::files(&node, problems));
        files.push(flags::file(&node));
        files.extend(service::files(&node, problems));
    }
    files.extend(containerd::files(&node, problems));
    files.extend(eks::files(&node, problems));
    proxy::check(&node, problems);
    let membership = Some(Membership::of(&node));
    Configured {
        files,
        health_url: kubelet::health_url(Some(kubelet)),
        membership,
        tasks: tasks::tasks(&node),
        pull_settings: PullSettings::of(&node),
        shortfalls: problems.shortfalls(),
    }
}

fn json_file(path: &str, value: &serde_json::Value) -> File {
    File::generated(path, format!("{value:#}\n"))
}

/// Lays `later` over `base`: maps merge by key, and anything else replaces.
fn merge_json(base: &mut serde_json::Value, later: serde_json::Value) {
    use crate::config::spec::{JsonSettings, Merge};
    if let (serde_json::Value::Object(values), serde_json::Value::Object(later)) = (&mut *base, later) {
        let mut merged = JsonSettings { values: std::mem::take(values), keeps_null: true };
        merged.merge(JsonSettings { values: later, keeps_null: true });
        *values = merged.values;
    }
}
