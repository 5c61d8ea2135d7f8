//! What EKS knows of a cluster.

use serde_json::Value;

use super::{Aws, Call, Service};
use crate::error::Result;
use crate::net::Fault;
use crate::spec::{Certificate, Cidr, Endpoint};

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
    /// Waits while the cluster is being created.
    pub fn describe_cluster(&self, name: &str) -> Result<ClusterDescription> {
        let call = Call::get(Service::Eks, "DescribeCluster", &["clusters", name]);
        self.call_judged(&format!("cannot describe the cluster {name}"), &call, |reply| match reply {
            Ok(reply) => read(&serde_json::from_slice(&reply).unwrap_or_default()),
            Err(fault) if fault.status == Some(404) => Err(fault.advise("check the cluster's name and region")),
            Err(fault) => Err(fault),
        })
    }
}

fn read(reply: &Value) -> Result<ClusterDescription, Fault> {
    let field = |path: &str| reply.pointer(&format!("/cluster/{path}")).filter(|value| !value.is_null());
    let text = |path: &str| field(path)?.as_str();
    match text("status") {
        Some(status @ ("CREATING" | "PENDING")) => return Err(Fault::transient(format!("it is still {status}"))),
        Some(status @ ("DELETING" | "FAILED")) => {
            return Err(Fault::permanent(format!("its status is {status}; name a cluster that is active")));
        }
        _ => {}
    }
    let lacks = |what: &str| Fault::transient(format!("the reply holds no {what}"));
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
