//! A source with its hash, compression and headers: Ignition's rules for it, and its form in the spec.

use std::collections::HashSet;

use super::config::{given, v3};
use super::data_url;
use super::version::IgnitionVersion;
use crate::config::spec::{Compression, Location, Opaque, Resource, Scheme, Source, headers};
use crate::config::userdata::is_gzip;

/// The field that is wrong, and why.
pub type FieldError = (&'static str, String);

/// What a resource stands for.
pub enum ResourceContents {
    Absent,
    Inline(Opaque),
    Fetched(Resource),
}

fn hash(resource: &v3::Resource) -> Option<&str> {
    resource.verification.as_ref()?.hash.as_deref()
}

/// All but the inside of a data URL, which `contents` checks as it decodes.
pub fn check(resource: &v3::Resource, version: IgnitionVersion) -> Result<(), FieldError> {
    let source = resource.source.as_deref();
    if let Some(source) = given(&resource.source).filter(|source| !source.starts_with("data:")) {
        check_source(&Source::new(source), version).map_err(|message| ("source", message))?;
    }
    if given(&resource.compression).is_some_and(|compression| compression != "gzip") {
        return Err(("compression", "the only `compression` is gzip".into()));
    }
    if let Some(hash) = hash(resource) {
        let wrong = |message: &str| Err(("verification.hash", message.into()));
        set_hash(&mut Resource::default(), hash)?;
        if source.is_none() {
            return wrong("this hash has no `source` to check; add one, or remove the hash");
        } else if hash.starts_with("sha256") && version < IgnitionVersion(3, 1) {
            return wrong("sha256 needs spec 3.1; use sha512, or raise `ignition.version`");
        }
    }
    let mut names = HashSet::new();
    for header in resource.http_headers.iter().flatten() {
        let name = header.name.escape_debug();
        let message = if !source.is_some_and(|source| source.starts_with("http://") || source.starts_with("https://")) {
            "`httpHeaders` go only with an http or https source; remove them".into()
        } else if header.name.is_empty() || header.value.as_deref() == Some("") {
            format!("the header `{name}` needs a name and a value that are not empty")
        } else if !names.insert(&header.name) {
            format!("the header `{name}` is listed twice; keep one")
        } else {
            continue;
        };
        return Err(("httpHeaders", message));
    }
    Ok(())
}

fn check_source(source: &Source, version: IgnitionVersion) -> Result<(), String> {
    let since = match source.scheme() {
        Scheme::Http | Scheme::Https => IgnitionVersion(2, 0),
        Scheme::S3 => IgnitionVersion(2, 1),
        Scheme::Arn => IgnitionVersion(3, 4),
        Scheme::Data => return Err("this is not a valid data URL: write `data:` in lower case".into()),
        Scheme::Relative => {
            return Err("a source must be a whole URL, with the scheme data, https, http, s3 or arn".into());
        }
        _ => {
            let name = source.expose().split(':').next().unwrap_or_default().to_ascii_lowercase();
            return Err(format!(
                "the scheme `{name:.20}` is not supported in an Ignition config; use data, https, http, s3 or arn"
            ));
        }
    };
    if version < since {
        return Err(format!("{source} needs spec {since}; raise `ignition.version`"));
    }
    source.locate().map(drop)
}

fn set_hash(resource: &mut Resource, hash: &str) -> Result<(), FieldError> {
    let set = match hash.split_once('-') {
        Some(("sha256", digits)) => digits.parse().map(|digest| resource.sha256 = Some(digest)),
        Some(("sha512", digits)) => digits.parse().map(|digest| resource.sha512 = Some(digest)),
        _ => Err("write a hash as sha512-HEX or sha256-HEX".into()),
    };
    set.map_err(|message| ("verification.hash", message))
}

/// The bytes of a data URL that needs no more work, or else what to fetch.
pub fn contents(resource: &v3::Resource) -> Result<ResourceContents, FieldError> {
    let Some(source) = resource.source.as_deref() else { return Ok(ResourceContents::Absent) };
    let data = if source.is_empty() { Some(",") } else { source.strip_prefix("data:") };
    let inline = data.map(data_url::decode).transpose().map_err(|message| ("source", message))?;
    match inline {
        Some(bytes) if source.is_empty() || (hash(resource).is_none() && given(&resource.compression).is_none()) => {
            Ok(ResourceContents::Inline(bytes))
        }
        _ => to_fetch(resource).map(ResourceContents::Fetched),
    }
}

/// Refuses inline contents that are said to be gzip and are not. That happens when a child gives a file a new
/// source, since the file keeps its parent's `compression`.
pub fn check_packed(resource: &Resource, path: &str) -> Result<(), FieldError> {
    if resource.compression.is_none() {
        return Ok(());
    }
    match resource.source.locate() {
        Ok(Location::Data(bytes)) if !is_gzip(bytes.expose()) => Err((
            "compression",
            format!(
                "the contents of {path} are not gzip, but its `compression` is; a merged config inherits that from \
                 its parent, so write `compression: \"\"` beside the plain source"
            ),
        )),
        _ => Ok(()),
    }
}

pub fn to_fetch(resource: &v3::Resource) -> Result<Resource, FieldError> {
    let is_compressed = given(&resource.source).is_some() && given(&resource.compression).is_some();
    let mut fetched = Resource {
        source: Source::new(given(&resource.source).unwrap_or("data:,")),
        compression: is_compressed.then_some(Compression::Gzip),
        hash_covers_unpacked: true,
        ..Resource::default()
    };
    if let Some(hash) = hash(resource) {
        set_hash(&mut fetched, hash)?;
    }
    for header in resource.http_headers.iter().flatten() {
        let value = header.value.as_ref().ok_or_else(|| {
            let name = header.name.escape_debug();
            ("httpHeaders", format!("the header `{name}` has no `value`, and no parent's header to remove"))
        })?;
        fetched.headers.insert(header.name.clone(), Opaque::new(value));
    }
    headers::check(&fetched.headers).map_err(|message| ("httpHeaders", message))?;
    Ok(fetched)
}
