//! Follows includes, siblings at once, and merges the layers in order.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Config, Input};
use crate::aws::Aws;
use crate::digest::digest;
use crate::error::{Error, Result};
use crate::fetch::Fetcher;
use crate::format::{self, Children};
use crate::limits;
use crate::parallel::at_once;
use crate::problem::Problems;
use crate::spec::template::{fill_source, gather};
use crate::spec::{FactSource, Layer, Located, Merge, Network, Resource, Scheme, Source};

pub struct Loader<'a> {
    aws: &'a Aws,
    facts: &'a dyn FactSource,
    is_offline: bool,
    documents: AtomicUsize,
    budget: limits::Budget,
}

/// Layers in the order that they merge, and what was learned in reading them.
#[derive(Default)]
pub struct Loaded {
    pub layers: Vec<Layer>,
    pub problems: Problems,
    /// Every document that was included, whether or not it could be followed.
    pub included: Vec<Source>,
    /// A document could not be had offline, so the layers are not all there.
    pub is_partial: bool,
    pub documents: Vec<Seen>,
}

/// A document that was read.
#[derive(Clone)]
pub struct Seen {
    pub origin: String,
    pub digest: String,
    /// It came from a secret store.
    pub is_secret: bool,
}

/// The way to a document: those that include it, and the settings that they impose.
#[derive(Clone, Default)]
struct Lineage {
    sources: Vec<Source>,
    /// The outermost first.
    networks: Vec<Network>,
}

impl<'a> Loader<'a> {
    pub fn new(aws: &'a Aws, facts: &'a dyn FactSource) -> Self {
        Self { aws, facts, is_offline: false, documents: AtomicUsize::new(0), budget: Default::default() }
    }

    /// Follows only local includes.
    pub fn offline(self) -> Self {
        Self { is_offline: true, ..self }
    }

    /// The documents themselves, whose layers say what to do even if an include cannot be had.
    pub fn read(&self, inputs: Vec<Input>) -> Result<Loaded> {
        self.read_below(inputs, &Lineage::default())
    }

    /// Puts each layer's includes before it.
    pub fn follow(&self, read: Loaded) -> Result<Loaded> {
        let lineage = Lineage { sources: Vec::new(), networks: vec![read.network()] };
        self.follow_below(read, &lineage)
    }

    fn read_below(&self, inputs: Vec<Input>, lineage: &Lineage) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        let children = FormatChildren { loader: self, lineage, seen: RefCell::default() };
        for Input { document, base, digest, is_call } in inputs {
            let mut layers = match is_call {
                true => Vec::from_iter(format::bootstrap::read(&document, &mut loaded.problems)),
                false => format::read(&document, base.as_ref(), &children, &mut loaded.problems)?,
            };
            let is_secret = base.is_some_and(|base| base.is_secret_store());
            for layer in layers.iter_mut().filter(|_| is_secret) {
                layer.files.entries_mut().iter_mut().for_each(|file| file.secret = true);
                layer.units.entries_mut().iter_mut().for_each(|unit| unit.is_secret = true);
            }
            loaded.layers.extend(layers);
            loaded.documents.push(Seen { origin: document.origin.to_string(), digest, is_secret });
        }
        loaded.append(children.seen.into_inner());
        Ok(loaded)
    }

    fn follow_below(&self, mut loaded: Loaded, lineage: &Lineage) -> Result<Loaded> {
        let layers = std::mem::take(&mut loaded.layers);
        if layers.iter().all(|layer| layer.include.entries().is_empty()) {
            return Ok(Loaded { layers, ..loaded });
        }
        let includes: Vec<_> = layers.iter().flat_map(|layer| layer.include.entries()).collect();
        self.count(&includes)?;
        // A stub that is already known to be wrong is not worth waiting for the network.
        let is_offline = self.is_offline || loaded.problems.has_errors();
        let fetcher = Fetcher::new(&self.aws.with(&lineage.network(None))?);
        let mut followed =
            at_once(&includes, |include| self.include(include, lineage, &fetcher, is_offline))?.into_iter();
        for layer in layers {
            followed.by_ref().take(layer.include.entries().len()).for_each(|below| loaded.append(below));
            loaded.layers.push(layer);
        }
        Ok(loaded)
    }

    fn include(
        &self,
        include: &Located<Resource>,
        lineage: &Lineage,
        fetcher: &Fetcher,
        is_offline: bool,
    ) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        let filled = gather(fill_source(&include.source, &include.place, self.facts), &mut loaded.problems)?;
        let usable = |source: &Source| source.locate().and_then(|_| lineage.admits(source));
        let Some(source) = filled.filter(|source| loaded.problems.check(&include.place, usable(source)).is_some())
        else {
            return Ok(loaded);
        };
        loaded.included.push(source.clone());
        if is_offline && (!is_local(&source) || source != include.source) {
            return Ok(Loaded { is_partial: true, ..loaded });
        }
        let bytes = self.fetch(
            fetcher,
            &Located::new(Resource { source: source.clone(), ..include.value.clone() }, &include.place),
        );
        let unpacked = bytes.and_then(|bytes| self.unpack(&bytes, &source));
        let Some(config) = gather(unpacked, &mut loaded.problems)? else { return Ok(loaded) };
        loaded.problems.extend(config.warnings);
        if !config.for_cloud_init.is_empty() {
            let advice = "cloud-init sees only the user data; make it a hook, or move it there";
            loaded
                .problems
                .error(&include.place, format!("{source} holds a script or other part for cloud-init, and {advice}"));
        } else if config.inputs.is_empty() {
            loaded
                .problems
                .error(&include.place, format!("{source} is empty; upload the document again, or remove the include"));
        }
        let mut lineage = lineage.clone();
        lineage.sources.push(source);
        let read = self.read_below(config.inputs, &lineage)?;
        lineage.networks.push(read.network());
        loaded.append(self.follow_below(read, &lineage)?);
        Ok(loaded)
    }

    fn fetch(&self, fetcher: &Fetcher, resource: &Located<Resource>) -> Result<Vec<u8>> {
        match fetcher.document_within(resource, &self.budget.bytes) {
            // Offline, nothing can have failed but the configuration itself.
            Err(Error::Failed(_, why)) if self.is_offline => Err(Error::config(&resource.place, why)),
            fetched => fetched,
        }
    }

    fn unpack(&self, bytes: &[u8], source: &Source) -> Result<Config> {
        let unpacked = crate::userdata::unpack_within(bytes, &source.origin(), &self.budget.bytes)?;
        Ok(Config::of(unpacked, bytes.len(), Some(source)))
    }

    fn count(&self, more: &[&Located<Resource>]) -> Result<()> {
        let before = self.documents.fetch_add(more.len(), Ordering::Relaxed);
        match more.get(limits::DOCUMENTS.saturating_sub(before)) {
            Some(excess) => {
                let message =
                    format!("more than the limit of {} documents are included; combine some", limits::DOCUMENTS);
                Err(Error::config(&excess.place, message))
            }
            None => Ok(()),
        }
    }
}

