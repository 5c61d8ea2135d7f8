//! Whom a TLS client believes, and who it says it is.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_cert_signed_by_trust_anchor};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::config::spec::Sha256;

type Certificates = Vec<CertificateDer<'static>>;

/// As in the AWS CLI, `AWS_CA_BUNDLE` takes the place of the system's authorities.
static SYSTEM: LazyLock<Result<Certificates, String>> = LazyLock::new(|| {
    let Some(path) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) else {
        return Ok(rustls_native_certs::load_native_certs().certs);
    };
    let found = std::fs::read(&path).map_err(|error| error.to_string()).and_then(|pem| certificates(&pem));
    found.map_err(|cause| format!("AWS_CA_BUNDLE names {}: {cause}", Path::new(&path).display()))
});

#[derive(Clone, Default)]
pub struct Trust {
    pub authorities: Certificates,
    pub without_system: bool,
    /// Any server is taken for the one that was meant.
    pub skips_verification: bool,
    pub client: Option<Arc<CertifiedKey>>,
}

impl Trust {
    /// Reads the system's authorities, which takes a while.
    pub fn load(&self) -> Result<ClientConfig, String> {
        let mut listed = self.authorities.clone();
        if !self.without_system {
            listed.extend(SYSTEM.clone()?);
        }
        let mut roots = RootCertStore::empty();
        let provider = Arc::new(default_provider());
        roots.add_parsable_certificates(listed.iter().map(|der| der.as_ref().into()));
        let chains = if self.skips_verification {
            None
        } else {
            let why_unusable = if self.without_system {
                "the certificate authority is damaged"
            } else {
                "this machine trusts no certificate authority; install its ca-certificates package"
            };
            let built = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
            Some(built.map_err(|_| why_unusable)?)
        };
        let verifier = Verifier { chains, listed, algorithms: provider.signature_verification_algorithms };
        let config = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.map_err(|error| error.to_string())?;
        let config = config.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match &self.client {
            Some(client) => config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(client.clone()))),
            None => config.with_no_client_auth(),
        })
    }
}

fn without_byte_order_mark(pem: &[u8]) -> &[u8] {
    pem.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(pem)
}

pub fn certificates(pem: &[u8]) -> Result<Certificates, String> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_byte_order_mark(pem)).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| "it holds no certificate in PEM".into())
}

pub fn to_pem(certificate: &[u8]) -> String {
    let lines: String = certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

/// Those whose public keys have one of the hashes, as PEM. Any other is left out, since nothing vouches for it.
pub fn pinned_certificates(pem: &[u8], pins: &[Sha256]) -> Result<String, String> {
    let mut kept = String::new();
    let mut found = Vec::new();
    for der in certificates(pem)? {
        let key = ParsedCertificate::try_from(&der).map_err(|_| "its CA is damaged")?.subject_public_key_info();
        let hash = digest(&SHA256, &key);
        if pins.iter().any(|pin| pin.0.as_slice() == hash.as_ref()) {
            kept += &to_pem(&der);
        }
        found.push(format!("sha256:{}", hex::encode(hash)));
    }
    found.truncate(3);
    if kept.is_empty() {
        Err(format!("its CA has the hash {}, which is not pinned", found.join(" or ")))
    } else {
        Ok(kept)
    }
}

/// When the first certificate is valid. `None` if it cannot be read, as one of X.509 version 1 cannot.
pub fn validity(pem: &[u8]) -> Option<RangeInclusive<SystemTime>> {
    let certificate = certificates(pem).ok()?.into_iter().next()?;
    let parsed = ParsedCertificate::try_from(&certificate).ok()?;
    let roots = RootCertStore::empty();
    // The library gives the dates only in its errors, so it is asked about the first and the last moment.
    let limit_from = |seconds: u64| {
        let moment = UnixTime::since_unix_epoch(Duration::from_secs(seconds));
        match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, &[], moment, &[]) {
            Err(Error::InvalidCertificate(
                CertificateError::NotValidYetContext { not_before: limit, .. }
                | CertificateError::ExpiredContext { not_after: limit, .. },
            )) => UNIX_EPOCH.checked_add(Duration::from_secs(limit.as_secs())),
            _ => None,
        }
    };
    Some(limit_from(0).unwrap_or(UNIX_EPOCH)..=limit_from(u64::MAX)?)
}

pub fn client_identity(chain: &[u8], key: &[u8]) -> Result<Arc<CertifiedKey>, String> {
    let key = PrivateKeyDer::from_pem_slice(without_byte_order_mark(key))
        .map_err(|_| "its key is not a private key in PEM")?;
    let key = default_provider().key_provider.load_private_key(key);
    let identity = CertifiedKey::new(certificates(chain)?, key.map_err(|error| format!("its key: {error}"))?);
    // The library's own check parses the certificate, and refuses X.509 version 1, which API servers take.
    let fits = identity.key.public_key().zip(identity.cert.first()).is_none_or(|(public, certificate)| {
        certificate.windows(public.len().max(1)).any(|bytes| bytes == public.as_ref())
    });
    if !fits {
        return Err("it was made for another key".into());
    }
    Ok(identity.into())
}

/// Also takes a server's certificate that is itself listed as an authority, as kubelet and Ignition do.
#[derive(Debug)]
struct Verifier {
    /// `None` takes any certificate.
    chains: Option<Arc<WebPkiServerVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
    listed: Certificates,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The dates are checked before either of these can be found. `Other` is an authority in a server's place.
            Err(Error::InvalidCertificate(CertificateError::Other(_) | CertificateError::UnknownIssuer))
                if self.listed.contains(certificate) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
