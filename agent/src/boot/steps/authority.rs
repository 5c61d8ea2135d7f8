//! Notices a cluster whose certificate authority has been rotated since the node looked it up.

use crate::boot::machine::Machine;
use crate::boot::report::Step;
use crate::desired::kube::Identity;
use crate::desired::model::Startup;
use crate::desired::node;
use crate::remote::net::Probe;

/// Whatever else is wrong with the way to the API server is for the later steps to tell.
pub fn is_outdated(startup: &Startup, machine: &Machine) -> bool {
    let Some(cluster) = &startup.membership else { return false };
    if !matches!(cluster.identity, Identity::Eks { .. }) || machine.skips(Step::Cluster).is_some() {
        return false;
    }
    let probe = node::authority(cluster, &machine.root).and_then(|pem| Probe::new(Some(&pem), None, &startup.network));
    let is_outdated = probe.is_ok_and(|probe| probe.distrusts(&cluster.endpoint));
    if is_outdated {
        let endpoint = &cluster.endpoint;
        tracing::warn!("the node's CA did not sign the certificate of {endpoint}; renewing the cluster's files");
    }
    is_outdated
}
