//! Follows includes, siblings at once, and merges the layers in order.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::choose::{Chooser, mark_secret};
use super::following::{ChannelRevision, Following, only_channel, refuse_channels};
use super::included::{Included, Recalled};
use super::{Input, ParsedUserData};
use crate::base::digest::digest;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::parallel::{at_once, lock};
use crate::base::problem::Problems;
use crate::config::format::{self, Children};
use crate::config::spec::template::{bind_source, fill_source, record_problems, vars_in, vars_in_headers};
use crate::config::spec::{
    Branch, Condition, Extent, FactSource, Layer, Located, Merge, Network, Resource, Scheme, Scope, Source, Vars,
    fill_include_headers, mark_secret_files,
};
use crate::remote::aws::Aws;
use crate::remote::fetch::Fetcher;
use crate::remote::seal::{Header, Sealed};

pub struct Loader<'a> {
    aws: &'a Aws,
    facts: &'a dyn FactSource,
    is_offline: bool,
    spares_secret_stores: bool,
    follows: Follows,
    documents: AtomicUsize,
    budget: limits::Budget,
    /// Taken in the place of their sources.
    recalled: Recalled,
    included: Mutex<Vec<Included>>,
    channel: Following,
    found: OnceLock<ChannelRevision>,
}

/// Which of the includes that have an `if` are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Follows {
    Chosen,
    /// Also those that another instance could choose.
    Possible,
    Every,
}

/// Layers in the order that they merge, and what was learned in reading them.
#[derive(Default)]
pub struct Loaded {
    pub layers: Vec<Layer>,
    /// The same before `if` and vars were applied, with every branch. Empty if that makes no difference.
    pub as_written: Vec<Layer>,
    pub problems: Problems,
    /// Every document that was included, whether or not it could be followed.
    pub included: Vec<Source>,
    /// A document could not be had offline, so the layers are not all there.
    pub is_partial: bool,
    pub documents: Vec<Seen>,
    /// See `ImageUse::is_edited_by_scripts`.
    pub scripts_edit_settings: bool,
    /// Includes that wait for vars, each after so many layers.
    waiting: Vec<(usize, Include, Lineage)>,
}

/// A document that was read.
#[derive(Clone)]
pub struct Seen {
    pub origin: String,
    pub digest: String,
    /// It came from a secret store.
    pub is_secret: bool,
}

#[derive(Clone)]
struct Include {
    resource: Located<Resource>,
    condition: Option<Arc<Condition>>,
}

impl Include {
    fn all_of(layer: &Layer) -> impl Iterator<Item = Self> {
        layer.include.entries().iter().map(|resource| {
            let condition = layer.pending.written.as_ref().and_then(|written| written.condition_of(&resource.place));
            Self { resource: resource.clone(), condition: condition.cloned() }
        })
    }

    fn vars(&self) -> Vec<String> {
        let source = Some(&self.resource.source).filter(|source| !source.has_scheme(&[Scheme::Data]));
        let named = source.into_iter().flat_map(|source| vars_in(source.expose()));
        let tested = self.condition.iter().flat_map(|condition| condition.vars()).map(Into::into);
        named.chain(tested).chain(vars_in_headers(&self.resource.headers)).collect()
    }
}

/// The way to a document: those that include it, and the settings that they impose.
#[derive(Clone, Default)]
struct Lineage {
    sources: Vec<Source>,
    /// The outermost first.
    networks: Vec<Network>,
    branch: Branch,
    is_dropped: bool,
}

impl<'a> Loader<'a> {
    pub fn new(aws: &'a Aws, facts: &'a dyn FactSource) -> Self {
        Self {
            aws,
            facts,
            is_offline: false,
            spares_secret_stores: false,
            follows: Follows::Chosen,
            documents: AtomicUsize::new(0),
            budget: Default::default(),
            recalled: Recalled::new(),
            included: Mutex::default(),
            channel: Following::default(),
            found: OnceLock::new(),
        }
    }

    /// Follows only local includes.
    pub fn offline(self) -> Self {
        Self { is_offline: true, follows: Follows::Every, ..self }
    }

    /// Leaves the documents in secret stores unread.
    pub fn sparing_secret_stores(self) -> Self {
        Self { spares_secret_stores: true, ..self }
    }

    pub fn following(self, follows: Follows) -> Self {
        Self { follows, ..self }
    }

