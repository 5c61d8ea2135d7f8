//! The agent's binaries that a loader in the user data fetches.

use super::ignition;
use crate::config::spec::Source;
use crate::remote::load::Config;

/// Where an Ignition config puts the loader.
const SCRIPT: &str = "/etc/nodeboot/loader.sh";

pub fn sources(config: &Config) -> Vec<Source> {
    let carried = config.inputs.iter().filter_map(|input| ignition::carried(&input.document, SCRIPT));
    let carried = carried.filter_map(|bytes| Config::unpack(&bytes, SCRIPT, None).ok());
    let scripts = Vec::from_iter(carried.flat_map(|script| script.for_cloud_init));
    config.for_cloud_init.iter().chain(&scripts).flat_map(|script| script.text.lines()).flat_map(of_settings).collect()
}

/// From `export aarch64='SHA256' from='s3://…' x86_64='SHA256 NAME'`. An object's name is its hash, unless one follows.
fn of_settings(line: &str) -> Vec<Source> {
    let is_settings = line.starts_with("export ") && line.contains(" from='s3://");
    let words = is_settings.then(|| shlex::split(line)).flatten().unwrap_or_default();
    let value = |name: &str| words.iter().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    let source = |pin: &str| Some(Source::new(format!("{}/{}", value("from")?, pin.rsplit(' ').next()?)));
    ["x86_64", "aarch64"].into_iter().filter_map(value).filter_map(source).collect()
}
