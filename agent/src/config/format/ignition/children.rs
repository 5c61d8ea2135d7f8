//! Follows `replace`, `merge` and spec 2's `append`, depth first.

use super::check::Checker;
use super::config::{Config, v3};
use super::version::IgnitionVersion;
use super::{ConfigText, lower, resource};
use crate::base::error::Result;
use crate::base::limits;
use crate::base::problem::{Place, Problems};
use crate::config::format::Children;
use crate::config::spec::{Entries, Located, Merge, Network, Opaque, Resource, Scheme, Source};
use crate::config::userdata;

pub struct ChildResolver<'a> {
    children: &'a dyn Children,
    problems: &'a mut Problems,
    /// The sources of the configs that are being resolved, outermost first.
    chain: Vec<Source>,
    count: usize,
}

impl<'a> ChildResolver<'a> {
    pub fn new(base: Option<&Source>, children: &'a dyn Children, problems: &'a mut Problems) -> Self {
        Self { children, problems, chain: vec![base.cloned().unwrap_or_default()], count: 1 }
    }

    /// `inherited` is the settings of the configs above this one. An error leaves the result incomplete.
    pub fn resolve(&mut self, mut config: Config, inherited: &Network) -> Result<Config> {
        let in_force = |config: &Config| {
            let mut network = inherited.clone();
            network.merge(lower::network(config, &Place::default()));
            network
        };
        let authorities = self.fetchable(std::mem::take(&mut config.authorities));
        if !authorities.is_empty() {
            let bundles = self.children.fetch(&authorities, &in_force(&config))?;
            for (authority, bundle) in authorities.iter().zip(bundles) {
                if let Some(pem) = &bundle
                    && !String::from_utf8_lossy(pem).contains("-----BEGIN CERTIFICATE-----")
                {
                    self.problems.error(&authority.place, format!("{} holds no PEM certificate", authority.source));
                }
                config.bundles.extend(bundle.map(Opaque::new));
            }
        }
        let is_replaced = config.replace.is_some();
        let listed = match config.replace.take() {
            Some(replacement) => vec![replacement],
            None => std::mem::take(&mut config.children),
        };
        let mut references = self.fetchable(listed);
        references.iter_mut().for_each(|reference| ask_for_spec(reference, config.version));
        // A child's CAs and proxy govern the next one's fetch. A run of S3 objects needs neither, and comes at once.
        let is_s3 = |reference: &Located<Resource>| reference.source.has_scheme(&[Scheme::S3, Scheme::Arn]);
        for batch in references.chunk_by(|a, b| is_s3(a) && is_s3(b)) {
            if self.problems.has_errors() || !self.admit(batch) {
                break;
            }
            for (reference, bytes) in batch.iter().zip(self.children.fetch(batch, &in_force(&config))?) {
                let child = bytes.and_then(|bytes| self.parse(&bytes, reference, &config));
                self.chain.push(reference.source.clone());
                let child = child.map(|child| self.resolve(child, &in_force(&config))).transpose()?;
                self.chain.pop();
                if is_replaced {
                    return Ok(child.unwrap_or(Config { version: config.version, ..Config::default() }));
                }
                if let Some(child) = child {
                    config.absorb(child);
                }
            }
        }
        Ok(config)
    }

    fn fetchable(&mut self, listed: Entries<v3::Resource>) -> Entries<Resource> {
        let lower = |Located { value, place }: Located<v3::Resource>| {
            let lowered = resource::contents(&value).and_then(|_| resource::to_fetch(&value));
            Some(Located { value: self.problems.check(&place, lowered.map_err(|(_, message)| message))?, place })
        };
        listed.into_iter().filter_map(lower).collect()
    }

    /// Counts the configs, and says whether they are within the limits and form no cycle.
    fn admit(&mut self, batch: &[Located<Resource>]) -> bool {
        for Located { value: Resource { source, .. }, place } in batch {
            self.count += 1;
            let message = if self.chain.contains(source) {
                format!("{source} is its own child, so the configs form a cycle; remove this reference")
            } else if self.chain.len() > limits::INCLUDE_DEPTH {
                format!("configs are nested past the limit of {}; flatten them", limits::INCLUDE_DEPTH)
            } else if self.count > limits::DOCUMENTS {
                format!("there are more than the limit of {} configs; join some", limits::DOCUMENTS)
            } else {
                continue;
            };
            self.problems.error(place, message);
            return false;
        }
        true
    }

    fn parse(&mut self, bytes: &[u8], reference: &Located<Resource>, parent: &Config) -> Option<Config> {
        let source = &reference.source;
        let place = &reference.place;
        let origin = if source.has_scheme(&[Scheme::Data]) { format!("{place} (inline)") } else { source.to_string() };
        let budget = self.children.budget();
        let unpacked = userdata::unpack_within(bytes, &origin, &budget.bytes);
        let unpacked = unpacked.map_err(|problem| self.problems.push(problem)).ok()?;
        let not_a_config =
            || format!("{source} is not one Ignition config; name it under `include` in a nodeboot document");
        let found = match (unpacked.documents.as_slice(), unpacked.for_cloud_init.as_slice()) {
            ([], []) => Err(format!("{source} is empty; give it a config, or remove this reference")),
            ([document], []) => ConfigText::within(document).ok_or_else(not_a_config),
            _ => Err(not_a_config()),
        };
        let mut found = self.problems.check(place, found)?;
        let child = found.parse(budget, self.problems)?;
        Checker::new(child.version, Some(&found.outline), self.problems).data_urls(&child);
        if child.version.is_spec_2() != parent.version.is_spec_2() {
            let (child, parent) = (child.version, parent.version);
            let message = format!(
                "{source} is spec {child}, which a spec {parent} config cannot take; \
                 list both under `include` in a nodeboot document"
            );
            self.problems.error(place, message);
        }
        (!self.problems.has_errors()).then_some(child)
    }
}

/// A server that has a config in several specs picks one by this header.
fn ask_for_spec(reference: &mut Resource, parent: IgnitionVersion) {
    let is_chosen = reference.headers.keys().any(|name| name.eq_ignore_ascii_case("accept"));
    if reference.source.has_scheme(&[Scheme::Http, Scheme::Https]) && !is_chosen {
        let newest = if parent.is_spec_2() { IgnitionVersion(2, 3) } else { IgnitionVersion::NEWEST };
        let accepted = format!("application/vnd.coreos.ignition+json;version={newest}.0, */*;q=0.1");
        reference.headers.insert("Accept".into(), Opaque::new(accepted));
    }
}
