//! The documents that a node is to take, and how much of them comes from its own state.
//!
//! A first boot, `apply`, `rollback` and a start as another instance type differ only in their proposal.

use std::collections::BTreeSet;

use super::revision::{Revision, StoredCopy};
use super::{State, serials};
use crate::base::digest::digest;
use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::base::warn::warn_of;
use crate::config::spec::{FactSource, File, TypicalFacts, has_private_key, mark_secret_files};
use crate::desired::given::{DocumentLocation, Documents, Part, Role, stub};
use crate::desired::model::Desired;
use crate::host::Root;
use crate::remote::aws::Aws;
use crate::remote::fetch::Copies;
use crate::remote::load::{Following, Included, Loader, ParsedUserData, Recalled, local_path};

#[derive(Clone, Default)]
pub struct Proposal {
    pub documents: Documents,
    /// Where `apply` is to read the node's configuration from now on.
    pub base: DocumentLocation,
    pub recalled: Recalled,
    pub copies: Copies,
    pub channel: Following,
    /// It has a stub or a layer from an earlier run, whose local files may be gone.
    pub has_earlier_parts: bool,
    /// The revision that it is to come to again.
    pub repeats: Option<Revision>,
}

/// What a configured node is asked to take.
pub enum Asked<'a> {
    /// Its configuration as it is now.
    Again,
    /// `apply USER-DATA`.
    Stub(&'a ParsedUserData, &'a str),
    /// `apply --config`.
    Layer(&'a ParsedUserData, &'a str),
    /// `run --config`.
    Run(&'a ParsedUserData, &'a str),
}

impl Asked<'_> {
    /// The manual has had users give a new stub as `--config`.
    pub fn replaces_the_stub(&self) -> bool {
        match self {
            Self::Again => false,
            Self::Stub(..) => true,
            Self::Layer(config, _) | Self::Run(config, _) => stub::is_packed(config),
        }
    }
}

impl Proposal {
    pub fn of_change(state: &State, asked: &Asked, aws: &Aws, root: &Root) -> Result<Self> {
        let mut new = Vec::new();
        let mut new_base = None;
        if let Asked::Stub(config, uri) | Asked::Layer(config, uri) | Asked::Run(config, uri) = asked {
            warn_of(&config.warnings);
            let location = DocumentLocation::of(uri);
            let is_run = matches!(asked, Asked::Run(..));
            let is_the_base =
                !matches!(asked, Asked::Stub(..)) && location == state.base && location != DocumentLocation::Unknown;
            if is_the_base || (is_run && state.base.is_gone() && state.user_data.is_none()) {
                new_base = Some((Documents::new(config, &location, None, root)?, location));
            } else if asked.replaces_the_stub() {
                new = Part::all(stub::take(config, &ParsedUserData::name_of(uri))?, Role::Stub, &location);
            } else {
                check_layer(config, is_run, aws)?;
                new = Part::all(config.inputs.clone(), Role::Layer, &location);
            }
        }
        let has_new_base = new_base.is_some();
        let (documents, base) = match new_base {
            Some(new_base) => new_base,
            None => read_base(state, asked, aws, root)?,
        };
        if documents.parts.is_empty() {
            let what = if let DocumentLocation::Uri(uri) = &base { uri } else { "the user data" };
            return Err(Error::failed(format!("{what} no longer has anything for nodeboot; put it back")));
        }

        let has_new_user_data = base == DocumentLocation::UserData && state.user_data != documents.digest;
        let is_retained = |role: Role| match role {
            _ if has_new_base || has_new_user_data || asked.replaces_the_stub() => false,
            Role::Base => false,
            Role::Stub => true,
            Role::Layer => matches!(asked, Asked::Again),
        };
        let mut proposal = Self::retaining(state, documents, base, is_retained, aws, root)?;
        proposal.documents = proposal.documents.with(new);
        Ok(proposal)
    }

    /// `documents`, with those of the current revision's stub and layer for which `is_retained` holds.
    pub fn retaining(
        state: &State,
        documents: Documents,
        base: DocumentLocation,
        is_retained: impl Fn(Role) -> bool,
        aws: &Aws,
        root: &Root,
    ) -> Result<Self> {
        let current = &state.current;
        let retained = current.parts(&is_retained, aws, root, state.instance_id.as_deref())?;
        let came_along = |copy: &StoredCopy| copy.came_with.is_some_and(&is_retained);
        Ok(Self {
            has_earlier_parts: !retained.is_empty(),
            documents: documents.with(retained),
            base,
            recalled: current.recalled(came_along, root)?,
            copies: current.copies(came_along, root)?,
            channel: Following { settled: None, seen: serials::read(root, state) },
            repeats: None,
        })
    }

    /// One of the node's revisions, from its stored documents.
    pub fn of_revision(state: &State, revision: &Revision, aws: &Aws, root: &Root) -> Result<Self> {
        let parts = revision.parts(|_| true, aws, root, state.instance_id.as_deref())?;
        let awaits_call = state.done.contains(super::once::AWAITS_CALL);
        Ok(Self {
            has_earlier_parts: parts.iter().any(|part| part.role != Role::Base),
            documents: Documents { parts, digest: Some(state.input.clone()), awaits_call, ..Documents::default() },
            base: state.base.clone(),
            recalled: revision.recalled(|_| true, root)?,
            copies: revision.copies(|_| true, root)?,
            channel: Following { settled: revision.channel.clone(), seen: serials::read(root, state) },
            repeats: Some(revision.clone()),
        })
    }

