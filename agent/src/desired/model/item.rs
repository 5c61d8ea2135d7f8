//! One path, as it should be.

use std::io::Read;
use std::sync::Arc;

use crate::base::error::{Context, Error, Result};
use crate::base::limits::TRUST_BYTES;
use crate::base::problem::Place;
use crate::config::spec::{
    Directory, File, Link, Located, Mode, NodePath, Owner, Scheme, Source, certificates, has_registry_login,
    is_private_key,
};
use crate::desired::kube::path;
use crate::remote::fetch::Blob;

#[derive(Clone)]
pub struct Item {
    pub path: NodePath,
    pub kind: Kind,
    pub author: Author,
    pub place: Place,
    pub is_secret: bool,
    pub mode: Option<Mode>,
    pub owner: Option<Owner>,
    pub overwrite: Option<bool>,
    /// Of a file or an archive: where its bytes came from.
    pub source: Option<Source>,
    /// Of a file: a hash that fixes its bytes, which spares hashing a large one again.
    pub pin: Option<String>,
    /// Of a file: its mode if it has no `mode`, unless it is already there and is only kept or appended to.
    pub mode_if_new: Mode,
    /// Of a directory: parents that have to be made get its mode and owner.
    pub covers_new_parents: bool,
    /// Of a link: without `overwrite`, even the same link is in the way.
    pub must_be_new: bool,
    /// Of an archive's folder and of its members: that folder.
    pub archive: Option<Arc<str>>,
}

#[derive(Clone)]
pub enum Kind {
    File(Contents),
    Directory,
    Symlink(String),
    HardLink(String),
    /// Nothing is to be there.
    Absent,
}

#[derive(Clone)]
pub enum Contents {
    Whole(Blob),
    /// After whatever is there.
    Added(Blob),
    /// Whatever is there.
    Kept,
    /// Not fetched, since this command has no need of them, or no right to.
    Unopened,
}

impl Contents {
    /// What is too large to stay in memory is no key.
    pub fn is_private_key(&self) -> bool {
        matches!(self, Self::Whole(Blob::Memory(bytes)) if is_private_key(bytes.expose()))
    }
}

/// Who wants a path, which decides when it goes again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Author {
    /// A document lists it. Only `--prune` removes it.
    #[default]
    User,
    /// It follows from other settings, and goes when they do.
    Agent,
    /// Others write to it too, so it is never removed.
    Shared,
    /// A folder that is there only to hold other paths, or a part of the agent's state. A plan leaves it out.
    Internal,
}

impl Item {
    pub fn new(path: NodePath, kind: Kind) -> Self {
        Self {
            path,
            kind,
            author: Author::User,
            place: Place::default(),
            is_secret: false,
            mode: None,
            owner: None,
            overwrite: None,
            source: None,
            pin: None,
            mode_if_new: Mode(0o644),
            covers_new_parents: false,
            must_be_new: false,
            archive: None,
        }
    }

    pub fn is_member(&self) -> bool {
        self.archive.as_deref().is_some_and(|folder| folder != self.path.as_str())
    }

    pub fn file(file: &File, place: &Place, contents: Contents) -> Self {
        let contents = match (contents, file.overwrite) {
            (Contents::Added(more), Some(true)) => Contents::Whole(more),
            (Contents::Kept, Some(true)) => Contents::Whole(Blob::default()),
            (contents, _) => contents,
        };
        let pin = || file.sha256.as_ref().map(ToString::to_string).or(file.sha512.as_ref().map(ToString::to_string));
        let is_secret = file.is_secret();
        Self {
            place: place.clone(),
            is_secret,
            mode: file.mode.or(is_secret.then_some(Mode(0o600))),
            owner: file.owner.clone(),
            overwrite: file.overwrite,
            source: file.source.get().filter(|source| source.scheme() != Scheme::Data).cloned(),
            pin: if !file.template && file.append.is_empty() { pin() } else { None },
            mode_if_new: file.mode_if_new.unwrap_or(Mode(0o644)),
            ..Self::new(file.path.clone(), Kind::File(contents))
        }
    }

    pub fn generated(file: &File) -> Self {
        let contents = Contents::Whole(Blob::Memory(file.content.clone().unwrap_or_default()));
        let is_shared = [path::HOSTS, path::IMAGE_CONTAINERD_CONFIG].contains(&file.path.as_str());
        let author = if is_shared { Author::Shared } else { Author::Agent };
        let item = Self { author, ..Self::file(file, &Place::whole("generated"), contents) };
        let has_login = file.path.as_str() == path::CONTAINERD_CONFIG
            && file.content.as_ref().is_some_and(|text| has_registry_login(&text.expose_text()));
        if has_login { item.made_secret() } else { item }
    }

    pub fn generated_link(path: String, target: String) -> Self {
        let link = Self::new(NodePath::trusted(path), Kind::Symlink(target));
        Self { author: Author::Agent, place: Place::whole("generated"), ..link }
    }

    /// Checks the certificates, and makes the file the agent's. An authority that is no longer listed then goes, with
    /// or without `--prune`.
    pub fn into_authority(self, name: &str) -> Result<Self> {
        if let Kind::File(Contents::Whole(blob)) = &self.kind {
            let mut pem = Vec::new();
            let read = blob.reader().and_then(|reader| reader.take(TRUST_BYTES + 1).read_to_end(&mut pem));
            read.context(|| format!("cannot read the authority `{name}`"))?;
            certificates(&pem).map_err(|why| Error::config(&self.place, format!("the authority `{name}` {why}")))?;
        }
        Ok(Self { author: Author::Agent, ..self })
    }

    /// A file among the agent's own, for root alone.
    pub fn internal(path: String, contents: Blob) -> Self {
        let file = Self::new(NodePath::trusted(path), Kind::File(Contents::Whole(contents)));
        Self { author: Author::Internal, mode: Some(Mode(0o600)), ..file }
    }

    /// Of a file that has turned out to hold a secret.
    pub fn made_secret(self) -> Self {
        Self { is_secret: true, mode: self.mode.or(Some(Mode(0o600))), ..self }
    }

    pub fn directory(Located { value, place }: &Located<Directory>) -> Self {
        let Directory { path, mode, owner, overwrite, covers_new_parents, source, .. } = value.clone();
        let archive = source.get().is_some().then(|| path.as_str().into());
        let source = source.into_value().filter(|source| source.scheme() != Scheme::Data);
        Self {
            archive,
            source,
            mode,
            owner,
            overwrite,
            covers_new_parents,
            place: place.clone(),
            ..Self::new(path, Kind::Directory)
        }
    }

    pub fn link(Located { value, place }: &Located<Link>) -> Self {
        let Link { path, target, hard, owner, overwrite, must_be_new, .. } = value.clone();
        let kind = if hard { Kind::HardLink(target) } else { Kind::Symlink(target) };
        Self { owner, overwrite, must_be_new, place: place.clone(), ..Self::new(path, kind) }
    }
}
