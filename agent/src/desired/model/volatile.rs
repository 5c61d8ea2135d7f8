//! What a reboot takes away, and what is kept to put it back. Of a secret that is a reference or a ciphertext.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::item::{Contents, Item, Kind};
use crate::base::error::Result;
use crate::base::paths;
use crate::base::problem::Place;
use crate::config::spec::{
    Compression, Field, File, Headers, Kms, Mode, NodePath, Owner, Scheme, Sha256, Sha512, Source,
};
use crate::config::spec::{Purpose, SecretVar, Var, Vars, is_default};
use crate::config::yaml::key::Key;
use crate::remote::fetch::Blob;

#[derive(Clone, Deserialize, Serialize)]
pub struct Volatile {
    pub path: NodePath,
    pub mode: Option<Mode>,
    pub owner: Option<Owner>,
    pub restore: Restore,
    /// Of the document that lists it. It is not stored.
    #[serde(skip)]
    pub origin: Option<Arc<str>>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Restore {
    Directory,
    Symlink(String),
    HardLink(String),
    /// The name of a file in `paths::COPIES`, which is also its hash.
    Copy(String),
    /// The same, for what is appended to whatever is there.
    Addition(String),
    Secret(Box<Reference>),
    /// In hex, a secret that stands in a document. It is never stored.
    Inline(String),
    /// What the state has in the place of that: the document has to be read again.
    Withheld,
}

/// How a secret is had again.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    /// The ciphertext, as for `Restore::Copy`. Without one, the source is fetched.
    pub copy: Option<String>,
    source: Option<Source>,
    sha256: Option<Sha256>,
    sha512: Option<Sha512>,
    headers: Headers,
    key: Option<Key>,
    #[serde(default, skip_serializing_if = "is_default")]
    is_sealed: bool,
    is_encrypted: bool,
    kms_key: Option<String>,
    kms_region: Option<String>,
    kms_context: BTreeMap<String, String>,
    is_compressed: bool,
    is_template: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    is_unit: bool,
    /// Only of an archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    strip_components: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    only: Vec<String>,
    #[serde(default, skip_serializing_if = "StoredVars::is_empty")]
    pub vars: StoredVars,
}

/// The vars that a template, a header or a webhook names.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct StoredVars(BTreeMap<String, StoredVar>);

#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum StoredVar {
    Text(String),
    Secret(Box<Reference>),
}

impl Volatile {
    /// With the copy that it needs. `from` is a file's entry, and its bytes as they were fetched.
    pub(super) fn of(item: &Item, from: Option<(&File, Option<Blob>, &Vars)>) -> Result<Option<(Self, Option<Item>)>> {
        let mut copy = None;
        let mut keep = |blob: &Blob| {
            let name = blob.digest(item.path.as_str())?;
            copy = Some(Item::internal(Self::copy_path(&name), blob.clone()));
            Result::<_>::Ok(name)
        };
        let is_remote = |file: &File| {
            file.append.is_empty() && file.source.get().is_some_and(|source| source.scheme() != Scheme::Data)
        };
        let restore = match (&item.kind, from) {
            (Kind::Absent | Kind::File(Contents::Unopened), _) => return Ok(None),
            (Kind::Directory, _) => Restore::Directory,
            (Kind::Symlink(target), _) => Restore::Symlink(target.clone()),
            (Kind::HardLink(target), _) => Restore::HardLink(target.clone()),
            (Kind::File(Contents::Kept), _) => keep(&Blob::default()).map(Restore::Addition)?,
            (Kind::File(Contents::Added(blob)), _) if !item.is_secret => keep(blob).map(Restore::Addition)?,
            (Kind::File(Contents::Whole(blob) | Contents::Added(blob)), from) => match from {
                _ if !item.is_secret => keep(blob).map(Restore::Copy)?,
                // A file that is secret only through a var has a template that is not, which may be kept.
                Some((file, Some(stored), vars)) if file.is_stored_encrypted() || !file.is_secret() => {
                    let reference = Reference::new(file, Some(keep(&stored)?));
                    Restore::Secret(Reference { vars: vars.into(), ..reference }.into())
                }
                Some((file, _, vars)) if is_remote(file) => {
                    Restore::Secret(Reference { vars: vars.into(), ..Reference::new(file, None) }.into())
                }
                _ => Restore::Inline(hex::encode(blob.bytes()?)),
            },
        };
        Ok(Some((Self::new(item, restore), copy)))
    }

    /// With the contents themselves, so that it needs no copy. `None` if there is nothing to put back.
    pub fn in_memory(item: &Item) -> Result<Option<Self>> {
        match &item.kind {
            Kind::File(Contents::Whole(blob) | Contents::Added(blob)) => {
                Ok(Some(Self::new(item, Restore::Inline(hex::encode(blob.bytes()?)))))
            }
            Kind::File(_) => Ok(None),
            _ => Ok(Self::of(item, None)?.map(|(volatile, _)| volatile)),
        }
    }

    fn new(item: &Item, restore: Restore) -> Self {
        let is_whole_file = matches!(item.kind, Kind::File(Contents::Whole(_)));
        let mode = item.mode.or(is_whole_file.then_some(item.mode_if_new));
        Self {
            path: item.path.clone(),
            mode,
            owner: item.owner.clone(),
            restore,
            origin: Some(item.place.origin.clone()),
        }
    }

