//! The stub: the pinned document, and the settings that must work before it is fetched.

use super::Destination;
use super::artifact::Artifact;
use super::bundle::as_yaml;
use crate::base::error::{Context, Result};
use crate::base::limits::USER_DATA_BYTES;
use crate::base::problem::{Place, Problems};
use crate::config::spec::{Designation, Field, Layer, Reach, ReporterType};
use crate::remote::seal::Header;

pub const TOO_LARGE: &str = "`report` and `proxy` would not fit in user data; shorten them";
/// More than the rest of a stub can take.
const HEAD_BYTES: usize = 2048;

/// `sealed_with` is the header of a document that is sealed.
pub fn text(
    to: &Destination,
    document: &Artifact,
    sealed_with: Option<&Header>,
    name: Option<&Designation>,
    revision: &Designation,
    settings: &str,
) -> Result<String> {
    let (source, sha256) = (to.source(&document.sha256), &document.sha256);
    let name = name.map(|name| format!("name: \"{name}\", ")).unwrap_or_default();
    let data_key = sealed_with.map(Header::to_base64).transpose().context(|| "cannot write the stub".into())?;
    let sealed = data_key.map(|data_key| format!("    sealed: true\n    dataKey: {data_key}\n")).unwrap_or_default();
    Ok(format!(
        "#!/usr/bin/nodeboot\napiVersion: nodeboot/v1\nkind: Node\nmetadata: {{{name}revision: \"{revision}\"}}\n\
         include:\n  - source: {source}\n    sha256: {sha256}\n{sealed}{settings}"
    ))
}

/// The stub's lines for `report`, `proxy` and `fetch`. A webhook stays in the document, which seals its credential or names a var for it.
pub fn settings(merged: &Layer, problems: &mut Problems) -> Result<String> {
    let mut kept = Layer { report: merged.report.clone(), fetch: merged.fetch.clone(), ..Layer::default() };
    if let Some(reporters) = kept.report.get_mut() {
        reporters.retain(|reporter| reporter.r#type != ReporterType::Webhook);
    }
    match merged.proxy.located() {
        Some(proxy) if proxy.reach < Reach::Node => problems.warn(
            &proxy.place,
            "this proxy is not known until the document has been fetched; if S3 needs it too, add a `proxy` section",
        ),
        _ => kept.proxy = merged.proxy.clone(),
    }
    warn_of_credentials(&kept, problems);

    let mut lines = String::new();
    let sections = serde_json::to_value(&kept).unwrap_or_default();
    for name in ["report", "proxy", "fetch"] {
        if let Some(section) =
            sections.get(name).filter(|section| section.as_object().is_none_or(|map| !map.is_empty()))
        {
            lines += &format!("{name}: {}\n", as_yaml(section, serde_json::to_string)?);
        }
    }
    if lines.len() + HEAD_BYTES > USER_DATA_BYTES {
        problems.error(&Place::whole("the stub"), TOO_LARGE);
    }
    Ok(lines)
}

fn warn_of_credentials(kept: &Layer, problems: &mut Problems) {
    const READERS: &str = "goes into the stub, which anyone who may describe the instance can read";
    let urls = kept.proxy.get().into_iter().flat_map(|proxy| [&proxy.http, &proxy.https]).filter_map(Field::located);
    for url in urls.filter(|url| url.expose().contains('@')) {
        problems.warn(&url.place, format!("the proxy's password {READERS}"));
    }
}
