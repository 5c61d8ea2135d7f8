//! The configuration that a plan is about, loaded as a run would load it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::aws::Aws;
use crate::error::{Error, Result};
use crate::host::Root;
use crate::load::{Config, Loaded, Loader, check_local_sources, nodeadm};
use crate::problem::Place;
use crate::spec::{Extent, Fact, FactSource, Facts, InstanceFacts, Layer, Source, Spec, Timeout, TypicalFacts};

/// On an instance the metadata service answers at once; anywhere else it never does.
const METADATA_WAIT: Timeout = Timeout(Duration::from_secs(1));

pub struct Subject {
    pub(super) aws: Aws,
    pub(super) spec: Spec,
    /// The merged layers, with their facts not filled in.
    pub(super) merged: Layer,
    /// Every document that is fetched, both as written and as filled in.
    pub(super) documents: Vec<Source>,
    /// A document came from a secret store.
    pub(super) is_secret: bool,
    pub(super) has_typical_facts: bool,
    was_asked: AtomicBool,
}

/// The instance's facts, or typical ones.
struct Answers<'a> {
    instance: Option<&'a Aws>,
    was_asked: &'a AtomicBool,
}

impl Subject {
    /// Without a `uri`, the user data.
    pub fn load(uri: Option<&str>, given: Option<Facts>, root: &Root) -> Result<Self> {
        let probe = Aws::on_node(None, Some(METADATA_WAIT))?;
        let has_typical_facts = given.is_none() && !probe.is_instance();
        if has_typical_facts && uri.is_none() {
            return Err(Error::config(&Place::whole("--config"), "this is not an instance, so name a configuration"));
        }
        let aws = Aws::on_workstation_with(if has_typical_facts { Some(typical()?) } else { given })?;
        let config = match uri {
            Some(uri) => Config::open(uri, &aws)?,
            None => {
                probe.user_data()?.map_or(Ok(Config::default()), |bytes| Config::unpack(&bytes, "user data", None))?
            }
        };
        config.warnings.iter().for_each(|warning| tracing::warn!("{}", warning.text()));

        let was_asked = AtomicBool::new(false);
        let facts = Answers { instance: (!has_typical_facts).then_some(&aws), was_asked: &was_asked };
        let loader = Loader::new(&aws, &facts);
        let read = loader.read(nodeadm::with_dropins(config.inputs, root)?)?;
        let Loaded { layers, mut problems, included, is_secret, .. } = loader.follow(read)?;
        let written = layers.iter().flat_map(|layer| layer.include.entries()).map(|include| include.source.clone());
        let documents = uri.map(Source::new).into_iter().chain(written).chain(included).collect();
        let merged = Loaded::merge(layers);
        check_local_sources(&merged, &merged, &mut problems)?;
        let spec = Spec::new(merged.clone(), Extent::Whole, &facts, &mut problems)?;
        problems.iter().for_each(|warning| tracing::warn!("{}", warning.text()));
        Ok(Self { aws: aws.with(&spec.network)?, spec, merged, documents, is_secret, has_typical_facts, was_asked })
    }

    pub(super) fn facts(&self) -> impl FactSource {
        Answers { instance: (!self.has_typical_facts).then_some(&self.aws), was_asked: &self.was_asked }
    }

    pub(super) fn uses_facts(&self) -> bool {
        self.was_asked.load(Ordering::Relaxed) || self.spec.files.iter().any(|file| file.template)
    }
}

impl FactSource for Answers<'_> {
    fn fact(&self, fact: &Fact) -> Result<Option<String>> {
        self.was_asked.store(true, Ordering::Relaxed);
        self.instance.map_or_else(|| TypicalFacts.fact(fact), |instance| instance.fact(fact))
    }
}

/// Enough for kubelet's files to be generated away from any instance.
fn typical() -> Result<Facts> {
    let fact = |fact| TypicalFacts.fact(&fact);
    let instance = InstanceFacts {
        id: fact(Fact::Id)?,
        r#type: fact(Fact::Type)?,
        region: fact(Fact::Region)?,
        zone: fact(Fact::Zone)?,
        private_ip: fact(Fact::PrivateIp)?,
        private_dns_name: Some("ip-10-0-0-5.eu-west-1.compute.internal".into()),
        vcpus: Some(2),
        memory_mib: Some(8192),
        ..InstanceFacts::default()
    };
    Ok(Facts { instance, ..Facts::default() })
}
