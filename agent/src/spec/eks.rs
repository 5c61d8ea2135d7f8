//! What only EKS's formats can say: NodeConfig, and the options of bootstrap.sh.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::cluster::{Auth, Cluster};
use super::field::{Field, Located, Merge};
use super::settings::JsonSettings;
use super::value::{NodePath, Opaque};
use crate::problem::Problems;

/// Variables by name. A proxy's URL may hold a password.
pub type Variables = BTreeMap<String, Opaque>;

#[derive(Clone, Debug, Default)]
pub struct Eks {
    pub outpost: Field<bool>,
    pub cluster_id: Field<String>,
    /// A NodeConfig gave the endpoint, the CA or the service range, and so must give all three.
    pub describes_cluster: bool,
    pub instance_id_node_name: Field<bool>,
    pub fast_image_pull: Field<bool>,
    pub max_pods_expression: Field<String>,
    pub base_runtime_spec: Field<JsonSettings>,
    pub storage: Field<Storage>,
    pub storage_path: Field<NodePath>,
    pub disabled_mounts: Field<Vec<Mount>>,
    /// By service name without its suffix, or under `Eks::EVERY_SERVICE`.
    pub environment: BTreeMap<String, Variables>,
    pub nameservers: Field<Vec<String>>,
    pub domains: Field<Vec<String>>,
    pub script: Field<Script>,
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

/// The options of bootstrap.sh that NodeConfig has no field for.
#[derive(Clone, Debug, Default)]
pub struct Script {
    pub sets_max_pods: bool,
    pub dns: Vec<IpAddr>,
    pub is_ipv6: Option<bool>,
    pub containerd_config_file: Option<NodePath>,
    pub pause_account: Option<String>,
    pub pause_version: Option<String>,
    pub pause_image: Option<String>,
    pub mounts_bpf: bool,
}

impl Eks {
    pub const EVERY_SERVICE: &str = "default";

    /// Those for every service. The agent was started before they were set, and has to pass them on itself.
    pub fn shared_variables(&self) -> impl Iterator<Item = (String, String)> {
        let variables = self.environment.get(Self::EVERY_SERVICE).into_iter().flatten();
        variables.map(|(name, value)| (name.clone(), String::from_utf8_lossy(value.expose()).into()))
    }

    /// The rules that span layers, in NodeConfig's own words.
    pub fn check(&self, cluster: &Located<Cluster>, missing: &mut Problems) {
        if !matches!(cluster.auth, Auth::Eks) {
            return;
        }
        // It goes into a signed header.
        if let Some(name) = cluster.name.as_ref().filter(|name| !name.bytes().all(|byte| byte.is_ascii_graphic())) {
            let rule = "an EKS cluster's name is letters, digits, - and _";
            missing.error(&cluster.place, format!("cluster.name is `{}`, but {rule}; mend it", name.escape_debug()));
        }
        let details = [
            ("apiServerEndpoint", cluster.endpoint.is_some()),
            ("certificateAuthority", cluster.authority.is_some()),
            ("cidr", cluster.service_cidr.is_some()),
        ];
        for (field, _) in details.iter().filter(|(_, is_given)| self.describes_cluster && !is_given) {
            let advice = "add it, or give only cluster.name to have the rest looked up";
            missing.error(&cluster.place, format!("cluster.{field} is missing; {advice}"));
        }
        if let Some(outpost) = self.outpost.located()
            && outpost.value
            && self.cluster_id.get().is_none()
            && !self.needs_lookup(cluster)
        {
            let field = if self.script.is_unset() { "cluster.id" } else { "--cluster-id" };
            missing.error(&outpost.place, format!("{field} is missing, and a cluster on an Outpost needs it; add it"));
        }
    }

    /// As under nodeadm, a wrong expression costs only a warning.
    pub fn drop_wrong_expression(&mut self, problems: &mut Problems) {
        let Some(expression) = self.max_pods_expression.located() else { return };
        if let Err(why) = super::pods_expression::check(expression) {
            problems.warn(&expression.place, format!("maxPodsExpression {why}; using the instance type's limit"));
            self.max_pods_expression = Field::Unset;
        }
    }

    /// Whether DescribeCluster has to supply something. bootstrap.sh gets by without the service range.
    pub fn needs_lookup(&self, cluster: &Cluster) -> bool {
        let lacks_range = cluster.service_cidr.is_none() && self.script.is_unset();
        matches!(cluster.auth, Auth::Eks) && (cluster.endpoint.is_none() || cluster.authority.is_none() || lacks_range)
    }
}

impl Merge for Eks {
    fn merge(&mut self, later: Self) {
        self.outpost.replace(later.outpost);
        self.cluster_id.replace(later.cluster_id);
        self.describes_cluster |= later.describes_cluster;
        self.instance_id_node_name.replace(later.instance_id_node_name);
        self.fast_image_pull.replace(later.fast_image_pull);
        self.max_pods_expression.replace(later.max_pods_expression);
        self.base_runtime_spec.merge(later.base_runtime_spec);
        self.storage.replace(later.storage);
        self.storage_path.replace(later.storage_path);
        self.disabled_mounts.replace(later.disabled_mounts);
        for (service, variables) in later.environment {
            self.environment.entry(service).or_default().extend(variables);
        }
        self.nameservers.replace(later.nameservers);
        self.domains.replace(later.domains);
        self.script.replace(later.script);
    }
}
