//! A whole configuration that a node has taken, as much of it as it takes to resolve it again.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::digest::digest;
use crate::base::document::Document;
use crate::base::error::{Error, Result};
use crate::base::paths;
use crate::boot::report::Status;
use crate::config::spec::{Source, is_default};
use crate::desired::given::{DocumentLocation, Documents, Part, Role, stub};
use crate::host::Root;
use crate::remote::aws::Aws;
use crate::remote::fetch::Copies;
use crate::remote::load::{Followed, Input, ParsedUserData, Recalled};

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Revision {
    /// Counts a node's revisions and failed attempts, from 1.
    pub number: u32,
    /// `metadata.name`.
    pub name: Option<String>,
    /// `metadata.revision`, or else the start of `digest`.
    pub revision: String,
    /// RFC 3339.
    pub applied_at: Option<String>,
    /// Covers every document.
    pub digest: String,
    /// Set if it has come from a channel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<Followed>,
    /// Where its base is, if `documents` does not list that. It then has to be read there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlisted_base: Option<DocumentLocation>,
    /// In the order that they merge.
    pub documents: Vec<StoredDocument>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub included: Vec<StoredCopy>,
    /// The local sources of what `apply` was given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub local_sources: Vec<StoredCopy>,
    /// By the path that each is for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, StoredSource>,
}

/// For how long the node has a copy of a document.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Keeping {
    /// It is known only by its source and its hash.
    Never,
    /// It holds a credential, which must be gone once it has been replaced.
    WhileCurrent,
    #[default]
    InHistory,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredDocument {
    pub role: Role,
    pub location: DocumentLocation,
    pub origin: String,
    /// What its relative sources start from, without any credential.
    pub base: Option<Source>,
    /// `Input::digest`.
    pub digest: String,
    pub text: DocumentText,
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeping: Keeping,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lines_before: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub indent: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_call: bool,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DocumentText {
    /// Its name in `paths::DOCUMENTS`, while it is kept.
    File(String),
    Inline(String),
}

/// An included document, or a local source.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredCopy {
    /// `Source::key`.
    pub key: String,
    pub origin: String,
    /// Its hash, and its name in `paths::DOCUMENTS` while it is kept.
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub keeping: Keeping,
    /// It is a local file that came with a stub or a layer, and stays as it was for as long as that does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub came_with: Option<Role>,
}

/// `UsedSource`, less what is only for messages.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct StoredSource {
    pub key: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<String>,
}

impl Revision {
    /// The same documents in the same roles, and the same public sources.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let given = |revision: &Self| {
            Vec::from_iter(revision.documents.iter().map(|stored| stored.role).filter(|role| *role != Role::Base))
        };
        let has_same_sources = self.unlisted_base.is_some() || self.sources == other.sources;
        self.digest == other.digest && given(self) == given(other) && has_same_sources
    }

    /// Whether a channel has given another revision, which takes this one's place as a new stub does.
    pub fn is_replaced_by(&self, followed: Option<&Followed>) -> bool {
        followed.is_some_and(|new| self.channel.as_ref().is_none_or(|taken| taken.pin != new.pin))
    }

    /// Says in a status that the node has this revision.
    pub fn name_in(&self, status: &mut Status) {
        status.config_digest = Some(self.digest.clone());
        status.config_name.clone_from(&self.name);
        status.config_revision = Some(self.revision.clone());
    }

    /// From now on its documents are known only by their sources and hashes.
    pub fn give_up_copies(&mut self) {
        for stored in &mut self.documents {
            stored.keeping = Keeping::Never;
        }
        for copy in self.included.iter_mut().chain(&mut self.local_sources) {
            copy.keeping = Keeping::Never;
        }
    }

    /// Its base is now to be found there.
    pub fn relocate(&mut self, location: &DocumentLocation) {
        for stored in self.documents.iter_mut().filter(|stored| stored.role == Role::Base) {
            stored.location = location.clone();
        }
        if let Some(base) = &mut self.unlisted_base {
            *base = location.clone();
        }
    }

    /// The origin of a document that it neither keeps nor can find again.
    pub fn unreadable_document(&self) -> Option<&str> {
        let is_lost =
            |stored: &&StoredDocument| stored.keeping == Keeping::Never && stored.location == DocumentLocation::Unknown;
        self.documents.iter().find(is_lost).map(|stored| stored.origin.as_str())
    }

    /// The files in `paths::DOCUMENTS` that it needs.
    pub fn kept_names(&self, is_current: bool) -> impl Iterator<Item = &str> {
        let documents = self.documents.iter().filter_map(|document| match &document.text {
            DocumentText::File(name) => Some((name, document.keeping)),
            DocumentText::Inline(_) => None,
        });
        let copies = self.included.iter().chain(&self.local_sources).map(|copy| (&copy.name, copy.keeping));
        let least = if is_current { Keeping::WhileCurrent } else { Keeping::InHistory };
        documents.chain(copies).filter(move |(_, keeping)| *keeping >= least).map(|(name, _)| name.as_str())
    }

    /// Those of its documents for whose role `is_wanted` holds. One that is not kept is read at its source, as it is now.
    pub fn parts(
        &self,
        is_wanted: impl Fn(Role) -> bool,
        aws: &Aws,
        root: &Root,
        instance: Option<&str>,
    ) -> Result<Vec<Part>> {
        let mut parts = Vec::new();
        if let Some(base) = &self.unlisted_base
            && is_wanted(Role::Base)
        {
            parts.extend(Documents::read(base, aws, root, instance)?.parts);
        }
        let mut read: Vec<(&DocumentLocation, Vec<Part>)> = Vec::new();
        for stored in self.documents.iter().filter(|stored| is_wanted(stored.role)) {
            let mut input = stored.kept(root)?;
            if input.is_none() {
                if read.iter().all(|(location, _)| **location != stored.location) {
                    read.push((&stored.location, stored.read_source(aws, root, instance)?));
                }
                let there = read.iter().filter(|(location, _)| **location == stored.location).flat_map(|(_, all)| all);
                input = stored.find_among(there);
            }
            let input = input.ok_or_else(|| stored.lost())?;
            parts.push(Part { input, role: stored.role, location: stored.location.clone() });
        }
        Ok(parts)
    }

    /// The included documents that it has, of those for which `is_wanted` holds.
    pub fn recalled(&self, is_wanted: impl Fn(&StoredCopy) -> bool, root: &Root) -> Result<Recalled> {
        let mut all = Recalled::new();
        for copy in self.included.iter().filter(|copy| is_wanted(copy)) {
            let bytes = root.read(&paths::document(&copy.name))?.filter(|bytes| digest([bytes]) == copy.name);
            all.extend(bytes.map(|bytes| (copy.key.clone(), Arc::new(bytes))));
        }
        Ok(all)
    }

    /// The local sources that it has copies of, of those for which `is_wanted` holds.
    pub fn copies(&self, is_wanted: impl Fn(&StoredCopy) -> bool, root: &Root) -> Result<Copies> {
        let mut all = Copies::new();
        for copy in self.local_sources.iter().filter(|copy| is_wanted(copy)) {
            let path = root.resolve(paths::document(&copy.name))?;
            if path.is_file() {
                all.extend(Source::from_path(&path).map(|source| (copy.key.clone(), source)));
            }
        }
        Ok(all)
    }
}

