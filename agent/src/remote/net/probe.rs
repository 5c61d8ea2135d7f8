//! One quick question to kubelet or the API server.

use std::time::Duration;

use ureq::AsSendBody;
use ureq::http::request::Builder;
use ureq::http::{Request, Response};

use super::trust::{self, Trust};
use super::{Deadline, Fault, Http, Timeouts, read_whole};
use crate::base::error::{Context, Result};
use crate::config::spec::{Network, ProxyReach};

const TIMEOUTS: Timeouts =
    Timeouts { total: Duration::from_secs(10), stall: Duration::from_secs(5), spares_transfers: false };
const DISTRUST_WAIT: Duration = Duration::from_secs(1);

pub struct Probe(Http);

impl Probe {
    /// `ca_pem` takes the place of the system's authorities. `client_pem` is a certificate and its key.
    pub fn new(ca_pem: Option<&[u8]>, client_pem: Option<(&[u8], &[u8])>, network: &Network) -> Result<Self> {
        let authorities = ca_pem.map(trust::certificates).transpose();
        let authorities = authorities.context(|| "cannot use the cluster's certificate authority".into())?;
        let client = client_pem.map(|(chain, key)| trust::client_identity(chain, key)).transpose();
        let client = client.context(|| "cannot use the client certificate".into())?;
        let trust = Trust {
            without_system: ca_pem.is_some(),
            authorities: authorities.unwrap_or_default(),
            client,
            skips_verification: false,
        };
        Ok(Self::trusting(trust, network))
    }

    /// Takes any server's word, so nothing secret may be sent with it, and nothing that it gets be believed.
    pub fn unverified(network: &Network) -> Self {
        Self::trusting(Trust { skips_verification: true, without_system: true, ..Trust::default() }, network)
    }

    fn trusting(trust: Trust, network: &Network) -> Self {
        // The probe takes the way that kubelet will take.
        let is_direct = network.proxy.get().is_some_and(|proxy| proxy.reach == ProxyReach::Fetches);
        let http = Http::trusting(trust, network, TIMEOUTS);
        Self(if is_direct { http.direct() } else { http })
    }

    /// Whether the server shows a certificate that no trusted authority has signed. Silence is not waited for.
    pub fn distrusts(&self, url: &str) -> bool {
        let ask = || self.0.send(Request::get(url).body(())?, Deadline::after(DISTRUST_WAIT));
        ask().is_err_and(|fault| fault.code == Fault::UNTRUSTED)
    }

    /// The status and body of one attempt, or why there was none.
    pub fn get(&self, url: &str, bearer: Option<&str>) -> Result<(u16, Vec<u8>), String> {
        self.attempt(Request::get(url), bearer, ())
    }

    /// As `get`, with the whole reply or fault.
    pub fn look(&self, url: &str) -> Result<Response<Vec<u8>>, Fault> {
        read_whole(self.0.send(Request::get(url).body(())?, self.0.deadline())?)
    }

    pub fn http(&self) -> &Http {
        &self.0
    }

    pub fn merge_patch(&self, url: &str, bearer: Option<&str>, json: &[u8]) -> Result<(u16, Vec<u8>), String> {
        self.attempt(Request::patch(url).header("content-type", "application/merge-patch+json"), bearer, json)
    }

    fn attempt(&self, request: Builder, bearer: Option<&str>, body: impl AsSendBody) -> Result<(u16, Vec<u8>), String> {
        let attempt = || -> Result<_, Fault> {
            let request = match bearer {
                Some(token) => request.header("authorization", format!("Bearer {token}")),
                None => request,
            };
            let request = request.body(body)?;
            let reply = read_whole(self.0.send(request, self.0.deadline())?)?;
            Ok((reply.status().as_u16(), reply.into_body()))
        };
        attempt().map_err(|fault| fault.message)
    }
}
