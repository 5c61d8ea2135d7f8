//! EKS: NodeConfig, the look-ups, tokens and bootstrap.sh.

mod bootstrap;
mod images;
mod lookups;
mod nodeconfig;
mod owner;
mod recorded;
mod scripts;
mod token;

use nodeboot_testkit::{Agent, Aws, base64};
use serde_json::{Value, json};

use crate::kubelet::{CONFIG, CONTAINERD, DROPIN, KUBECONFIG, flag, toml, words};

const AL2_CONFIG: &str = "/etc/kubernetes/kubelet/kubelet-config.json";
const NAME: &str = "ip-10-0-1-23.ec2.internal";
const ENDPOINT: &str = "https://prod.eks.example";

/// An instance whose host name is not its PrivateDnsName, on an image with EKS's version files.
fn node() -> (Aws, Agent) {
    let aws = Aws::start();
    aws.set_private_dns_name(NAME);
    let agent = crate::agent(&aws);
    agent.root.write("/etc/eks/kubelet-version.txt", "v1.33.5");
    agent.root.write("/etc/eks/containerd-version.txt", "2.1.4");
    (aws, agent)
}

/// `spec` is the inside of a YAML map in braces.
fn node_config(spec: &str) -> String {
    format!("---\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {{{spec}}}\n")
}

/// A NodeConfig with the whole cluster, and a second with `spec`.
fn with_cluster(spec: &str) -> String {
    let details = format!("apiServerEndpoint: {ENDPOINT}, certificateAuthority: {}, cidr: 10.100.0.0/16", base64("CA"));
    node_config(&format!("cluster: {{name: prod, {details}}}")) + &node_config(spec)
}

fn native(fields: &str) -> String {
    format!("---\napiVersion: nodeboot/v1\nkind: Node\n{fields}\n")
}

/// What DescribeCluster says of the same cluster.
fn described() -> Value {
    json!({
        "name": "prod",
        "status": "ACTIVE",
        "endpoint": ENDPOINT,
        "certificateAuthority": {"data": base64("CA")},
        "kubernetesNetworkConfig": {"ipFamily": "ipv4", "serviceIpv4Cidr": "10.100.0.0/16"},
    })
}