impl StoredDocument {
    pub fn new(Part { input, role, location }: &Part, keeping: Keeping) -> Self {
        let Document { origin, text, lines_before, indent } = &*input.document;
        Self {
            role: *role,
            location: location.clone(),
            origin: origin.to_string(),
            base: input.base.as_ref().map(|base| Source::new(base.to_string().trim_end_matches("?…"))),
            digest: input.digest.clone(),
            // The digest leaves out the white space at the end, which may be part of a file's contents.
            text: DocumentText::File(format!("{}-{}", input.digest, text.len())),
            keeping,
            lines_before: *lines_before,
            indent: *indent,
            is_call: input.is_call,
        }
    }

    /// `None` if the node has no copy, or a damaged one.
    fn kept(&self, root: &Root) -> Result<Option<Input>> {
        let text = match &self.text {
            DocumentText::Inline(text) => text.clone(),
            DocumentText::File(name) => root.text(&paths::document(name))?,
        };
        let document = Document {
            origin: self.origin.as_str().into(),
            text,
            lines_before: self.lines_before,
            indent: self.indent,
        };
        let input = Input { is_call: self.is_call, ..Input::new(document, self.base.clone()) };
        Ok((input.digest == self.digest).then_some(input))
    }

    fn read_source(&self, aws: &Aws, root: &Root, instance: Option<&str>) -> Result<Vec<Part>> {
        let parts = match &self.location {
            location if location.is_gone() => return Err(self.lost()),
            DocumentLocation::Uri(uri) if self.role != Role::Base => {
                Part::all(stub::inputs_of(&ParsedUserData::open(uri, aws)?)?, self.role, &self.location)
            }
            location => Documents::read(location, aws, root, instance)?.parts,
        };
        let pieces = Vec::from_iter(parts.iter().cloned().flat_map(stub::apart_from_node_configs));
        Ok([parts, pieces].concat())
    }

    /// The part that is this document, or else the one that now stands at its place in the source.
    fn find_among<'a>(&self, mut parts: impl Iterator<Item = &'a Part> + Clone) -> Option<Input> {
        let same = parts.clone().find(|part| part.input.digest == self.digest);
        // A path may have been given in another way.
        let place_in_source = |origin: &str| origin.split_once(", ").map(|(_, place)| place.to_owned());
        let found = same.or_else(|| {
            parts.find(|part| place_in_source(&part.input.document.origin) == place_in_source(&self.origin))
        });
        found.map(|part| part.input.clone())
    }

    fn lost(&self) -> Error {
        Error::failed(format!(
            "{} is gone, and the node has no copy of it, as of any document that holds a secret; put it back, or give it again",
            self.origin
        ))
    }
}
