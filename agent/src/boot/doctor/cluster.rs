//! The API server: the way to it, trust in both directions, and the Node.

use std::time::SystemTime;

use humantime::format_rfc3339_seconds;

use super::patient::{CheckResult, NotPassed, Patient, failed, skipped};
use crate::boot::reach::NodeApi;
use crate::boot::steps::registration;
use crate::config::spec::Readiness;
use crate::desired::kube::{Identity, Membership};
use crate::desired::node;
use crate::remote::net::{Fault, Probe, validity};

pub fn route(patient: &Patient) -> CheckResult {
    let cluster = patient.cluster()?;
    let endpoint = &cluster.endpoint;
    match Probe::unverified(&patient.startup.network).get(&readiness_url(cluster), None) {
        Ok((status @ 500.., _)) => {
            Err(failed(format!("{endpoint} answers with status {status}; look at the control plane")))
        }
        Ok(_) => Ok(format!("{endpoint} answers")),
        Err(why) => Err(failed(format!(
            "{why}. Check the endpoint, and the routes and security groups between the node and the API server"
        ))),
    }
}

pub fn authority(patient: &Patient) -> CheckResult {
    let file = &patient.cluster()?.ca_file;
    match ask_with_authority(patient)? {
        Ok(()) => Ok(format!("{file} has signed the API server's certificate")),
        Err(fault) if fault.code == Fault::OUT_OF_DATE => Err(skipped("the API server's certificate is out of date")),
        Err(fault) => Err(failed(format!("{fault}. Compare {file} with the cluster's CA, and check the endpoint"))),
    }
}

/// Checks the dates of three certificates: the node's, the CA's and the API server's.
pub fn certificate(patient: &Patient) -> CheckResult {
    let cluster = patient.cluster()?;
    let client_certificate = match &cluster.identity {
        Identity::Certificate { cert_file, .. } => Some(cert_file),
        Identity::Eks { .. } => None,
    };
    let now = SystemTime::now();
    let mut found = Vec::new();
    let answer = ask_with_authority(patient);
    // While a CA is being replaced, its file may begin with one that has expired.
    let authority = if matches!(answer, Ok(Ok(()))) { None } else { Some(&cluster.ca_file) };
    for file in client_certificate.into_iter().chain(authority) {
        let Some(valid) = patient.root.read(file.as_str())?.as_deref().and_then(validity) else { continue };
        let start = format_rfc3339_seconds(*valid.start());
        let end = format_rfc3339_seconds(*valid.end());
        if now > *valid.end() {
            return Err(failed(format!("{file} expired at {end}; renew it")));
        } else if now < *valid.start() {
            return Err(failed(format!("{file} is not valid before {start}; check the clock of whatever issued it")));
        }
        found.push(format!("{file} is valid until {end}"));
    }
    match answer {
        Ok(Ok(())) => found.push("the API server's is in date".into()),
        Ok(Err(fault)) if fault.code == Fault::OUT_OF_DATE => {
            return Err(failed(format!("{fault}, or renew the API server's certificate")));
        }
        _ => {}
    }
    if found.is_empty() { Err(skipped("there is none whose dates can be read")) } else { Ok(found.join("; ")) }
}

pub fn authentication(patient: &Patient) -> CheckResult {
    if let Identity::Certificate { cert_file, .. } = &patient.cluster()?.identity
        && !patient.root.exists(cert_file.as_str())
    {
        // kubelet obtains one with its bootstrap token.
        patient.require_kubelet_released()?;
    }
    let mut api = api(patient)?;
    match api.ask(None)?.map_err(failed)? {
        (200 | 404, _) => Ok(format!("the API server knows the node as {}", api.name)),
        (status, reply) => Err(failed(registration::refusal(&api.name, status, &reply))),
    }
}

pub fn node(patient: &Patient) -> CheckResult {
    patient.require_kubelet_released()?;
    let mut api = api(patient)?;
    match registration::check(&mut api, Readiness::Ready)? {
        Ok(()) => Ok(format!("{} is Ready", api.name)),
        Err(why) => Err(failed(format!("{why}; see `journalctl -u kubelet`"))),
    }
}

fn api(patient: &Patient) -> Result<NodeApi<'_>, NotPassed> {
    let cluster = cluster_with_authority(patient)?;
    Ok(NodeApi::new(cluster, &patient.startup.network, &patient.root, &patient.aws)?)
}

/// The CA may be one that the boot, or `kubelet.run`, has yet to fetch.
fn cluster_with_authority(patient: &Patient) -> Result<&Membership, NotPassed> {
    let cluster = patient.cluster()?;
    let comes_later = cluster.discovery.is_some() || patient.startup.kubelet.run.is_some();
    if comes_later && !patient.root.exists(cluster.ca_file.as_str()) {
        return Err(skipped(format!("the cluster's CA has not been fetched to {} yet", cluster.ca_file)));
    }
    Ok(cluster)
}

fn ask_with_authority(patient: &Patient) -> Result<Result<(), Fault>, NotPassed> {
    let cluster = cluster_with_authority(patient)?;
    let probe = Probe::new(Some(&node::authority(cluster, &patient.root)?), None, &patient.startup.network)?;
    Ok(probe.look(&readiness_url(cluster)).map(drop))
}

fn readiness_url(cluster: &Membership) -> String {
    format!("{}/readyz", cluster.endpoint.trim_end_matches('/'))
}
