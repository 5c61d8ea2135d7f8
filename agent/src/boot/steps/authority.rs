//! Follows a cluster whose certificate authority has been rotated since the node looked it up.

use super::run::Run;
use super::{cluster, resume};
use crate::boot::report::Step;
use crate::desired::kube::Identity;
use crate::remote::net::Probe;

/// Whatever else is wrong with the way to the API server is for the later steps to tell.
pub fn renew_if_refused(run: &mut Run) {
    let Run { machine, startup, .. } = &*run;
    let on_eks = startup.membership.as_ref().filter(|cluster| matches!(cluster.identity, Identity::Eks { .. }));
    let Some(cluster) = on_eks.filter(|_| machine.skips(Step::Cluster).is_none()) else { return };
    let probe =
        cluster::authority(cluster, &machine.root).and_then(|pem| Probe::new(Some(&pem), None, &startup.network));
    if probe.is_ok_and(|probe| probe.distrusts(&cluster.endpoint)) {
        tracing::warn!(
            "the node's CA did not sign the certificate of {}; renewing the cluster's files",
            cluster.endpoint
        );
        resume::regenerate_if_possible(run, "the cluster's CA was not looked up again");
    }
}