    pub fn recalling(self, recalled: Recalled) -> Self {
        Self { recalled, ..self }
    }

    pub fn with_channel(self, channel: Following) -> Self {
        Self { channel, ..self }
    }

    /// What a channel has given, even if its revision could then not be loaded.
    pub fn found(&self) -> Option<&ChannelRevision> {
        self.found.get()
    }

    /// Every document that has been included so far.
    pub fn into_included(self) -> Vec<Included> {
        let mut all = std::mem::take(&mut *lock(&self.included));
        // They were fetched in parallel, so their order is chance.
        all.sort_by(|one, other| one.key.cmp(&other.key));
        all
    }

    /// The documents themselves, whose layers say what to do even if an include cannot be had.
    pub fn read(&self, inputs: Vec<Input>) -> Result<Loaded> {
        self.read_below(inputs, &Lineage::default())
    }

    /// Puts each layer's includes before it, and applies `if` and vars.
    pub fn follow(&self, read: Loaded) -> Result<Loaded> {
        let mut loaded = self.follow_includes(read)?;
        loaded.choose(loaded.chooser(self.facts, Extent::Whole))?;
        Ok(loaded)
    }

    /// The first half of `follow`.
    pub(super) fn follow_includes(&self, read: Loaded) -> Result<Loaded> {
        let lineage = Lineage { networks: vec![read.network()], ..Lineage::default() };
        let read = self.follow_channel(read, &lineage)?;
        self.follow_waiting(self.follow_below(read, &lineage)?)
    }

    /// The revision goes on top of the stub, which does not change with it and may have older settings.
    fn follow_channel(&self, mut read: Loaded, lineage: &Lineage) -> Result<Loaded> {
        let Some((index, section)) = only_channel(&read.layers, &mut read.problems) else { return Ok(read) };
        let url = section.source.to_string();
        read.included.push(Source::new(&url));
        if self.is_offline || read.problems.has_errors() {
            return Ok(Loaded { is_partial: true, ..read });
        }
        let found = self.channel.find(&section, &self.aws.with(&lineage.network(None))?)?;
        let followed = &self.found.get_or_init(|| found).followed;
        read.layers.insert(index + 1, followed.layer(&section.place));
        let digest = digest([followed.pin.revision.to_string(), followed.pin.sha256.to_string()]);
        read.documents.push(Seen { origin: url, digest, is_secret: false });
        Ok(read)
    }

    /// An include that names vars is followed once all the documents that can be had without it have given theirs.
    fn follow_waiting(&self, mut loaded: Loaded) -> Result<Loaded> {
        let mut used = Vec::new();
        while !loaded.waiting.is_empty() {
            let waiting = std::mem::take(&mut loaded.waiting);
            let vars = loaded.chooser(self.facts, Extent::Whole).vars(&loaded.layers);
            let is_offline = self.is_offline || loaded.problems.has_errors();
            let followed = at_once(&waiting, |(_, include, lineage)| {
                let scope = Scope::new(self.facts, &vars).partial(is_offline || lineage.is_dropped);
                let fetcher = Fetcher::new(&self.aws.with(&lineage.network(None))?);
                self.include(include, &scope, lineage, &fetcher, is_offline)
            })?;
            let mut layers = std::mem::take(&mut loaded.layers).into_iter();
            let mut done = 0;
            for ((after, include, lineage), below) in waiting.into_iter().zip(followed) {
                loaded.layers.extend(layers.by_ref().take(after - done));
                done = after;
                loaded.append(below);
                if lineage.is_dropped {
                    continue;
                }
                for name in include.vars() {
                    used.push((include.resource.place.clone(), vars.get(&name).map(String::from), name));
                }
            }
            loaded.layers.extend(layers);
        }
        let vars = loaded.chooser(self.facts, Extent::Whole).vars(&loaded.layers);
        for (place, _, name) in used.iter().filter(|(_, value, name)| vars.get(name) != value.as_deref()) {
            let advice = "set it in a document that no var chooses";
            let message =
                format!("this include depends on the var `{name}`, which a document read after it changes; {advice}");
            loaded.problems.error(place, message);
        }
        Ok(loaded)
    }

