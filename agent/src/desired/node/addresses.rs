//! The node's own address, the cluster's DNS address, and an Outpost's API server.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::time::Duration;

use crate::base::error::{Context, Error, Result};
use crate::config::spec::{Auth, Cidr, Cluster, Endpoint, InstanceFacts, IpFamily, Spec};
use crate::remote::aws::{Aws, ClusterDescription};
use crate::remote::net::{Deadline, Fault};

const RESOLVE_WAIT: Duration = Duration::from_secs(60);

/// What is known of the cluster's service addresses.
pub struct ServiceAddresses {
    /// The first is that of the cluster's DNS address.
    pub ranges: Vec<Cidr>,
    pub is_guessed: bool,
    is_ipv6: Option<bool>,
}

impl ServiceAddresses {
    pub fn of(cluster: &Cluster, described: Option<&ClusterDescription>, aws: &Aws) -> Result<Self> {
        let by_range = cluster.service_ranges.first().map(|range| range.0.addr().is_ipv6());
        let by_family = cluster.ip_family.map(|family| family == IpFamily::Ipv6);
        let is_ipv6 = by_range.or(by_family).or(described.map(|found| found.is_ipv6));
        let mut ranges = cluster.service_ranges.clone();
        if let Some(found) = described
            && ranges.is_empty()
        {
            ranges.extend(if is_ipv6 == Some(true) { found.service_ipv6 } else { found.service_ipv4 });
        }
        let is_guessed = ranges.is_empty() && cluster.dns.is_empty() && matches!(cluster.auth, Auth::Eks);
        if is_guessed && is_ipv6 == Some(true) {
            return Err(Error::failed("EKS gives no IPv6 service range for the cluster; state the range"));
        } else if is_guessed {
            ranges.push(eks_default_range(aws)?);
        }
        Ok(Self { ranges, is_guessed, is_ipv6 })
    }

    pub fn dns(&self, cluster: &Cluster) -> Vec<IpAddr> {
        if !cluster.dns.is_empty() {
            return cluster.dns.clone();
        }
        match (self.ranges.first(), &cluster.auth) {
            (None, _) => Vec::new(),
            (Some(range), Auth::Eks) => vec![eks_dns(range.0.addr())],
            (Some(range), _) => vec![tenth(range.0.network())],
        }
    }

    /// An empty list leaves it to the user's flag, or to kubelet.
    pub fn node_ips(&self, spec: &Spec, instance: &InstanceFacts, aws: &Aws) -> Result<Vec<IpAddr>> {
        if node_ip_flag(spec).is_some() {
            return Ok(Vec::new());
        }
        let ipv4 = instance.private_ip.as_deref().and_then(first_address).filter(IpAddr::is_ipv4);
        let wants_ipv6 = self.is_ipv6.unwrap_or(ipv4.is_none());
        let address = |is_ipv6: bool| {
            Ok(match (is_ipv6, aws.given_facts()) {
                (false, _) => ipv4,
                (true, Some(_)) => instance.ipv6.as_deref().and_then(first_address),
                (true, None) => of_interface("ipv6s", aws)?.as_deref().and_then(first_address),
            })
        };
        let families = [wants_ipv6, !wants_ipv6].into_iter().take(self.ranges.len().max(1));
        let addresses: Vec<IpAddr> =
            families.filter_map(|family| address(family).transpose()).collect::<Result<_>>()?;
        if addresses.is_empty() && self.is_ipv6.is_some() && aws.given_facts().is_none() {
            let family = if wants_ipv6 { "IPv6" } else { "IPv4" };
            return Err(Error::failed(format!(
                "the cluster's services use {family}, and this instance has no {family} address; \
                 launch it in a subnet that assigns one"
            )));
        }
        Ok(addresses)
    }
}

/// An address in `--node-ip` that is not the instance's first, and that no interface has.
pub fn foreign_node_ip(spec: &Spec, instance: &InstanceFacts, aws: &Aws) -> Option<IpAddr> {
    let first = instance.private_ip.as_deref().and_then(first_address);
    let is_absent =
        |address: IpAddr| UdpSocket::bind((address, 0)).is_err_and(|error| error.kind() == ErrorKind::AddrNotAvailable);
    let list = node_ip_flag(spec)?;
    // Given facts may describe another machine than this one.
    if aws.given_facts().is_some() {
        return None;
    }
    list.split(',').filter_map(first_address).find(|address| Some(*address) != first && is_absent(*address))
}

fn node_ip_flag(spec: &Spec) -> Option<&str> {
    spec.kubelet.as_ref()?.flag("node-ip")
}

fn first_address(lines: &str) -> Option<IpAddr> {
    lines.split_whitespace().next()?.parse().ok()
}

/// An item of the primary network interface.
fn of_interface(item: &str, aws: &Aws) -> Result<Option<String>> {
    let Some(mac) = aws.metadata("mac")? else { return Ok(None) };
    aws.metadata(&format!("network/interfaces/macs/{}/{item}", mac.trim()))
}

/// EKS puts ten in the last place, wherever the range starts.
fn eks_dns(start: IpAddr) -> IpAddr {
    match start {
        IpAddr::V4(start) => Ipv4Addr::from_bits(start.to_bits() & !0xff | 10).into(),
        IpAddr::V6(_) => tenth(start),
    }
}

/// kubeadm's choice, and that of most other installers.
fn tenth(start: IpAddr) -> IpAddr {
    match start {
        IpAddr::V4(start) => Ipv4Addr::from_bits(start.to_bits().saturating_add(10)).into(),
        IpAddr::V6(start) => Ipv6Addr::from_bits(start.to_bits().saturating_add(10)).into(),
    }
}

/// Left to itself, EKS picks whichever of two ranges lies outside the VPC.
fn eks_default_range(aws: &Aws) -> Result<Cidr> {
    let ranges = match aws.given_facts() {
        Some(given) => given.instance.private_ip.clone(),
        None => of_interface("vpc-ipv4-cidr-blocks", aws)?,
    };
    let vpc_has_ten = ranges.unwrap_or_default().lines().any(|range| range.starts_with("10."));
    let range = if vpc_has_ten { "172.20.0.0/16" } else { "10.100.0.0/16" };
    range.parse().map_err(Error::failed)
}

/// In an order of this instance's own, which spreads the nodes over the servers.
pub fn resolve(endpoint: &Endpoint, instance: &InstanceFacts) -> Result<Vec<IpAddr>> {
    let what = format!("cannot look up the Outpost's API server, {endpoint}");
    let url = url::Url::parse(&endpoint.to_string()).context(|| what.clone())?;
    let attempt = |_| url.socket_addrs(|| None).map_err(|error| Fault::transient(error.to_string()));
    let found = Deadline::after(RESOLVE_WAIT).persist(&what, attempt)?;
    let mut addresses: Vec<_> = found.iter().map(|socket| socket.ip()).collect();
    addresses.sort_by_key(|address| BuildHasherDefault::<DefaultHasher>::new().hash_one((&instance.id, address)));
    addresses.dedup();
    Ok(addresses)
}
