//! The configuration that a plan is about, loaded as a run would load it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::problem::{Place, Problems};
use crate::base::warn::warn_of;
use crate::boot::state::{Asked, Proposal, State};
use crate::config::spec::merge_all;
use crate::config::spec::{
    Assignment, Extent, Fact, FactSource, Facts, InstanceFacts, Layer, Scope, Source, Spec, Timeout, TypicalFacts,
};
use crate::desired::given::{DocumentLocation, Documents, Part, Role, stub};
use crate::desired::model::Audience;
use crate::desired::resolve::Merged;
use crate::host::{Root, is_privileged};
use crate::remote::aws::Aws;
use crate::remote::load::{ChannelRevision, Chooser, Followed, Follows, Input, ParsedUserData, check_local_sources};
use crate::remote::seal::{Header, Sealed};

/// On an instance the metadata service answers at once; anywhere else it never does.
const METADATA_WAIT: Timeout = Timeout(Duration::from_secs(1));

pub struct PlanSubject {
    pub(super) aws: Aws,
    pub(super) spec: Spec,
    /// The merged layers, with their facts not filled in.
    pub(super) merged: Layer,
    /// As in `Loaded`.
    pub(super) as_written: Vec<Layer>,
    /// Every document that is fetched, both as written and as filled in, and the agent itself where a loader fetches it.
    pub(super) documents: Vec<Source>,
    /// Of each included document that is sealed.
    pub(super) sealed_documents: Vec<Header>,
    /// A document came from a secret store.
    pub(super) is_secret: bool,
    pub(super) has_typical_facts: bool,
    /// That of a configured node, for which the plan is one of `apply`.
    pub(super) state: Option<State>,
    /// Its `documents` have been loaded.
    pub(super) proposal: Proposal,
    /// It is a new stub, or a channel's new revision.
    pub(super) prunes: bool,
    /// For a policy: the same, with each other revision that its channel has.
    pub(super) other_revisions: Vec<Self>,
    was_asked: AtomicBool,
}

/// The instance's facts, or typical ones. It notes whether any was asked for.
struct WatchedFacts<'a> {
    instance: Option<&'a Aws>,
    was_asked: &'a AtomicBool,
}

/// What the command line names.
#[derive(Clone, Copy)]
pub enum Named<'a> {
    /// As for `apply` if it has a stub, and otherwise as `--config`.
    Argument(&'a str),
    Config(&'a str),
}

impl PlanSubject {
    /// If nothing is `named`, the node's own configuration. With `stands_alone`, what is named has nothing to do with that.
    pub fn load(
        named: Option<Named>,
        given: Option<Facts>,
        profile: Option<String>,
        root: &Root,
        extent: Extent,
        set: &[Assignment],
        stands_alone: bool,
    ) -> Result<Self> {
        let uri = named.map(|(Named::Argument(uri) | Named::Config(uri))| uri);
        let probe = Aws::on_node(None, Some(METADATA_WAIT));
        // A policy for a named configuration is not for the machine that asks, which may be a CI runner on EC2.
        let is_for_others = stands_alone && uri.is_some();
        let has_typical_facts = given.is_none() && (is_for_others || !probe.is_instance());
        let aws = Aws::on_workstation(profile, if has_typical_facts { Some(typical()?) } else { given });
        let state = if is_for_others { None } else { state_of(root, &aws, has_typical_facts)? };
        let warn = |config: &ParsedUserData| warn_of(&config.warnings);
        let config = uri.map(|uri| ParsedUserData::open(uri, &aws)).transpose()?;
        let asked = match (named, &config) {
            (Some(Named::Argument(uri)), Some(config)) if stub::is_user_data(config) => Asked::Stub(config, uri),
            (Some(Named::Argument(uri) | Named::Config(uri)), Some(config)) => Asked::Layer(config, uri),
            _ => Asked::Again,
        };
        let first = |documents| Proposal { documents, ..Proposal::default() };
        let mut proposal = match (&state, uri.zip(config.as_ref())) {
            (Some(state), _) => Proposal::of_change(state, &asked, &aws, root)?,
            (None, Some((uri, config))) => {
                warn(config);
                first(Documents::new(config, &DocumentLocation::of(uri), None, root)?)
            }
            (None, None) if has_typical_facts => {
                return Err(Error::config(
                    &Place::whole("--config"),
                    "this is not an instance, so name a configuration",
                ));
            }
            (None, None) => first(Documents::of_user_data(
                &ParsedUserData::user_data(&probe).inspect(warn)?,
                root,
                aws.identity()?.id.as_deref(),
            )?),
        };
        let documents = &mut proposal.documents;
        // To a policy, what is delivered for cloud-init is one more file.
        let deliveries = if stands_alone { std::mem::take(&mut documents.deliveries) } else { Vec::new() };
        let more = deliveries.iter().map(|delivery| Input::new(delivery.as_document(), None));
        documents.parts.extend(Part::all(
            more.chain(Input::of_assignments(set)).collect(),
            Role::Base,
            &DocumentLocation::Unknown,
        ));

        let named = uri.map(Source::new).into_iter().chain(deliveries.into_iter().map(|delivery| delivery.source));
        let follows = if stands_alone { Follows::Possible } else { Follows::Chosen };
        let loader = SubjectLoader { aws: &aws, root, extent, follows, has_typical_facts, sources: named.collect() };

        let (mut subject, found) = loader.subject(proposal)?;
        let followed = found.as_ref().map(|found| &found.followed);
        subject.prunes =
            asked.replaces_the_stub() || state.as_ref().is_some_and(|state| state.current.is_replaced_by(followed));
        subject.state = state;
        if stands_alone && let Some(found) = found {
            subject.other_revisions = loader.other_revisions(&subject.proposal, found)?;
        }
        Ok(subject)
    }
}

/// What it takes to make a subject of a proposal.
struct SubjectLoader<'a> {
    aws: &'a Aws,
    root: &'a Root,
    extent: Extent,
    follows: Follows,
    has_typical_facts: bool,
    /// What is fetched, although no document includes it.
    sources: Vec<Source>,
}

