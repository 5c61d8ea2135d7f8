//! TLS whose certificate authorities are loaded at the first connection that needs them.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use ureq::config::Config;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};
use ureq::unversioned::transport::{ConnectionDetails, Connector, Either, RustlsConnector, Transport};

type Certificates = Vec<Certificate<'static>>;

/// As in the AWS CLI, `AWS_CA_BUNDLE` takes the place of the system's authorities.
static SYSTEM: LazyLock<Result<Certificates, String>> = LazyLock::new(|| {
    let Some(path) = std::env::var_os("AWS_CA_BUNDLE").filter(|path| !path.is_empty()) else {
        return Ok(rustls_native_certs::load_native_certs().certs.iter().map(owned).collect());
    };
    let found = std::fs::read(&path).map_err(|error| error.to_string()).and_then(|pem| certificates(&pem));
    found.map_err(|cause| format!("AWS_CA_BUNDLE names {}: {cause}", Path::new(&path).display()))
});

/// Whom a client believes, and who it says it is.
#[derive(Clone, Default)]
pub struct Trust {
    pub authorities: Certificates,
    pub without_system: bool,
    pub client: Option<ClientCert>,
}

fn owned(der: &CertificateDer<'_>) -> Certificate<'static> {
    Certificate::from_der(der).to_owned()
}

fn parse(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem = pem.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(pem);
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
    all.ok().filter(|all| !all.is_empty()).ok_or_else(|| "it holds no certificate in PEM".into())
}

pub fn certificates(pem: &[u8]) -> Result<Certificates, String> {
    Ok(parse(pem)?.iter().map(owned).collect())
}

pub fn client_identity(chain: &[u8], key: &[u8]) -> Result<ClientCert, String> {
    const NO_KEY: &str = "its key is not a private key in PEM";
    // ureq would panic at a key that does not fit.
    let der = PrivateKeyDer::from_pem_slice(key).map_err(|_| NO_KEY)?;
    rustls::sign::CertifiedKey::from_der(parse(chain)?, der, &rustls::crypto::aws_lc_rs::default_provider())
        .map_err(|error| format!("it cannot be used with its key: {error}"))?;
    Ok(ClientCert::new_with_certs(&certificates(chain)?, PrivateKey::from_pem(key).map_err(|_| NO_KEY)?))
}

pub struct LazyTls {
    trust: Trust,
    base: Config,
    loaded: OnceLock<Result<Config, String>>,
    rustls: RustlsConnector,
}

impl LazyTls {
    pub fn new(trust: Trust, base: Config) -> Self {
        Self { trust, base, loaded: OnceLock::new(), rustls: RustlsConnector::default() }
    }

    fn load(&self) -> Result<Config, String> {
        let mut roots = self.trust.authorities.clone();
        if !self.trust.without_system {
            roots.extend(SYSTEM.clone()?);
        }
        if roots.is_empty() {
            return Err("this machine trusts no certificate authority; install its ca-certificates package".into());
        }
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .root_certs(RootCerts::Specific(roots.into()))
            .client_cert(self.trust.client.clone());
        let config = Config::builder().tls_config(tls.build()).input_buffer_size(self.base.input_buffer_size());
        Ok(config.output_buffer_size(self.base.output_buffer_size()).build())
    }
}

impl<In: Transport> Connector<In> for LazyTls {
    type Out = <RustlsConnector as Connector<In>>::Out;

    fn connect(&self, details: &ConnectionDetails, chained: Option<In>) -> Result<Option<Self::Out>, ureq::Error> {
        if !details.needs_tls() {
            return Ok(chained.map(Either::A));
        }
        let loaded = self.loaded.get_or_init(|| self.load()).as_ref();
        let details = ConnectionDetails {
            config: loaded.map_err(|cause| ureq::Error::Other(cause.as_str().into()))?,
            request_level: false,
            addrs: details.resolver.empty(),
            current_time: details.current_time.clone(),
            run_connector: details.run_connector.clone(),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        };
        self.rustls.connect(&details, chained)
    }
}

impl fmt::Debug for LazyTls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("LazyTls")
    }
}
