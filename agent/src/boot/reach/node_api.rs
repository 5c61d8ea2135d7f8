//! This node's object in the API server, reached with kubelet's own credentials.

use std::time::{Duration, SystemTime};

use backon::{BlockingRetryable, ConstantBuilder};
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::config::spec::Network;
use crate::desired::kube::{Identity, Membership};
use crate::desired::node;
use crate::host::Root;
use crate::remote::aws::Aws;
use crate::remote::net::{Probe, validity};

/// A status and a body, or why there was no answer.
pub type ApiResponse = Result<(u16, Value), String>;

const PAUSES: ConstantBuilder = ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_max_times(5);

pub struct NodeApi<'a> {
    root: &'a Root,
    aws: &'a Aws,
    network: &'a Network,
    cluster: &'a Membership,
    pub name: String,
    authority: Vec<u8>,
    /// With the certificate that it presents. kubelet may obtain or replace that at any time.
    probe: Option<(Vec<u8>, Probe)>,
}

impl<'a> NodeApi<'a> {
    pub fn new(cluster: &'a Membership, network: &'a Network, root: &'a Root, aws: &'a Aws) -> Result<Self> {
        let name = node::name(cluster)?;
        let authority = node::authority(cluster, root)?;
        Ok(Self { root, aws, network, cluster, name, authority, probe: None })
    }

    /// `None` if there is no such Node.
    pub fn read(&mut self) -> Result<Option<Value>> {
        match self.ask_with_retries(None)? {
            (200, object) => Ok(Some(object)),
            (404, _) => Ok(None),
            (status, reply) => Err(self.refused("be read", status, &reply)),
        }
    }

    /// A label without a value is removed. The Node's other labels stay as they are.
    #[cfg(target_os = "linux")]
    pub fn set_labels(&mut self, labels: &std::collections::BTreeMap<String, Option<String>>) -> Result<()> {
        match self.ask_with_retries(Some(&serde_json::json!({"metadata": {"labels": labels}})))? {
            (200, _) => Ok(()),
            (status, reply) => Err(self.refused("be given its labels", status, &reply)),
        }
    }

    /// One request: a PATCH that merges `patch` into the Node, or else a GET.
    pub fn ask(&mut self, patch: Option<&Value>) -> Result<ApiResponse> {
        let root = self.root;
        let network = self.network;
        let (certificate, key, token) = match &self.cluster.identity {
            Identity::Certificate { cert_file, key_file } => {
                let (Some(certificate), Some(key)) = (root.read(cert_file.as_str())?, root.read(key_file.as_str())?)
                else {
                    return Ok(Err(format!(
                        "it has no client certificate at {cert_file}. With a bootstrap token, check that the token \
                         is valid, and that its certificate request is approved (kubectl get csr)"
                    )));
                };
                if let Some(expiry) = validity(&certificate).map(|valid| *valid.end())
                    && expiry < SystemTime::now()
                {
                    return Ok(Err(format!(
                        "its client certificate {cert_file} expired at {}; renew it, or check this machine's clock",
                        humantime::format_rfc3339_seconds(expiry)
                    )));
                }
                (certificate, Some(key), None)
            }
            Identity::Eks { cluster, region } => {
                let bearer = self.aws.cluster_token(cluster, Some(region))?.bearer;
                (Vec::new(), None, Some(bearer.expose_text().into_owned()))
            }
        };
        let probe = match self.probe.take() {
            Some((presented, probe)) if presented == certificate => probe,
            _ => Probe::new(Some(&self.authority), key.as_deref().map(|key| (certificate.as_slice(), key)), network)?,
        };
        let name = percent_encoding::utf8_percent_encode(&self.name, percent_encoding::NON_ALPHANUMERIC);
        let url = format!("{}/api/v1/nodes/{name}", self.cluster.endpoint.trim_end_matches('/'));
        let answer = match patch {
            Some(patch) => probe.merge_patch(&url, token.as_deref(), patch.to_string().as_bytes()),
            None => probe.get(&url, token.as_deref()),
        };
        self.probe = Some((certificate, probe));
        Ok(answer.map(|(status, body)| (status, serde_json::from_slice(&body).unwrap_or_default())))
    }

    fn ask_with_retries(&mut self, patch: Option<&Value>) -> Result<(u16, Value)> {
        let failure =
            format!("the API server at {} cannot be asked about the Node {}", self.cluster.endpoint, self.name);
        let attempt = || match self.ask(patch).map_err(|error| error.to_string())?? {
            (status @ (429 | 500..), _) => Err(format!("it answers with status {status}")),
            answer => Ok(answer),
        };
        attempt
            .retry(PAUSES)
            .call()
            .map_err(|why| Error::outside(format!("{failure}: {why}; try again once it answers")))
    }

    fn refused(&self, what: &str, status: u16, reply: &Value) -> Error {
        let message = reply.get("message").and_then(Value::as_str).unwrap_or_default();
        Error::failed(format!("the Node {} cannot {what}: the API server answers {status}: {message}", self.name))
    }
}