    pub fn loader<'a>(&self, aws: &'a Aws, facts: &'a dyn FactSource) -> Loader<'a> {
        Loader::new(aws, facts).recalling(self.recalled.clone()).with_channel(self.channel.clone())
    }

    /// A secret's plaintext is not copied into the state. Once its local source is gone, the node keeps what it has.
    pub fn does_without(&self, file: &File, root: &Root) -> bool {
        self.has_earlier_parts
            && file.is_secret()
            && !file.encrypted
            && !file.path.is_volatile()
            && local_path(file).is_some_and(|source| !source.exists())
            && root.exists(file.path.as_str())
    }

    /// The documents that are not what they were in the revision that is repeated.
    pub fn changed_documents(&self, included: &[Included], whole_digest: &str) -> BTreeSet<String> {
        let Some(revision) = &self.repeats else { return BTreeSet::new() };
        if revision.unlisted_base.is_some() {
            if revision.digest == whole_digest {
                return BTreeSet::new();
            }
            return BTreeSet::from(["the user data, or a document that it includes".into()]);
        }
        let given = revision.documents.iter().zip(&self.documents.parts);
        let given = given.filter(|(stored, part)| stored.digest != part.input.digest).map(|(stored, _)| &stored.origin);
        let differs = |stored: &&StoredCopy| {
            !self.recalled.contains_key(&stored.key)
                && included.iter().any(|now| now.key == stored.key && digest([&*now.bytes]) != stored.name)
        };
        given.chain(revision.included.iter().filter(differs).map(|stored| &stored.origin)).cloned().collect()
    }

    /// The public sources that are not what they were in the revision that is repeated.
    pub fn changed_sources(&self, desired: &Desired) -> BTreeSet<String> {
        let Some(revision) = &self.repeats else { return BTreeSet::new() };
        let changed = desired.used_sources.iter().filter(|(path, used)| {
            let stored = revision.sources.get(*path).filter(|stored| stored.key == used.key);
            stored.is_some_and(|stored| stored.hash.is_some() && used.hash.is_some() && stored.hash != used.hash)
        });
        changed.map(|(_, used)| used.origin.clone()).collect()
    }
}

/// Reads the node's base documents afresh. What has no place to be read, or has been replaced as a whole, comes
/// from the state.
fn read_base(state: &State, asked: &Asked, aws: &Aws, root: &Root) -> Result<(Documents, DocumentLocation)> {
    let current = &state.current;
    let instance = state.instance_id.as_deref();
    let has_stub = asked.replaces_the_stub() || current.documents.iter().any(|stored| stored.role == Role::Stub);
    let is_stored = current.unlisted_base.is_none()
        && (state.base == DocumentLocation::Unknown || (has_stub && state.base != DocumentLocation::UserData));
    if is_stored {
        let parts = current.parts(|role| role != Role::Layer, aws, root, instance)?;
        return Ok((
            Documents { parts, digest: Some(state.input.clone()), ..Documents::default() },
            state.base.clone(),
        ));
    }
    let falls_to_user_data = state.base.is_gone() && state.user_data.is_some() && !matches!(asked, Asked::Again);
    let base = if falls_to_user_data { DocumentLocation::UserData } else { state.base.clone() };
    Ok((Documents::read(&base, aws, root, instance)?, base))
}

/// `apply --config` promises that a layer lasts even if its file goes, so the node must be able to keep it.
fn check_layer(config: &ParsedUserData, is_run: bool, aws: &Aws) -> Result<()> {
    if is_run {
        if config.inputs.is_empty() {
            return Err(Error::failed("there is nothing in it for nodeboot, so this node stays as it is"));
        }
        return Ok(());
    }
    if let Some(part) = config.for_cloud_init.first() {
        let message = "this is for cloud-init, and `apply` cannot run it; make it a hook";
        return Err(Error::config(&Place::whole(part.origin.clone()), message));
    }
    let loader = Loader::new(aws, &TypicalFacts).offline();
    let mut read = loader.read(config.inputs.clone())?;
    mark_secret_files(&mut read.layers);
    let mut places: Vec<_> =
        read.documents.iter().filter(|seen| seen.is_secret).map(|seen| Place::whole(seen.origin.as_str())).collect();
    let keys = config.inputs.iter().filter(|input| has_private_key(input.document.text.as_bytes()));
    places.extend(read.layers.iter().flat_map(|layer| layer.inline_secrets()));
    places.extend(keys.map(|input| Place::whole(input.document.origin.clone())));
    // A document in a data URL is a part of the layer's own text.
    let below = loader.follow(read).unwrap_or_default();
    let included = below.layers.iter().chain(&below.as_written).flat_map(|layer| layer.inline_secrets());
    places.extend(included.filter(|place| place.origin.starts_with("data:")));
    match places.first() {
        Some(place) => Err(Error::config(
            place,
            "a layer is kept on the node's disk, so it may hold no inline secret; seal it with `nodeboot seal`, or name a source",
        )),
        None => Ok(()),
    }
}
