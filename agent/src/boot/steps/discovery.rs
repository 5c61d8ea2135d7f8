//! kubeadm's discovery: the cluster's CA, from a server that cannot be trusted until then.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;

use crate::base::error::{Error, Result};
use crate::base::paths;
use crate::boot::machine::Machine;
use crate::config::spec::{Certificate, Opaque, Timeout};
use crate::config::yaml::key::Key;
use crate::desired::kube::Discovery;
use crate::desired::model::Startup;
use crate::host::poll::{self, Check};
use crate::remote::net::{Probe, pinned_certificates};
use crate::write::undo::{Undo, UndoEntry};

const CLUSTER_INFO: &str = "api/v1/namespaces/kube-public/configmaps/cluster-info";
const AUTHORITY: &str = "clusters.0.cluster.certificate-authority-data";

/// Stores the CA, unless the one that is stored still has a pin. The token goes nowhere.
pub fn discover(startup: &Startup, machine: &Machine) -> Result<()> {
    let Some(cluster) = &startup.membership else { return Ok(()) };
    let Some(discovery) = &cluster.discovery else { return Ok(()) };
    let stored = machine.root.read(cluster.ca_file.as_str())?.unwrap_or_default();
    if !machine.has_services() || pinned_certificates(&stored, &discovery.pins).is_ok() {
        return Ok(());
    }
    let token = BootstrapToken::read(discovery, machine)?;
    let probe = Probe::unverified(&startup.network);
    let url = format!("{}/{CLUSTER_INFO}", cluster.endpoint.trim_end_matches('/'));
    let timeout = startup.wait.as_ref().map_or(Timeout::minutes(5), |wait| wait.timeout);
    let found = poll::until(timeout, || -> Result<Check> {
        let info: Value = match probe.get(&url, None) {
            Ok((200, body)) => serde_json::from_slice(&body).unwrap_or_default(),
            Ok((status, _)) => return Ok(Err(format!("it answers {status}; anyone must be allowed to read it"))),
            Err(why) => return Ok(Err(why)),
        };
        let field = |name: &str| info.get("data")?.get(name)?.as_str();
        // The controller signs for a new token only after a moment.
        let Some((kubeconfig, signature)) = field("kubeconfig").zip(field(&format!("jws-kubeconfig-{}", token.id)))
        else {
            let advice = "check that the token exists, may sign, and has not expired";
            return Ok(Err(format!("it is not signed for the token {}; {advice}", token.id)));
        };
        let authority = token.verify(kubeconfig, signature).and_then(|()| pinned_authority(kubeconfig, discovery));
        let authority = authority.map_err(|why| Error::failed(format!("{url} cannot be trusted: {why}")))?;
        machine.store.put_durably(cluster.ca_file.as_str(), authority.as_bytes()).map(Ok)
    })?;
    found.map_err(|why| Error::outside(format!("the cluster's CA could not be had from {url} within {timeout}: {why}")))
}

/// On a running node. Says whether the CA has changed, which kubelet reads only as it starts.
pub fn rediscover(startup: &Startup, machine: &Machine, undo: &mut Undo) -> Result<bool> {
    let pins = startup.membership.as_ref().and_then(|cluster| Some(&cluster.discovery.as_ref()?.pins));
    let Some(pins) = pins else { return Ok(false) };
    if !machine.has_services() {
        return Ok(false);
    }
    let stored = machine.root.text(paths::CLUSTER_CA)?;
    if pinned_certificates(stored.as_bytes(), pins).is_ok() {
        return Ok(false);
    }
    undo.note_durably([UndoEntry::Authority(stored)])?;
    discover(startup, machine)?;
    Ok(true)
}

fn pinned_authority(kubeconfig: &str, discovery: &Discovery) -> Result<String, String> {
    let missing =
        "its kubeconfig has no certificate-authority-data; give cluster.certificateAuthority in place of the pins";
    let data = AUTHORITY.parse::<Key>()?.take(kubeconfig.as_bytes());
    let Certificate(bundle) = data.and_then(|data| data.parse()).map_err(|_| missing)?;
    pinned_certificates(&bundle, &discovery.pins)
        .map_err(|why| format!("{why}; check cluster.caCertHashes and cluster.endpoint"))
}

struct BootstrapToken {
    id: String,
    secret: Opaque,
}

impl BootstrapToken {
    fn read(Discovery { token_file, .. }: &Discovery, machine: &Machine) -> Result<Self> {
        let bytes = machine.root.read(token_file.as_str())?.unwrap_or_default();
        let text = str::from_utf8(&bytes).unwrap_or_default().trim_start_matches('\u{FEFF}').trim();
        let is_word = |word: &str, length| word.len() == length && word.bytes().all(|c| c.is_ascii_alphanumeric());
        let parts = text.split_once('.').filter(|(id, secret)| is_word(id, 6) && is_word(secret, 16));
        parts.map(|(id, secret)| Self { id: id.into(), secret: Opaque::new(secret) }).ok_or_else(|| {
            let form = "six letters or digits, a dot, and sixteen more";
            Error::failed(format!("{token_file} holds no bootstrap token, which is {form}; deliver one in `files`"))
        })
    }

    /// A detached JWS. The algorithm is always HS256, whatever its header may claim.
    fn verify(&self, content: &str, signature: &str) -> Result<(), String> {
        let verified = || {
            let (header, tag) = signature.split_once("..")?;
            let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(content));
            let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.expose());
            hmac::verify(&key, signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(tag).ok()?).ok()
        };
        verified().ok_or_else(|| {
            format!("its signature is not that of the token {}; check the token and cluster.endpoint", self.id)
        })
    }
}