    /// A secret archive is unpacked again, so that none of its members need be kept.
    pub(super) fn of_archive(
        archive: &File,
        place: &Place,
        stored: Option<Blob>,
        vars: &Vars,
    ) -> Result<(Self, Option<Item>)> {
        let stored = if archive.is_stored_encrypted() { stored } else { None };
        let name = stored.as_ref().map(|blob| blob.digest(archive.path.as_str())).transpose()?;
        let copy = name.as_ref().zip(stored).map(|(name, blob)| Item::internal(Self::copy_path(name), blob));
        let restore = Restore::Secret(Reference { vars: vars.into(), ..Reference::new(archive, name) }.into());
        let volatile = Self {
            path: archive.path.clone(),
            mode: None,
            owner: archive.owner.clone(),
            restore,
            origin: Some(place.origin.clone()),
        };
        Ok((volatile, copy))
    }

    pub fn copy_path(name: &str) -> String {
        format!("{}/{name}", paths::COPIES)
    }

    /// The name of the copy that it needs.
    pub fn copy(&self) -> Option<&str> {
        match &self.restore {
            Restore::Copy(name) | Restore::Addition(name) => Some(name),
            Restore::Secret(reference) => reference.copy.as_deref(),
            _ => None,
        }
    }
}

impl From<&Vars> for StoredVars {
    fn from(vars: &Vars) -> Self {
        let stored = |name: &str| match vars.file(name) {
            Some(file) => Some(StoredVar::Secret(Reference::new(&file, None).into())),
            None => vars.get(name).map(|text| StoredVar::Text(text.into())),
        };
        Self(vars.names().filter_map(|name| Some((name.into(), stored(name)?))).collect())
    }
}

impl StoredVars {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one of them has its plaintext in a data URL.
    pub fn hold_a_secret(&self) -> bool {
        self.0.values().any(|var| matches!(var, StoredVar::Secret(reference) if reference.holds_a_secret()))
    }

    pub fn vars(&self) -> Vars {
        let var = |stored: &StoredVar| match stored {
            StoredVar::Text(text) => Var::Text(text.clone()),
            StoredVar::Secret(reference) => Var::Secret(SecretVar::of(reference.file(&NodePath::default())).into()),
        };
        self.0.iter().map(|(name, stored)| (name.clone(), var(stored))).collect()
    }
}

impl Restore {
    pub fn secret(file: &File, copy: Option<String>) -> Self {
        Self::Secret(Reference::new(file, copy).into())
    }
}

impl Reference {
    fn new(file: &File, copy: Option<String>) -> Self {
        // Every field is named, so that a new one cannot be left out of the state unnoticed.
        let File {
            source,
            sha256,
            sha512,
            compression,
            key,
            headers,
            sealed,
            encrypted,
            kms,
            template,
            only,
            purpose,
            path: _,
            content: _,
            secret: _,
            mode: _,
            owner: _,
            overwrite: _,
            skip: _,
            is_beside_document: _,
            append: _,
            hash_covers_unpacked: _,
            mode_if_new: _,
        } = file.clone();
        let kms = kms.unwrap_or_default();
        // A copy is not requested, and one of a sealed source has been opened.
        let (sha256, sha512) = if sealed && copy.is_some() { (None, None) } else { (sha256, sha512) };
        let (source, headers, is_sealed) = match copy {
            Some(_) => (None, Headers::new(), false),
            None => (source.into_value(), headers, sealed),
        };
        Self {
            source,
            is_sealed,
            copy,
            sha256,
            sha512,
            headers,
            key,
            is_encrypted: encrypted,
            kms_context: kms.context(),
            kms_key: kms.key.into_value(),
            kms_region: kms.region.into_value(),
            is_compressed: compression.is_some(),
            is_template: template,
            is_unit: purpose == Purpose::Unit,
            strip_components: if let Purpose::Archive { strip_components } = purpose {
                Some(strip_components)
            } else {
                None
            },
            only,
            vars: StoredVars::default(),
        }
    }

    /// Whether it is more than a reference: a plaintext in a data URL.
    pub fn holds_a_secret(&self) -> bool {
        let is_inline = self.source.as_ref().is_some_and(|source| source.scheme() == Scheme::Data);
        (is_inline && !self.is_encrypted) || self.vars.hold_a_secret()
    }

    pub fn file(&self, path: &NodePath) -> File {
        let stored = self.clone();
        let place = Place::whole(paths::STATE);
        let region = Field::of(stored.kms_region, &place);
        File {
            path: path.clone(),
            source: Field::of(stored.source, &place),
            sha256: stored.sha256,
            sha512: stored.sha512,
            headers: stored.headers,
            key: stored.key,
            sealed: stored.is_sealed,
            encrypted: stored.is_encrypted,
            secret: true,
            kms: Some(Kms { region, ..Kms::new(stored.kms_key, stored.kms_context) }.into()),
            compression: stored.is_compressed.then_some(Compression::Gzip),
            template: stored.is_template,
            only: stored.only,
            purpose: match stored.strip_components {
                Some(strip_components) => Purpose::Archive { strip_components },
                None if stored.is_unit => Purpose::Unit,
                None => Purpose::File,
            },
            ..File::default()
        }
    }
}