    fn read_below(&self, inputs: Vec<Input>, lineage: &Lineage) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        let children = FormatChildren { loader: self, lineage, seen: RefCell::default() };
        for Input { document, base, digest, is_call } in inputs {
            let mut layers = if is_call {
                Vec::from_iter(format::bootstrap::read(&document, &mut loaded.problems))
            } else {
                format::read(&document, base.as_ref(), &children, &mut loaded.problems)?
            };
            let is_secret = base.is_some_and(|base| base.is_secret_store());
            if is_secret {
                layers.iter_mut().for_each(mark_secret);
            }
            loaded.layers.extend(layers);
            loaded.documents.push(Seen { origin: document.origin.to_string(), digest, is_secret });
        }
        for pending in loaded.layers.iter_mut().map(|layer| &mut layer.pending) {
            pending.branch = lineage.branch.clone();
            pending.is_dropped = lineage.is_dropped;
        }
        loaded.append(children.seen.into_inner());
        Ok(loaded)
    }

    fn follow_below(&self, mut loaded: Loaded, lineage: &Lineage) -> Result<Loaded> {
        let layers = std::mem::take(&mut loaded.layers);
        if layers.iter().all(|layer| layer.include.entries().is_empty()) {
            return Ok(Loaded { layers, ..loaded });
        }
        let includes: Vec<_> = layers.iter().flat_map(Include::all_of).collect();
        self.count_documents(&Vec::from_iter(includes.iter().map(|include| &include.resource)))?;
        // A stub that is already known to be wrong is not worth waiting for the network.
        let is_offline = self.is_offline || loaded.problems.has_errors();
        let fetcher = Fetcher::new(&self.aws.with(&lineage.network(None))?);
        let no_vars = Vars::default();
        let scope = Scope::new(self.facts, &no_vars);
        let follow = |include: &Include| {
            if include.vars().is_empty() {
                self.include(include, &scope, lineage, &fetcher, is_offline)
            } else {
                Ok(Loaded { waiting: vec![(0, include.clone(), lineage.clone())], ..Loaded::default() })
            }
        };
        let mut followed = at_once(&includes, follow)?.into_iter();
        for layer in layers {
            for below in followed.by_ref().take(layer.include.entries().len()) {
                loaded.append(below);
            }
            loaded.layers.push(layer);
        }
        Ok(loaded)
    }

    fn include(
        &self,
        Include { resource: include, condition }: &Include,
        scope: &Scope<'_>,
        lineage: &Lineage,
        fetcher: &Fetcher,
        is_offline: bool,
    ) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        let mut lineage = lineage.clone();
        let mut scope = *scope;
        if let Some(condition) = condition {
            lineage.is_dropped =
                lineage.is_dropped || record_problems(condition.holds(&scope), &mut loaded.problems)? != Some(true);
            lineage.branch.push(condition.clone());
            scope.is_partial |= lineage.is_dropped;
        }
        let is_wanted = match self.follows {
            Follows::Chosen => !lineage.is_dropped,
            Follows::Possible => {
                !lineage.is_dropped
                    || condition
                        .as_ref()
                        .is_none_or(|condition| condition.names_a_fact() || condition.holds(&scope).unwrap_or(false))
            }
            Follows::Every => true,
        };
        if !is_wanted {
            return Ok(loaded);
        }
        let bound = bind_source(&include.source, &include.place, &scope);
        let Some(bound) = record_problems(bound, &mut loaded.problems)? else { return Ok(loaded) };
        let filled = fill_source(&bound, &include.place, self.facts);
        let Some(source) = record_problems(filled, &mut loaded.problems)? else { return Ok(loaded) };
        let usable = source.locate().and_then(|_| lineage.check_include(&source));
        if loaded.problems.check(&include.place, usable).is_none() {
            return Ok(loaded);
        }
        let headers =
            record_problems(fill_include_headers(&include.headers, &include.place, &scope), &mut loaded.problems)?;
        let Some((headers, secrets)) = headers else { return Ok(loaded) };
        let Some(data_key) = loaded.problems.check(&include.place, data_key_of(include)) else { return Ok(loaded) };
        loaded.included.push(source.clone());
        let is_spared = self.spares_secret_stores && source.is_secret_store();
        if is_spared || (is_offline && (!is_local(&source) || source != bound || include.sealed)) {
            // A partial result would excuse unknown vars, and so hide the one that this source lacks.
            let lacks_var = vars_in(include.source.expose()).any(|name| scope.awaits(&name));
            return Ok(Loaded { is_partial: !lacks_var, ..loaded });
        }
        let mut resource = Resource { source: source.clone(), headers, ..include.value.clone() };
        if !self.recalled.contains_key(&source.key()) {
            if let Some(header) = data_key {
                fetcher.ask_for_data_key(header, &source);
            }
            resource = fetcher.with_header_values(resource, &secrets, self.facts)?;
        }
        let unpacked = self.fetch(fetcher, &Located::new(resource, &include.place)).and_then(|bytes| {
            if include.sealed {
                self.unpack(&fetcher.open_in_memory(&bytes, &source)?, &source)
            } else {
                self.unpack(&bytes, &source)
            }
        });
        let Some(config) = record_problems(unpacked, &mut loaded.problems)? else { return Ok(loaded) };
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
        lineage.sources.push(source);
        let mut read = self.read_below(config.inputs, &lineage)?;
        refuse_channels(&read.layers, &mut read.problems);
        lineage.networks.push(read.network());
        loaded.append(self.follow_below(read, &lineage)?);
        Ok(loaded)
    }

    fn fetch(&self, fetcher: &Fetcher, resource: &Located<Resource>) -> Result<Arc<Vec<u8>>> {
        let bytes = match self.recalled.get(&resource.source.key()) {
            Some(bytes) => bytes.clone(),
            None => match fetcher.document_within(resource, &self.budget.bytes) {
                // Offline, nothing can have failed but the configuration itself.
                Err(Error::Failed(_, why)) if self.is_offline => return Err(Error::config(&resource.place, why)),
                fetched => Arc::new(fetched?),
            },
        };
        lock(&self.included).push(Included::new(resource, bytes.clone()));
        Ok(bytes)
    }

    fn unpack(&self, bytes: &[u8], source: &Source) -> Result<ParsedUserData> {
        let unpacked = crate::config::userdata::unpack_within(bytes, &source.origin(), &self.budget.bytes)?;
        Ok(ParsedUserData::of(unpacked, bytes.len(), Some(source)))
    }

    fn count_documents(&self, more: &[&Located<Resource>]) -> Result<()> {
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

fn data_key_of(include: &Resource) -> Result<Option<Header>, String> {
    let Some(text) = &include.data_key else { return Ok(None) };
    match Sealed::read(text.as_bytes()) {
        Ok(sealed) => Ok(Some(sealed.header().clone())),
        Err(_) => Err("`dataKey` is damaged or cut short; copy the stub again".into()),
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

    pub fn network(&self) -> Network {
        merge_networks(self.layers.iter().map(Layer::network))
    }

    pub fn chooser<'a>(&self, facts: &'a dyn FactSource, extent: Extent) -> Chooser<'a> {
        // A var that was refused would be reported again as unknown.
        Chooser { facts, is_partial: extent == Extent::Partial || self.is_partial || self.problems.has_errors() }
    }

    pub(super) fn choose(&mut self, chooser: Chooser<'_>) -> Result<()> {
        if self.layers.iter().any(|layer| layer.pending.written.is_some()) {
            self.as_written = std::mem::take(&mut self.layers);
            self.layers = chooser.choose(&self.as_written, &mut self.problems)?;
        }
        mark_secret_files(&mut self.layers);
        mark_secret_files(&mut self.as_written);
        Ok(())
    }

    fn append(&mut self, later: Self) {
        let before = self.layers.len();
        self.waiting
            .extend(later.waiting.into_iter().map(|(after, include, lineage)| (before + after, include, lineage)));
        self.layers.extend(later.layers);
        self.problems.extend(later.problems);
        self.included.extend(later.included);
        self.is_partial |= later.is_partial;
        self.documents.extend(later.documents);
    }
}

impl Lineage {
    fn check_include(&self, source: &Source) -> Result<(), String> {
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
        loader.count_documents(&resources.iter().collect::<Vec<_>>())?;
        let fetcher = Fetcher::new(&loader.aws.with(&self.lineage.network(Some(network)))?);
        let fetched = at_once(resources, |resource| {
            if loader.is_offline && !is_local(&resource.source) {
                return Ok(None);
            }
            loader.fetch(&fetcher, resource).map(|bytes| Some(bytes.to_vec()))
        })?;
        let mut seen = self.seen.borrow_mut();
        seen.included.extend(resources.iter().map(|resource| resource.source.clone()));
        seen.is_partial |= fetched.iter().any(Option::is_none);
        seen.documents.push(Seen { origin: String::new(), digest: digest(fetched.iter().flatten()), is_secret: false });
        Ok(fetched)
    }
}