fn is_local(source: &Source) -> bool {
    source.has_scheme(&[Scheme::File, Scheme::Data])
}

impl Loaded {
    /// Covers every document, in order.
    pub fn digest(&self) -> String {
        digest(self.documents.iter().map(|document| &document.digest))
    }

    pub fn merge(layers: impl IntoIterator<Item = Layer>) -> Layer {
        crate::spec::merge_all(layers)
    }

    pub fn network(&self) -> Network {
        merge_networks(self.layers.iter().map(Layer::network))
    }

    fn append(&mut self, later: Self) {
        self.layers.extend(later.layers);
        self.problems.extend(later.problems.iter().cloned());
        self.included.extend(later.included);
        self.is_partial |= later.is_partial;
        self.documents.extend(later.documents);
    }
}

impl Lineage {
    fn admits(&self, source: &Source) -> Result<(), String> {
        if self.sources.contains(source) {
            let chain: Vec<_> = self.sources.iter().chain([source]).map(Source::origin).collect();
            Err(format!("the includes go round in a circle: {}; remove one", chain.join(" → ")))
        } else if self.sources.len() >= limits::INCLUDE_DEPTH {
            Err(format!("includes are nested past the limit of {}; flatten them", limits::INCLUDE_DEPTH))
        } else {
            Ok(())
        }
    }

    /// An including document is on top of what it includes, here as in the merge.
    fn network(&self, on_top: Option<&Network>) -> Network {
        merge_networks(self.networks.iter().rev().chain(on_top).cloned())
    }
}

fn merge_networks(networks: impl Iterator<Item = Network>) -> Network {
    networks.fold(Network::default(), |mut merged, network| {
        merged.merge(network);
        merged
    })
}

struct FormatChildren<'a> {
    loader: &'a Loader<'a>,
    lineage: &'a Lineage,
    seen: RefCell<Loaded>,
}

impl Children for FormatChildren<'_> {
    fn budget(&self) -> &limits::Budget {
        &self.loader.budget
    }

    fn fetch(&self, resources: &[Located<Resource>], network: &Network) -> Result<Vec<Option<Vec<u8>>>> {
        let loader = self.loader;
        loader.count(&resources.iter().collect::<Vec<_>>())?;
        let fetcher = Fetcher::new(&loader.aws.with(&self.lineage.network(Some(network)))?);
        let fetched = at_once(resources, |resource| {
            (!loader.is_offline || is_local(&resource.source)).then(|| loader.fetch(&fetcher, resource)).transpose()
        })?;
        let mut seen = self.seen.borrow_mut();
        seen.included.extend(resources.iter().map(|resource| resource.source.clone()));
        seen.is_partial |= fetched.iter().any(Option::is_none);
        seen.documents.push(Seen { origin: String::new(), digest: digest(fetched.iter().flatten()), is_secret: false });
        Ok(fetched)
    }
}
