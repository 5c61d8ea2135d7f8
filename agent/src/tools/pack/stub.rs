//! The stub: the pinned document or a channel, and the settings that must work before it is fetched.

use super::bundle::as_yaml;
use crate::base::error::Result;
use crate::base::limits::USER_DATA_BYTES;
use crate::base::problem::{Place, Problems};
use crate::config::spec::{ChannelSection, Designation, Field, Layer, ProxyReach, ReporterType};
use crate::remote::channel::Pin;

pub const TOO_LARGE: &str = "`report` and `proxy` would not fit in user data; shorten them";
/// More than the rest of a stub can take.
const HEAD_BYTES: usize = 2048;
const HEAD: &str = "#!/usr/bin/nodeboot\napiVersion: nodeboot/v1\nkind: Node\n";

pub fn pinning(Pin { name, revision, source, sha256, data_key }: &Pin, settings: &str) -> String {
    let name = name.as_ref().map(|name| format!("name: \"{name}\", ")).unwrap_or_default();
    let sealed = data_key.as_ref().map(|key| format!("    sealed: true\n    dataKey: {key}\n")).unwrap_or_default();
    format!(
        "{HEAD}metadata: {{{name}revision: \"{revision}\"}}\n\
         include:\n  - source: {source}\n    sha256: {sha256}\n{sealed}{settings}"
    )
}

pub fn following(
    ChannelSection { source, keys }: &ChannelSection,
    name: Option<&Designation>,
    settings: &str,
) -> String {
    let metadata = name.map(|name| format!("metadata: {{name: \"{name}\"}}\n")).unwrap_or_default();
    let keys = String::from_iter(keys.iter().map(|key| format!("    - {key}\n")));
    format!("{HEAD}{metadata}channel:\n  source: {source}\n  keys:\n{keys}{settings}")
}

/// The stub's lines for `report`, `proxy` and `fetch`. A webhook stays in the document, which seals its credential or names a var for it.
pub fn settings(merged: &Layer, problems: &mut Problems) -> Result<String> {
    let mut kept = Layer { report: merged.report.clone(), fetch: merged.fetch.clone(), ..Layer::default() };
    if let Some(reporters) = kept.report.get_mut() {
        reporters.retain(|reporter| reporter.r#type != ReporterType::Webhook);
    }
    match merged.proxy.located() {
        Some(proxy) if proxy.reach < ProxyReach::Node => problems.warn(
            &proxy.place,
            "this proxy is not known until the document has been fetched; if S3 needs it too, add a `proxy` section",
        ),
        _ => kept.proxy = merged.proxy.clone(),
    }
    warn_of_credentials(&kept, problems);

    let mut lines = String::new();
    let sections = serde_json::to_value(&kept).unwrap_or_default();
    for name in ["report", "proxy", "fetch"] {
        let Some(section) = sections.get(name) else { continue };
        let is_empty = section.as_object().is_some_and(|map| map.is_empty());
        if !is_empty {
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
