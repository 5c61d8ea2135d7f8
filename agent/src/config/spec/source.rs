//! Where bytes come from, and how they are checked.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use indexmap::IndexMap;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use super::field::is_default;
use super::headers::{self, Headers};
use super::value::{Opaque, Sha256, Sha512, written_as_text};

/// A source as written: it may be relative, and may hold facts.
/// It prints without the parts that can be secret.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Source {
    text: String,
    scheme: Scheme,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Scheme {
    /// It has none.
    #[default]
    Relative,
    S3,
    Arn,
    Http,
    Https,
    Data,
    File,
    Ssm,
    SecretsManager,
    Unknown,
}

impl Scheme {
    fn of(text: &str) -> Self {
        // One letter is a Windows drive.
        let is_url = |name: &str| text.get(name.len()..).is_some_and(|rest| rest.starts_with("://"));
        let is_scheme = |name: &&str| {
            name.len() > 1 && name.chars().all(|c| c.is_ascii_alphanumeric() || ("+-.".contains(c) && is_url(name)))
        };
        let Some(name) = text.split_once(':').map(|(name, _)| name).filter(is_scheme) else { return Self::Relative };
        match name.to_ascii_lowercase().as_str() {
            "s3" => Self::S3,
            "arn" => Self::Arn,
            "http" => Self::Http,
            "https" => Self::Https,
            "data" => Self::Data,
            "file" => Self::File,
            "ssm" => Self::Ssm,
            "secretsmanager" => Self::SecretsManager,
            _ => Self::Unknown,
        }
    }
}

/// A source that is absolute and filled in, taken apart.
pub enum Location {
    S3 {
        bucket: String,
        key: String,
        version: Option<String>,
    },
    /// An S3 object or access point object, by its whole ARN.
    S3Arn(String),
    Http(Url),
    Data(Opaque),
    File(PathBuf),
    Ssm(String),
    SecretsManager(String),
}