impl SubjectLoader<'_> {
    /// A node must be allowed to take the staged revision before the rollout, and the previous one after it.
    fn other_revisions(
        &self,
        proposal: &Proposal,
        ChannelRevision { followed, channel }: ChannelRevision,
    ) -> Result<Vec<PlanSubject>> {
        let Some(channel) = channel else { return Ok(Vec::new()) };
        let with = |pin| {
            let mut proposal = proposal.clone();
            proposal.channel.settled = Some(Followed { pin, ..followed.clone() });
            self.subject(proposal).map(|(subject, _)| subject)
        };
        let mut all = Vec::from_iter(channel.staged.map(with).transpose()?);
        match channel.previous.map(with).transpose() {
            Ok(previous) => all.extend(previous),
            Err(error) => tracing::warn!("the policy does not cover the channel's previous revision: {error}"),
        }
        Ok(all)
    }

    fn subject(&self, proposal: Proposal) -> Result<(PlanSubject, Option<ChannelRevision>)> {
        let Self { aws, root, extent, follows, has_typical_facts, .. } = *self;
        let was_asked = AtomicBool::new(false);
        let facts = WatchedFacts { instance: (!has_typical_facts).then_some(aws), was_asked: &was_asked };
        let loader = proposal.loader(aws, &facts).following(follows);
        let mut loaded = Merged::load(&loader, &proposal.documents, &facts, &mut Audience::default())?;
        let found = loader.found().cloned();
        let sealed = loader.into_included().into_iter().filter(|included| included.is_sealed);
        let sealed_documents = sealed
            .filter_map(|included| Some(Sealed::read(included.bytes.as_slice()).ok()?.header().clone()))
            .collect();
        let merged = loaded.layer.clone();
        let as_written = std::mem::take(&mut loaded.as_written);
        let documents = [&self.sources[..], &loaded.included, &proposal.documents.agents].concat();
        let vars = merged.vars.clone().or_default();
        // The local sources of earlier parts were checked when they were given, and may be gone by now.
        if !proposal.has_earlier_parts {
            check_local_sources(&merged, &merged, &Scope::new(&TypicalFacts, &vars), &mut loaded.problems)?;
        }
        let configuration = loaded.check(extent, root, &facts)?;
        let is_secret = configuration.documents.iter().any(|document| document.is_secret);
        let spec = configuration.spec;
        let subject = PlanSubject {
            aws: aws.with(&spec.network)?,
            spec,
            merged,
            as_written,
            documents,
            sealed_documents,
            is_secret,
            has_typical_facts,
            state: None,
            proposal,
            prunes: false,
            other_revisions: Vec::new(),
            was_asked,
        };
        Ok((subject, found))
    }
}

impl PlanSubject {
    /// The same, for each branch of an `if` that another instance could take.
    pub(super) fn alternatives(&self) -> Result<Vec<Self>> {
        let facts = self.facts();
        let alternative = |layers: Vec<Layer>| {
            let included =
                layers.iter().flat_map(|layer| layer.include.entries()).map(|include| include.source.clone());
            let documents = included.chain(self.documents.clone()).collect();
            let merged = merge_all(layers);
            let spec = Spec::new(merged.clone(), Extent::Partial, &TypicalFacts, &mut Problems::default())?;
            Ok(Self {
                aws: self.aws.clone(),
                spec,
                merged,
                as_written: self.as_written.clone(),
                documents,
                sealed_documents: Vec::new(),
                state: None,
                proposal: Proposal::default(),
                other_revisions: Vec::new(),
                was_asked: AtomicBool::new(false),
                ..*self
            })
        };
        Chooser { facts: &facts, is_partial: true }
            .alternatives(&self.as_written)?
            .into_iter()
            .map(alternative)
            .collect()
    }

    pub(super) fn facts(&self) -> impl FactSource {
        WatchedFacts { instance: (!self.has_typical_facts).then_some(&self.aws), was_asked: &self.was_asked }
    }

    pub(super) fn uses_facts(&self) -> bool {
        self.was_asked.load(Ordering::Relaxed) || self.spec.files.iter().any(|file| file.template)
    }
}

impl FactSource for WatchedFacts<'_> {
    fn fact(&self, fact: &Fact) -> Result<Option<String>> {
        self.was_asked.store(true, Ordering::Relaxed);
        self.instance.map_or_else(|| TypicalFacts.fact(fact), |instance| instance.fact(fact))
    }

    fn is_typical(&self) -> bool {
        self.instance.is_none()
    }
}

/// Away from any instance, a run into a folder has had no instance's ID either.
fn state_of(root: &Root, aws: &Aws, has_typical_facts: bool) -> Result<Option<State>> {
    let state = match State::read(root) {
        Err(error) if root.is_live() && !is_privileged() => {
            tracing::warn!("the plan takes this for a fresh node; run it as root: {error}");
            None
        }
        state => state?,
    };
    let instance = if has_typical_facts || state.is_none() { None } else { aws.identity()?.id };
    Ok(state.filter(|state| state.instance_id == instance))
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
