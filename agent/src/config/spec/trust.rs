//! Certificate authorities for the distribution's store.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Field, is_default, keyed_by};
use super::file::File;
use super::source::Source;
use super::value::{NodePath, Opaque, Sha256, Sha512};
use crate::base::limits::TRUST_BYTES;

/// Holds a file for each authority. Where the store is, and so where they go from here, depends on the image.
pub const TRUST_DIRECTORY: &str = "/etc/nodeboot/trust";

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "One or more certificates in PEM, from `content` or from a `source`.")]
pub struct TrustAnchor {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// A URL, or a path relative to this document.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub source: Field<Source>,
    /// The hash of the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    /// The hash of the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha512: Option<Sha512>,
    /// The source is a sealed file. It is opened as it arrives, and that alone makes nothing a secret. `pack` sets this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sealed: bool,
    /// Drops the inherited authority with this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
    /// As a file's.
    #[serde(skip)]
    pub is_beside_document: bool,
}

impl TrustAnchor {
    pub fn file(&self) -> File {
        File {
            path: NodePath::trusted(format!("{TRUST_DIRECTORY}/{}.pem", self.name)),
            content: self.content.as_ref().map(Opaque::new),
            source: self.source.clone(),
            sha256: self.sha256.clone(),
            sha512: self.sha512.clone(),
            sealed: self.sealed,
            skip: self.skip,
            is_beside_document: self.is_beside_document,
            ..File::default()
        }
    }

    pub fn check(&self) -> Result<(), String> {
        let name = &self.name;
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_plain || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || name.len() > 100 {
            let shown = name.escape_debug();
            return Err(format!("`{shown}` is not an authority's name; use up to 100 letters, digits and -_."));
        }
        let checked = match (&self.content, self.source.get()) {
            _ if self.skip => Ok(()),
            (None, None) => Err("needs `content` or `source`".into()),
            (Some(_), Some(_)) => Err("has both `content` and `source`; keep one".into()),
            (Some(_), None) if self.sha256.is_some() || self.sha512.is_some() || self.sealed => {
                Err("has `content`, and a hash or `sealed`, which goes only with `source`; remove it".into())
            }
            (Some(content), None) => certificates(content.as_bytes()).map(drop),
            (None, Some(_)) => Ok(()),
        };
        checked.map_err(|why| format!("the authority `{name}` {why}"))
    }
}

/// The name of the authority that is kept at this path.
pub fn authority_at(path: &str) -> Option<&str> {
    path.strip_prefix(TRUST_DIRECTORY)?.strip_prefix('/')?.strip_suffix(".pem").filter(|name| !name.contains('/'))
}

/// Each certificate of a PEM text, as DER. The error is the end of a sentence about the text.
pub fn certificates(pem: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    if pem.len() as u64 > TRUST_BYTES {
        return Err("is past the limit of 1 MiB; give only the certificates, or split them".into());
    }
    let text = String::from_utf8_lossy(pem);
    if text.contains("PRIVATE KEY-----") {
        return Err("holds a private key; give only the certificate".into());
    }
    let lines: String = text.trim_start_matches('\u{FEFF}').lines().flat_map(|line| [line.trim(), "\n"]).collect();
    let is_x509 = |der: &CertificateDer<'_>| rustls::RootCertStore::empty().add(der.clone()).is_ok();
    match CertificateDer::pem_slice_iter(lines.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(all) if all.is_empty() => {
            Err("holds no certificate in PEM; convert DER with `openssl x509 -inform der -in FILE`".into())
        }
        Ok(all) if all.iter().all(is_x509) => Ok(all.iter().map(|der| der.to_vec()).collect()),
        _ => Err("holds a damaged certificate; copy it again, whole".into()),
    }
}

keyed_by!(name: TrustAnchor);