impl Source {
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        Self { scheme: Scheme::of(&text), text }
    }

    /// `path` must be absolute.
    pub fn from_path(path: &Path) -> Option<Self> {
        Url::from_file_path(path).ok().map(Self::new)
    }

    /// The whole text, with any credentials or data in it.
    pub fn expose(&self) -> &str {
        &self.text
    }

    /// What messages call the document that lives here: a local one goes by its path.
    pub fn origin(&self) -> String {
        match self.local_path() {
            Some(path) => path.display().to_string(),
            None => self.to_string(),
        }
    }

    /// A hash that identifies the source, and gives away no credential in it.
    pub fn key(&self) -> String {
        crate::base::digest::digest([&self.text]).chars().take(32).collect()
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    pub fn has_scheme(&self, schemes: &[Scheme]) -> bool {
        schemes.contains(&self.scheme)
    }

    /// Whether all that comes from here is a secret.
    pub fn is_secret_store(&self) -> bool {
        self.has_scheme(&[Scheme::Ssm, Scheme::SecretsManager])
    }

    /// Whether it is relative to the document at `base`, or a `file://` URL within that document's folder.
    pub fn is_beside(&self, base: Option<&Source>) -> bool {
        match (self.local_path(), base.and_then(Self::local_path)) {
            (Some(path), Some(document)) => {
                document.parent().is_some_and(|folder| folder.parent().is_some() && path.starts_with(folder))
            }
            _ => self.scheme() == Scheme::Relative,
        }
    }

    /// The path of a `file://` URL.
    fn local_path(&self) -> Option<PathBuf> {
        if self.scheme == Scheme::File { file_path(&self.text) } else { None }
    }

    /// Makes a relative source absolute, against the URL of the document that names it.
    ///
    /// A URL library would encode the braces of facts, and tidy S3 keys that must stay as they are.
    pub fn resolve(&mut self, base: Option<&Source>) -> Result<(), String> {
        if self.scheme() != Scheme::Relative {
            return Ok(());
        }
        // Taken for a path, a mistyped URL would be quoted with its password.
        if self.text.split_once("//").is_some_and(|(_, rest)| has_password(rest)) {
            return self.locate().map(drop);
        }
        let base_parts = if self.text.is_empty() { None } else { base.and_then(Self::scheme_host_and_path) };
        let Some((scheme, host, path)) = base_parts else {
            return Err(format!(
                "`{self}` is relative, and this document has no URL of its own to start from; \
                 write a whole URL, such as s3://BUCKET/KEY or file:///PATH"
            ));
        };
        let mut names: Vec<&str> = path.split('/').collect();
        if self.text.starts_with('/') {
            names.clear();
        } else {
            // The last name is the document's own.
            names.pop();
        }
        for name in self.text.trim_start_matches('/').split('/') {
            match name {
                "." => {}
                ".." => {
                    names.pop();
                }
                _ => names.push(name),
            }
        }
        *self = Self::new(format!("{scheme}://{host}/{}", names.join("/")));
        Ok(())
    }

    /// `None` unless this is a URL that a relative source can start from. The query is left out.
    fn scheme_host_and_path(&self) -> Option<(&str, &str, &str)> {
        if !self.has_scheme(&[Scheme::S3, Scheme::Http, Scheme::Https, Scheme::File]) {
            return None;
        }
        let (scheme, rest) = self.text.split('?').next()?.split_once("://")?;
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        Some((scheme, host, path))
    }

    /// A fact's value as it must be written into this source to stay text.
    pub fn escape(value: &str) -> String {
        const RESERVED: &percent_encoding::AsciiSet =
            &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        utf8_percent_encode(value, RESERVED).to_string()
    }

    /// Takes `text`, which is this source with values filled in. A value may not add `..` to the path, since a web
    /// server and a file system follow that however it is encoded.
    pub fn filled(&self, text: String) -> Result<Self, String> {
        let dots = |text: &str| {
            let path = percent_decode_str(text.split('?').next().unwrap_or_default()).decode_utf8_lossy();
            path.split(['/', '\\']).filter(|name| matches!(*name, "." | "..")).count()
        };
        if self.has_scheme(&[Scheme::Http, Scheme::Https, Scheme::File, Scheme::Relative])
            && dots(&text) > dots(&self.text)
        {
            return Err(
                "a value puts `.` or `..` into this source's path, which would lead elsewhere; change it".into()
            );
        }
        Ok(Self::new(text))
    }

    pub fn locate(&self) -> Result<Location, String> {
        let wrong = |form: &str| format!("`{self}` is not a usable source; write {form}");
        let rest = self.text.split_once("://").map_or("", |(_, rest)| rest);
        let name = |form| decode(rest).filter(|name| !name.is_empty()).ok_or_else(|| wrong(form));
        match self.scheme {
            Scheme::S3 => locate_s3(rest).ok_or_else(|| wrong("s3://BUCKET/KEY, with ?versionId=ID or no query")),
            Scheme::Arn if self.text.split(':').nth(2) == Some("s3") && self.text.contains('/') => {
                Ok(Location::S3Arn(self.text.clone()))
            }
            Scheme::Http | Scheme::Https => {
                Url::parse(&self.text).map(Location::Http).map_err(|_| wrong("https://HOST/PATH"))
            }
            Scheme::Data => locate_data(&self.text).ok_or_else(|| wrong("data:,TEXT or data:;base64,BASE64")),
            Scheme::File => {
                file_path(&self.text).map(Location::File).ok_or_else(|| wrong("file:///PATH, with three slashes"))
            }
            Scheme::Ssm | Scheme::SecretsManager if rest.contains('#') => Err(format!(
                "`{self}` has a `#`, which no name there can hold; to take one value of a JSON secret, use `key`"
            )),
            Scheme::Ssm => name("ssm://NAME").map(Location::Ssm),
            Scheme::SecretsManager => name("secretsmanager://ID").map(Location::SecretsManager),
            _ => Err(wrong("an s3://, https://, http://, data:, file://, ssm:// or secretsmanager:// URL")),
        }
    }
}

fn decode(text: &str) -> Option<String> {
    percent_decode_str(text).decode_utf8().ok().map(String::from)
}

