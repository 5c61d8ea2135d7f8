//! Asks the API server about this node, with the node's own credentials.

use serde_json::Value;

use super::cluster;
use crate::base::error::Result;
use crate::boot::machine::Machine;
use crate::config::spec::{Network, Readiness};
use crate::desired::kube::{Identity, Membership};
use crate::desired::node;
use crate::host;
use crate::host::poll::Check;
use crate::remote::net::Probe;

pub struct Registration<'a> {
    machine: &'a Machine,
    network: &'a Network,
    cluster: &'a Membership,
    name: String,
    authority: Vec<u8>,
    /// With the certificate that it presents. kubelet may obtain or replace that at any time.
    probe: Option<(Vec<u8>, Probe)>,
}

impl<'a> Registration<'a> {
    pub fn new(cluster: &'a Membership, network: &'a Network, machine: &'a Machine) -> Result<Self> {
        let (name, authority) = (node::name(cluster)?, cluster::authority(cluster, &machine.root)?);
        Ok(Self { machine, network, cluster, name, authority, probe: None })
    }

    pub fn check(&mut self, level: Readiness) -> Result<Check> {
        let (root, network) = (&self.machine.root, self.network);
        let (certificate, key, token) = match &self.cluster.identity {
            Identity::Certificate { cert_file, key_file } => {
                let (Some(certificate), Some(key)) = (root.read(cert_file.as_str())?, root.read(key_file.as_str())?)
                else {
                    return Ok(Err(format!(
                        "it has no client certificate at {cert_file}. With a bootstrap token, check that the token \
                         is valid, and that its certificate request is approved (kubectl get csr)"
                    )));
                };
                (certificate, Some(key), None)
            }
            Identity::Eks { cluster, region } => {
                let bearer = self.machine.aws.cluster_token(cluster, Some(region))?.bearer;
                (Vec::new(), None, Some(bearer.expose_text().into_owned()))
            }
        };
        let probe = match self.probe.take() {
            Some((presented, probe)) if presented == certificate => probe,
            _ => Probe::new(Some(&self.authority), key.as_deref().map(|key| (certificate.as_slice(), key)), network)?,
        };
        let name = percent_encoding::utf8_percent_encode(&self.name, percent_encoding::NON_ALPHANUMERIC);
        let answer = probe
            .get(&format!("{}/api/v1/nodes/{name}", self.cluster.endpoint.trim_end_matches('/')), token.as_deref());
        self.probe = Some((certificate, probe));
        Ok(answer.and_then(|(status, body)| judge(&self.name, status, &body, level, host::boot_id().as_deref())))
    }
}

fn judge(name: &str, status: u16, body: &[u8], level: Readiness, boot_id: Option<&str>) -> Check {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let text =
        |value: &Value, pointer: &str| value.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
    match status {
        200 => {}
        404 => return Err(format!("the API server has no Node named {name}")),
        401 => return Err("the API server does not accept the node's credentials; check the certificate, or on EKS the role's access entry".into()),
        _ => return Err(format!("the API server answers {status} for the Node {name}: {}", text(&reply, "/message"))),
    }
    // A Node outlives a reboot, and is still Ready from the boot before.
    if boot_id.is_some_and(|id| id != text(&reply, "/status/nodeInfo/bootID")) {
        return Err(format!("the Node {name} has not heard from this boot's kubelet"));
    }
    let mut conditions = reply.pointer("/status/conditions").and_then(Value::as_array).into_iter().flatten();
    match conditions.find(|condition| text(condition, "/type") == "Ready") {
        _ if level < Readiness::Ready => Ok(()),
        Some(ready) if text(ready, "/status") == "True" => Ok(()),
        ready => Err(format!(
            "the Node {name} is not Ready: {}",
            ready.map(|ready| text(ready, "/message")).unwrap_or_default()
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(boot: &str, ready: &str) -> Vec<u8> {
        let condition = serde_json::json!({"type": "Ready", "status": ready, "message": "no CNI"});
        serde_json::json!({"status": {"nodeInfo": {"bootID": boot}, "conditions": [condition]}}).to_string().into()
    }

    #[test]
    fn only_this_boots_node_counts() {
        let judged = |body: Vec<u8>, level| judge("n", 200, &body, level, Some("now"));
        assert_eq!(judged(node("now", "False"), Readiness::Registered), Ok(()));
        assert_eq!(judged(node("now", "True"), Readiness::Ready), Ok(()));
        assert_eq!(judged(node("now", "False"), Readiness::Ready), Err("the Node n is not Ready: no CNI".into()));
        assert!(judged(node("before", "True"), Readiness::Registered).is_err());
    }
}
