//! User data for an image that lacks the agent: the loader, then the stub. The Terraform module fills the same templates.

use std::collections::BTreeMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::Destination;
use super::agents::Agents;
use crate::base::error::{Context, Result};
use crate::config::spec::{Designation, Layer, ProxyReach, ReporterType};

const SCRIPT: &str = include_str!("../../../../packaging/terraform/loader/loader.sh");
const MIME: &str = include_str!("../../../../packaging/terraform/loader/cloud-init.mime");
const IGNITION: &str = include_str!("../../../../packaging/terraform/loader/ignition.json");

/// What reads the user data on the image.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Provisioner {
    /// Amazon Linux, Ubuntu and most others
    CloudInit,
    /// Flatcar and Fedora CoreOS
    Ignition,
}

pub fn user_data(
    stub: &str,
    agents: &Agents,
    to: &Destination,
    merged: &Layer,
    (name, revision): (Option<&Designation>, Option<&Designation>),
    reader: Provisioner,
) -> Result<String> {
    let prefix = if reader == Provisioner::Ignition { "/opt" } else { "/usr" };
    let mut settings = network(merged);
    settings.extend([("from", to.content_folder()), ("prefix", prefix.into())]);
    settings.extend(agents.iter().map(|(architecture, agent)| (*architecture, agent.sha256.to_string())));
    if let Some(url) = report_url(merged) {
        let [name, revision] = [name, revision].map(|text| text.map(ToString::to_string).unwrap_or_default());
        settings.extend([("report", url.into()), ("name", name), ("revision", revision)]);
    }
    let script = script(&settings);
    Ok(match reader {
        Provisioner::CloudInit => MIME.replace("@LOADER@", &script).replace("@STUB@", &ascii(stub)),
        Provisioner::Ignition => {
            IGNITION.replace("@LOADER@", &compressed(&script)?).replace("@STUB@", &compressed(stub)?)
        }
    })
}

/// Where the loader stores its own failure. cloud-init would damage a URL that is not ASCII.
fn report_url(merged: &Layer) -> Option<&str> {
    let first =
        merged.report.entries().iter().find(|reporter| reporter.r#type == ReporterType::S3 && !reporter.skip)?;
    Some(first.url.as_ref()?.expose()).filter(|url| url.is_ascii())
}

/// As gzip, in base64.
fn compressed(text: &str) -> Result<String> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    let packed = gzip.write_all(text.as_bytes()).and_then(|()| gzip.finish());
    Ok(BASE64_STANDARD.encode(packed.context(|| "cannot compress the user data".into())?))
}

/// cloud-init damages a part that is not ASCII. A stub's other characters all stand within double quotes.
fn ascii(stub: &str) -> String {
    stub.chars().map(|c| if c.is_ascii() { c.into() } else { format!("\\U{:08x}", u32::from(c)) }).collect()
}

/// The stub's `proxy` and `fetch`, as the variables that curl and the script read.
fn network(merged: &Layer) -> BTreeMap<&'static str, String> {
    let fetch = merged.fetch.clone().or_default();
    let switches = [("AWS_USE_FIPS_ENDPOINT", &fetch.fips), ("AWS_USE_DUALSTACK_ENDPOINT", &fetch.dual_stack)];
    let mut settings: BTreeMap<_, _> =
        switches.into_iter().filter_map(|(name, on)| Some((name, on.get()?.to_string()))).collect();
    let Some(proxy) = merged.proxy.get().filter(|proxy| proxy.reach == ProxyReach::Node) else { return settings };
    let urls = [("http_proxy", &proxy.http), ("https_proxy", &proxy.https)];
    let urls: Vec<_> = urls.into_iter().filter_map(|(name, url)| Some((name, url.get()?.expose().into()))).collect();
    if !urls.is_empty() {
        let direct = [&["localhost", "127.0.0.1", "::1"], &proxy.exempt()[..]].concat();
        // curl knows `*` only when it stands alone.
        let direct = if direct.contains(&"*") { "*".into() } else { direct.join(",").replace("*.", ".") };
        settings.extend(urls.into_iter().chain([("no_proxy", direct)]));
    }
    settings
}

fn script(settings: &BTreeMap<&str, String>) -> String {
    let quoted = settings.iter().map(|(name, value)| format!(" {name}='{}'", value.replace('\'', r"'\''")));
    let is_comment = |line: &str| line.trim() == "#" || line.trim_start().starts_with("# ");
    let code: String = SCRIPT.lines().filter(|line| !is_comment(line)).flat_map(|line| [line, "\n"]).collect();
    code.replace("@SETTINGS@", &format!("export{}", quoted.collect::<String>()))
}