fn locate_s3(rest: &str) -> Option<Location> {
    let (path, version) = match rest.split_once('?') {
        Some((path, query)) => {
            let id = query.strip_prefix("versionId=").filter(|id| !id.is_empty())?;
            (path, Some(decode(id)?))
        }
        None => (rest, None),
    };
    let (bucket, key) = path.split_once('/')?;
    let is_bucket = !bucket.is_empty() && bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    let key = decode(key).filter(|key| (1..=1024).contains(&key.len()))?;
    is_bucket.then(|| Location::S3 { bucket: bucket.into(), key, version })
}

fn locate_data(url: &str) -> Option<Location> {
    // The library would end the data at a `#`, and a script's first line with it.
    let (bytes, _) = data_url::DataUrl::process(&url.replace('#', "%23")).ok()?.decode_to_vec().ok()?;
    Some(Location::Data(Opaque::new(bytes)))
}

fn file_path(url: &str) -> Option<PathBuf> {
    let url = Url::parse(&url.replace('#', "%23").replace('?', "%3F")).ok()?;
    url.to_file_path().ok()
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.text.split_once("://").map_or("", |(_, rest)| rest);
        match self.scheme {
            Scheme::Data => f.write_str("data:…"),
            // These may have `:` and `@` in their names.
            Scheme::Arn | Scheme::Ssm | Scheme::SecretsManager => f.write_str(&self.text),
            Scheme::S3 | Scheme::File if !has_password(path) => f.write_str(&self.text),
            Scheme::Relative if !self.text.contains("//") => f.write_str(&self.text),
            _ => f.write_str(&without_secrets(&self.text)),
        }
    }
}

/// `address` is what follows a URL's scheme. A password that was not encoded may hold any character.
fn has_password(address: &str) -> bool {
    address.rsplit_once('@').is_some_and(|(login, _)| login.split('/').next().is_some_and(|start| start.contains(':')))
}

/// A URL, or what was meant as one, without its login and its query.
pub fn without_secrets(url: &str) -> String {
    let slashes = url.find('/').filter(|at| {
        let (name, rest) = url.split_at(*at);
        let is_word = name.trim_end_matches(':').chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
        is_word && (name.ends_with(':') || rest.starts_with("//"))
    });
    let address = match slashes {
        Some(at) => url.split_at(at).1.trim_start_matches('/'),
        None => url,
    };
    let (scheme, _) = url.split_at(url.len() - address.len());
    let host_end = if has_password(address) { address.len() } else { address.find('/').unwrap_or(address.len()) };
    let (login_and_host, _) = address.split_at(host_end);
    let host_start = login_and_host.rfind('@').map_or(0, |at| at + 1);
    let (login, address) = address.split_at(host_start);
    match address.split_once('?') {
        // The `@` may lie in the query, and then what follows it is a part of the query too.
        _ if login.contains('?') => format!("{scheme}…"),
        Some((address, _)) => format!("{scheme}{address}?…"),
        None => format!("{scheme}{address}"),
    }
}

/// `text` less the user and password of each URL in it.
pub fn without_passwords(text: &str) -> String {
    let mut pieces = text.split("://");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |cleaned, piece| {
        let authority = piece.split(|c: char| c.is_whitespace() || "/\"".contains(c)).next().unwrap_or_default();
        match authority.rfind('@').and_then(|at| piece.get(at..)) {
            Some(rest) => format!("{cleaned}://[secret]{rest}"),
            None => format!("{cleaned}://{piece}"),
        }
    })
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Source {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self::new(text.trim()))
    }
}

written_as_text!(Source, {"type": "string"}, |source: &Source| source.text.clone());

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    Gzip,
}

/// A source with what it takes to fetch and check it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Resource {
    /// A URL, or a path relative to this document.
    pub source: Source,
    /// The hash of the bytes as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    /// The hash of the bytes as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha512: Option<Sha512>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression: Option<Compression>,
    /// Sent with an http or https request.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub headers: Headers,
    /// The source is a sealed file. It is opened as it arrives, and that alone makes nothing a secret. `pack` sets this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sealed: bool,
    /// The start of that sealed file, in base64, so that KMS can be asked while it is fetched. `pack` sets this.
    #[serde(rename = "dataKey", skip_serializing_if = "Option::is_none")]
    pub data_key: Option<String>,
    /// Ignition's hashes cover the bytes after decompression.
    #[serde(skip)]
    pub hash_covers_unpacked: bool,
}

