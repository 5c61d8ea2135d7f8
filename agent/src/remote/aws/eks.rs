//! What EKS knows of a cluster.

use std::time::Duration;

use serde_json::Value;

use super::{Aws, AwsService, Call};
use crate::base::error::Result;
use crate::config::spec::{Certificate, Cidr, Endpoint};
use crate::remote::net::{Deadline, Fault};

/// As long as bootstrap.sh waits on Amazon Linux 2.
const CREATION_WAIT: Duration = Duration::from_secs(20 * 60);
/// How long an active cluster may lack its endpoint or its CA.
const DETAILS_WAIT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub struct ClusterDescription {
    pub endpoint: Endpoint,
    pub authority: Certificate,
    pub service_ipv4: Option<Cidr>,
    pub service_ipv6: Option<Cidr>,
    pub is_ipv6: bool,
    /// Only a cluster on an Outpost has one.
    pub id: Option<String>,
    pub is_outpost: bool,
}

impl Aws {
    /// Waits while the cluster is being created: on a node, for longer than one call may take.
    pub fn describe_cluster(&self, name: &str) -> Result<ClusterDescription> {
        let call = Call::get(AwsService::Eks, "DescribeCluster", &["clusters", name]);
        let what = format!("cannot describe the cluster {name}");
        let usual = self.http.timeouts.total;
        let allowed = if self.known.profile.is_some() { usual } else { usual.max(CREATION_WAIT) };
        Deadline::after(allowed).persist(&what, |_| {
            let deadline = self.http.deadline();
            let reply = deadline.retry(&what, || match self.try_call(&call, deadline) {
                Ok(reply) => Ok(serde_json::from_slice(&reply).map_err(|_| Fault::transient("the reply is not JSON"))?),
                Err(fault) if fault.status == Some(404) => Err(fault.advise("check the cluster's name and region")),
                Err(fault) => Err(fault),
            });
            read_description(&reply?)
        })
    }
}

fn read_description(reply: &Value) -> Result<ClusterDescription, Fault> {
    let field = |path: &str| reply.pointer(&format!("/cluster/{path}")).filter(|value| !value.is_null());
    let text = |path: &str| field(path)?.as_str();
    match text("status") {
        Some(status @ ("CREATING" | "PENDING")) => return Err(Fault::transient(format!("it is still {status}"))),
        Some(status @ ("DELETING" | "FAILED")) => {
            return Err(Fault::permanent(format!("its status is {status}; name a cluster that is active")));
        }
        _ => {}
    }
    let lacks = |what: &str| Fault::permanent(format!("the reply holds no {what}")).retried_for(DETAILS_WAIT);
    let range = |name: &str| text(&format!("kubernetesNetworkConfig/{name}"))?.parse().ok();
    Ok(ClusterDescription {
        endpoint: text("endpoint").and_then(|url| url.parse().ok()).ok_or_else(|| lacks("endpoint"))?,
        authority: text("certificateAuthority/data").and_then(|data| data.parse().ok()).ok_or_else(|| lacks("CA"))?,
        service_ipv4: range("serviceIpv4Cidr"),
        service_ipv6: range("serviceIpv6Cidr"),
        is_ipv6: text("kubernetesNetworkConfig/ipFamily") == Some("ipv6"),
        id: text("id").map(Into::into),
        is_outpost: field("outpostConfig").is_some(),
    })
}
