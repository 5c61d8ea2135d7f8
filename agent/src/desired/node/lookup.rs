//! Asks AWS for what the spec leaves out, all at once, and for nothing else.

use std::time::Duration;

use super::addresses;
use crate::base::error::{Error, Result};
use crate::base::parallel::both;
use crate::config::spec::{Auth, Authority, Cluster, EniLimits, Facts, InstanceFacts, NodeName, Spec};
use crate::desired::kube::{ClusterDetails, EksDetails};
use crate::remote::aws::{Aws, ClusterDescription, dns_suffix};

/// The node can do without this answer, so it does not wait long for it.
const LIMITS_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Discovered {
    /// `None` without a cluster.
    pub(super) details: Option<ClusterDetails>,
    /// What `--facts` says of the machine.
    pub(super) given: Facts,
}

pub fn discover(spec: &Spec, aws: &Aws) -> Result<Discovered> {
    let Some(cluster) = &spec.cluster else { return Ok(Discovered::default()) };
    let instance = aws.identity()?;
    let of_eks = || both(|| node_name(spec, &instance, aws), || eni_limits(spec, &instance, aws));
    let (details, (name, limits)) = match cluster.auth {
        Auth::Eks => both(|| locate(spec, cluster, &instance, aws), of_eks),
        _ => (locate(spec, cluster, &instance, aws), (node_name(spec, &instance, aws), Ok(None))),
    };
    let mut details = details?;
    details.node_name = name?;
    match (&mut details.eks, limits) {
        (Some(eks), Ok(limits)) => eks.eni_limits = limits,
        (Some(eks), Err(error)) => eks.failed_lookup = Some(error.to_string()),
        (None, _) => {}
    }
    Ok(Discovered { details: Some(details), given: aws.given_facts().cloned().unwrap_or_default() })
}

/// The cluster's details, and the addresses that follow from them.
fn locate(spec: &Spec, cluster: &Cluster, instance: &InstanceFacts, aws: &Aws) -> Result<ClusterDetails> {
    let name = cluster.name.as_deref().unwrap_or_default();
    let described = if cluster.needs_lookup { Some(aws.describe_cluster(name)?) } else { None };
    let described = described.as_ref();
    let endpoint = cluster.endpoint.clone().or_else(|| Some(described?.endpoint.clone()));
    let authority = cluster.authority.clone().or_else(|| Some(Authority::Inline(described?.authority.clone())));
    let (endpoint, authority) = endpoint.zip(authority).ok_or_else(|| Error::failed("the cluster has no endpoint"))?;
    let services = addresses::ServiceAddresses::of(cluster, described, aws)?;
    let mut eks = None;
    if matches!(cluster.auth, Auth::Eks) {
        let region = instance.region.clone().map_or_else(|| aws.region(), Ok)?;
        let outpost_id = outpost_id(cluster, described)?;
        eks = Some(EksDetails {
            outpost: if outpost_id.is_some() { Some(addresses::resolve(&endpoint, instance)?) } else { None },
            cluster: outpost_id.unwrap_or_else(|| name.into()),
            domain: dns_suffix(&region).into(),
            region,
            eni_limits: None,
            failed_lookup: None,
        });
    }
    Ok(ClusterDetails {
        endpoint,
        authority,
        dns: services.dns(cluster),
        node_ips: services.node_ips(spec, instance, aws)?,
        foreign_node_ip: addresses::foreign_node_ip(spec, instance, aws),
        is_guessed: services.is_guessed,
        service_ranges: services.ranges,
        node_name: None,
        provider_id: instance.zone.as_ref().zip(instance.id.as_ref()).map(|(zone, id)| format!("aws:///{zone}/{id}")),
        eks,
    })
}

fn outpost_id(given: &Cluster, described: Option<&ClusterDescription>) -> Result<Option<String>> {
    if !given.outpost.unwrap_or(described.is_some_and(|cluster| cluster.is_outpost)) {
        return Ok(None);
    }
    let id = described.and_then(|cluster| cluster.id.clone()).or_else(|| given.id.clone());
    id.map(Some).ok_or_else(|| Error::failed("EKS gives no ID for the cluster on the Outpost; set cluster.id"))
}

/// Never the host name, which differs under custom DHCP options.
fn node_name(spec: &Spec, instance: &InstanceFacts, aws: &Aws) -> Result<Option<String>> {
    let Some(kind) = spec.node_name else { return Ok(None) };
    let id =
        || instance.id.clone().ok_or_else(|| Error::failed("the node's name needs instance.id; add it to --facts"));
    let name = match (kind, &instance.private_dns_name) {
        (NodeName::InstanceId, _) => id()?,
        (_, Some(given)) => given.clone(),
        (_, None) => aws.private_dns_name(&id()?)?,
    };
    Ok(Some(name))
}

fn eni_limits(spec: &Spec, instance: &InstanceFacts, aws: &Aws) -> Result<Option<EniLimits>> {
    let Some((instance_type, kubelet)) = instance.r#type.as_ref().zip(spec.kubelet.as_ref()) else { return Ok(None) };
    match EniLimits::of(instance_type) {
        None if !EniLimits::decide_nothing(&kubelet.config.values) => {
            aws.within(LIMITS_WAIT).eni_limits(instance_type).map(Some)
        }
        known => Ok(known),
    }
}