impl Resource {
    pub fn new(source: Source) -> Self {
        Self { source, ..Self::default() }
    }

    /// The rules of a native document, once the source is absolute.
    pub fn check(&self) -> Result<(), String> {
        let source = &self.source;
        if source.has_scheme(&[Scheme::Http]) && self.sha256.is_none() && self.sha512.is_none() {
            Err(format!("anyone on the path can change {source}; pin it with `sha256`, or use https"))
        } else if !self.headers.is_empty() && !source.has_scheme(&[Scheme::Http, Scheme::Https]) {
            Err("`headers` go only with an http or https source; remove them".into())
        } else {
            headers::check(&self.headers)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(source: &str, base: &str) -> String {
        let mut source = Source::new(source);
        source.resolve(Some(&Source::new(base))).unwrap();
        source.text
    }

    #[test]
    fn relative_sources_start_from_their_document() {
        assert_eq!(resolved("d.yaml", "s3://b/prod/w.yaml?versionId=a/b"), "s3://b/prod/d.yaml");
        assert_eq!(resolved("../{{ instance.zone }}/x", "https://h/a/b/c"), "https://h/a/{{ instance.zone }}/x");
        assert_eq!(resolved("./x", "s3://b/a//b/c"), "s3://b/a//b/x");
        assert_eq!(resolved("/opt/x", "file:///etc/a.yaml"), "file:///opt/x");
        assert_eq!(resolved("../../../x", "s3://b/a/c"), "s3://b/x");
        assert_eq!(resolved("S3://o/k", "file:///a"), "S3://o/k");
        assert!(Source::new("x").resolve(None).is_err());
        assert!(Source::new("x").resolve(Some(&Source::new("ssm:///a/b"))).is_err());
    }

    #[test]
    fn s3_keys_are_decoded_once_and_never_tidied() {
        let Ok(Location::S3 { bucket, key, version }) = Source::new("s3://b/a b+%2541#//../x?versionId=v%2B").locate()
        else {
            panic!("not an S3 source");
        };
        assert_eq!((&*bucket, &*key, version.as_deref()), ("b", "a b+%41#//../x", Some("v+")));
        for wrong in ["s3://b", "s3://b/", "s3:///k", "s3://a@b/k", "s3://b/k?versionid=1", "ftp://h/x", "file://x/y"] {
            assert!(Source::new(wrong).locate().is_err(), "{wrong}");
        }
    }

    #[test]
    fn data_keeps_a_hash_sign() {
        let Ok(Location::Data(bytes)) = Source::new("data:,#!/bin/sh%0A").locate() else { panic!("not data") };
        assert_eq!(bytes.expose(), b"#!/bin/sh\n");
    }

    #[test]
    fn sources_print_without_their_secrets() {
        for (written, shown) in [
            ("https://me:pw@h/a?sig=s", "https://h/a?…"),
            ("https://token@h/a@b", "https://h/a@b"),
            ("https://me:p/w@rd@h/a", "https://h/a"),
            ("https://h:8443/a?to=a@b&sig=s", "https://…"),
            ("htps://me:pw@h/a?sig=s", "htps://h/a?…"),
            ("https:/me:pw@h/a", "https:/h/a"),
            ("https//me:pw@h/a", "https//h/a"),
            ("me:p/w@h/a", "h/a"),
            ("s3://id:k/ey@b/k", "s3://b/k"),
            ("s3://b/a:b@c?versionId=1", "s3://b/a:b@c?versionId=1"),
            ("units/getty@.service", "units/getty@.service"),
        ] {
            assert_eq!(Source::new(written).to_string(), shown);
        }
        assert_eq!(format!("{:?}", Source::new("data:,secret")), "data:…");
    }
}
