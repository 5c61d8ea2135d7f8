//! The instance and its ways out: the metadata service, the role, the clock, DNS and the proxy.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::{Duration, SystemTime};

use super::patient::{CheckResult, NotPassed, Patient, REQUEST_TIMEOUT, SHORT_TIMEOUT, failed, skipped};
use crate::base::parallel::both;
use crate::config::spec::ReporterType;
use crate::desired::kube::Identity;
use crate::remote::aws::AwsService;
use crate::remote::net::{Probe, date_of, look_up};

/// AWS refuses a signature, and so EKS a token, that is five minutes off.
const TOLERATED_SKEW: Duration = Duration::from_secs(240);

pub fn metadata(patient: &Patient) -> CheckResult {
    let remedy = "In the instance's metadata options, HttpEndpoint must be `enabled`, \
                  and from inside a container HttpPutResponseHopLimit at least 2";
    let id = patient.aws.metadata("instance-id").map_err(|error| failed(format!("{error}. {remedy}")))?;
    let id = id.ok_or_else(|| failed("it answers, but names no instance; check what else listens at its address"))?;
    Ok(match patient.aws.within(SHORT_TIMEOUT).hop_limit(&id) {
        Ok(Some(1)) => format!("{id}; its hop limit is 1, so only pods on the host's network can reach it"),
        Ok(Some(limit)) => format!("{id}; its hop limit is {limit}, so any pod can take the node's role"),
        _ => format!("{id}; EC2 did not tell its hop limit, which takes ec2:DescribeInstances"),
    })
}

pub fn role(patient: &Patient) -> CheckResult {
    let startup = &patient.startup;
    let is_needed = !matches!(patient.is_configured, Ok(true))
        || startup.membership.as_ref().is_some_and(|cluster| matches!(cluster.identity, Identity::Eks { .. }))
        || startup.report.iter().any(|reporter| reporter.r#type != ReporterType::Webhook);
    match patient.aws.check_credentials() {
        Ok(()) => Ok("it gives credentials".into()),
        Err(error) if is_needed => Err(error.into()),
        Err(error) => Err(skipped(format!("the node can run without one: {error}"))),
    }
}

pub fn clock(patient: &Patient) -> CheckResult {
    // How far a server's clock is from this machine's, at the moment of its answer.
    let skew = |theirs: SystemTime| theirs.elapsed().unwrap_or_else(|ahead| ahead.duration());
    let of_cluster = || {
        // With a wrong clock, the server's certificate may seem out of date.
        let reply = Probe::unverified(&patient.startup.network).look(&patient.cluster().ok()?.endpoint).ok()?;
        date_of(&reply).map(skew)
    };
    let (host, cluster) = both(|| patient.aws.metadata_time().ok().flatten().map(skew), of_cluster);
    let skews = [("the metadata service", host), ("the API server", cluster)];
    match skews.into_iter().filter_map(|(server, skew)| Some((skew?, server))).max() {
        None => Err(skipped("no server told the time")),
        Some((skew, server)) if skew <= TOLERATED_SKEW => Ok(format!("within {} s of {server}", skew.as_secs() + 1)),
        Some((skew, server)) => Err(failed(format!(
            "this machine's clock is {} s from that of {server}; see `timedatectl` and `chronyc tracking`",
            skew.as_secs()
        ))),
    }
}

/// Looks up the names that the node must resolve itself, and cannot leave to a proxy.
pub fn dns(patient: &Patient) -> CheckResult {
    let Patient { aws, startup, .. } = patient;
    let mut hosts = BTreeSet::from_iter(aws.http().proxies().map(|(host, _)| host));
    if let Some(cluster) = &startup.membership {
        hosts.extend(Probe::unverified(&startup.network).http().direct_host(&cluster.endpoint));
    }
    let s3 = aws.within(SHORT_TIMEOUT).region().ok().and_then(|region| aws.endpoint_url(AwsService::S3, &region).ok());
    hosts.extend(s3.and_then(|url| aws.http().direct_host(&url)));
    hosts.retain(|host| host.parse::<IpAddr>().is_err());
    if hosts.is_empty() {
        return Err(skipped("no server is known by a name"));
    }
    for host in &hosts {
        addresses(host, 0)?;
    }
    Ok(format!("it knows {}", Vec::from_iter(hosts).join(" and ")))
}

pub fn proxy(patient: &Patient) -> CheckResult {
    let mut reached = Vec::new();
    for (host, port) in BTreeSet::from_iter(patient.aws.http().proxies()) {
        let mut outcome = Err(std::io::ErrorKind::NotFound.into());
        for address in addresses(&host, port)? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, REQUEST_TIMEOUT));
        }
        let remedy = "check that it is up, its address in `proxy`, and the security groups between them";
        outcome.map_err(|error| failed(format!("the proxy {host}:{port} takes no connection: {error}; {remedy}")))?;
        reached.push(format!("{host}:{port} takes connections"));
    }
    if reached.is_empty() { Err(skipped("no proxy is configured")) } else { Ok(reached.join("; ")) }
}

fn addresses(host: &str, port: u16) -> Result<Vec<SocketAddr>, NotPassed> {
    let remedy = "check the name, /etc/resolv.conf, and the VPC's DNS settings";
    match look_up(host, port, REQUEST_TIMEOUT) {
        Some(Ok(found)) => Ok(found),
        Some(Err(error)) => Err(failed(format!("{host} cannot be looked up: {error}; {remedy}"))),
        None => Err(failed(format!("no resolver answers for {host}; {remedy}"))),
    }
}
