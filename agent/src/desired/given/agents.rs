//! The agent's binaries that a loader in the user data fetches.

use super::ignition;
use crate::base::document::Document;
use crate::config::spec::Source;
use crate::remote::load::ParsedUserData;

/// Where an Ignition config puts the loader.
const SCRIPT: &str = "/etc/nodeboot/loader.sh";

/// One architecture's binary.
pub struct Agent {
    pub architecture: &'static str,
    pub sha256: String,
    source: Source,
}

pub fn sources(config: &ParsedUserData) -> Vec<Source> {
    pinned(config).into_iter().map(|agent| agent.source).collect()
}

pub fn pinned(config: &ParsedUserData) -> Vec<Agent> {
    let carried = config.inputs.iter().filter_map(|input| ignition::carried(&input.document, SCRIPT));
    let carried = carried.filter_map(|bytes| ParsedUserData::unpack(&bytes, SCRIPT, None).ok());
    let scripts = Vec::from_iter(carried.flat_map(|script| script.for_cloud_init));
    config.for_cloud_init.iter().chain(&scripts).flat_map(pinned_by).collect()
}

/// Empty, unless the script is a loader.
pub fn pinned_by(script: &Document) -> Vec<Agent> {
    script.text.lines().flat_map(of_settings).collect()
}

/// From `export aarch64='SHA256' from='s3://…' x86_64='SHA256 NAME'`. An object's name is its hash, unless one follows.
fn of_settings(line: &str) -> Vec<Agent> {
    let is_settings = line.starts_with("export ") && line.contains(" from='s3://");
    if !is_settings {
        return Vec::new();
    }
    let words = shlex::split(line).unwrap_or_default();
    let value = |name: &str| words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    let agent = |architecture| {
        let pin = value(architecture)?;
        let source = Source::new(format!("{}/{}", value("from")?, pin.rsplit(' ').next()?));
        Some(Agent { architecture, sha256: pin.split(' ').next()?.into(), source })
    };
    ["x86_64", "aarch64"].into_iter().filter_map(agent).collect()
}
