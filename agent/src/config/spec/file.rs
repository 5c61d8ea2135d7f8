//! Files, directories and links.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Entry, Field, is_default, keyed_by};
use super::headers::Headers;
use super::path_pattern::member_pattern;
use super::secrets::Kms;
use super::source::{Compression, Resource, Source};
use super::value::{Mode, NodePath, Opaque, Owner, Sha256, Sha512};
use crate::config::yaml::key::Key;

/// With neither `content` nor `source`, which only Ignition can say, an existing file keeps its contents.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "A file, from `content` or from a `source`.")]
pub struct File {
    pub path: NodePath,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Opaque>,
    /// A URL, or a path relative to this document.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub source: Field<Source>,
    /// The hash of the bytes as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    /// The hash of the bytes as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha512: Option<Sha512>,
    /// Undone after decryption.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compression: Option<Compression>,
    /// Of JSON, YAML or a SOPS file, the one value to write. `a.b` descends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Key>,
    /// Sent with an http or https request.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub headers: Headers,
    /// The source is a sealed file. It is opened as it arrives, and that alone makes nothing a secret. `pack` sets this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sealed: bool,
    /// The bytes are a KMS ciphertext, binary or base64, a sealed file, or a SOPS file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub encrypted: bool,
    /// The bytes are plaintext that `pack` must seal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: bool,
    /// Overrides the document's `kms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kms: Option<Box<Kms>>,
    /// Fill facts and vars, such as `{{ instance.id }}`, into the contents.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: bool,
    /// Octal. The default is 0644, and 0600 for secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// USER or USER:GROUP. The default is root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// `true` replaces even a directory; `false` fails if anything is there. By default a file or link is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overwrite: Option<bool>,
    /// Drops the inherited entry with this path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
    /// The source is one of the document's own files, and not one on the node: `pack` uploads it.
    #[serde(skip)]
    pub is_beside_document: bool,
    /// Ignition's: what follows the contents.
    #[serde(skip)]
    pub append: Vec<Resource>,
    /// Ignition's: see `Resource`.
    #[serde(skip)]
    pub hash_covers_unpacked: bool,
    /// Ignition 2's: the mode of a new file that has no `mode`.
    #[serde(skip)]
    pub mode_if_new: Option<Mode>,
    /// An archive's: see `Directory`.
    #[serde(skip)]
    pub only: Vec<String>,
    #[serde(skip)]
    pub purpose: Purpose,
}

/// What a `File` stands for. Units, archives, vars and scripts are fetched as files are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    File,
    Unit,
    Archive {
        strip_components: u32,
    },
    Var,
    /// A hook's.
    Script,
}

impl File {
    pub fn is_archive(&self) -> bool {
        matches!(self.purpose, Purpose::Archive { .. })
    }

    /// Whether it is a secret whose plaintext stands in the document.
    pub fn is_inline_secret(&self) -> bool {
        let is_inline = self.source.get().is_none_or(|source| source.scheme() == super::Scheme::Data);
        self.secret && !self.encrypted && !self.skip && is_inline
    }

    /// A file that the agent itself composes.
    pub fn generated(path: impl Into<String>, content: impl AsRef<[u8]>) -> Self {
        Self { path: NodePath::trusted(path), content: Some(Opaque::new(content)), ..Self::default() }
    }

    pub fn resource(&self) -> Option<Resource> {
        Some(Resource {
            source: self.source.get()?.clone(),
            sha256: self.sha256.clone(),
            sha512: self.sha512.clone(),
            compression: self.compression,
            headers: self.headers.clone(),
            sealed: self.sealed,
            data_key: None,
            hash_covers_unpacked: self.hash_covers_unpacked,
        })
    }

    pub fn is_secret(&self) -> bool {
        self.encrypted || self.secret || self.source.get().is_some_and(Source::is_secret_store)
    }

    /// Its mode keeps out all but its owner.
    pub fn is_private(&self) -> bool {
        self.mode.is_some_and(|mode| mode.0 & 0o044 == 0)
    }

    /// Whether its bytes may be kept as they are fetched: a secret store's never may.
    pub fn is_stored_encrypted(&self) -> bool {
        self.encrypted && !self.source.get().is_some_and(Source::is_secret_store)
    }

    /// A hash by which a later run can tell that the file's sources are the same.
    /// `None` if its bytes are at hand, with no request to make.
    pub fn source_key(&self) -> Option<String> {
        let sources = self.source.get().into_iter().chain(self.append.iter().map(|more| &more.source));
        let mut parts =
            Vec::from_iter(sources.filter(|source| source.scheme() != super::Scheme::Data).map(Source::key));
        if parts.is_empty() && !self.encrypted {
            return None;
        }
        parts.push(serde_json::json!([self.content, self.sha256, self.sha512, self.key]).to_string());
        Some(crate::base::digest::digest(parts).chars().take(16).collect())
    }

    pub fn keeps_contents(&self) -> bool {
        self.content.is_none() && self.source.get().is_none()
    }

    /// The rules of a native document.
    pub fn check(&self) -> Result<(), String> {
        let path = &self.path;
        let describes_source = self.sha256.is_some() || self.sha512.is_some() || !self.headers.is_empty();
        match (&self.content, self.source.get()) {
            _ if self.skip => Ok(()),
            (Some(_), Some(_)) => Err(format!("{path} has both `content` and `source`; keep one")),
            (None, None) => Err(format!("{path} needs `content` or `source`; for an empty file, write content: \"\"")),
            (Some(_), None) if self.sealed => {
                Err(format!("{path}: `sealed` goes only with `source`; write `encrypted: true`"))
            }
            (Some(_), None) if describes_source => {
                Err(format!("{path} has `content`, and a hash or headers that go only with `source`; remove them"))
            }
            (Some(_), None) if self.compression.is_some() && !self.encrypted => {
                Err(format!("{path}: text in `content` cannot be gzip; use a data:;base64, source"))
            }
            _ if self.key.is_some() && self.compression.is_some() => {
                Err(format!("{path} has both `key` and `compression`; keep one"))
            }
            _ if self.kms.is_some() && !self.encrypted && !self.secret && !path.as_str().ends_with(".enc") => {
                Err(format!("{path} has `kms` but would not be decrypted; add `encrypted: true`"))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Directory {
    #[serde(deserialize_with = "path_or_root")]
    #[schemars(with = "NodePath")]
    pub path: NodePath,
    /// A tar archive, gzipped or not, or a folder beside this document. Its members land below `path`.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub source: Field<Source>,
    /// How many names are taken off the start of each member's path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strip_components: u32,
    /// The members to take, by their paths below `path`, or by patterns. A folder brings what is in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub only: Vec<String>,
    /// The hash of the archive as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    /// The hash of the archive as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha512: Option<Sha512>,
    /// Sent with an http or https request.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub headers: Headers,
    /// The source is a sealed file. It is opened as it arrives, and that alone makes nothing a secret. `pack` sets this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sealed: bool,
    /// The archive is sealed, or a KMS ciphertext.
    #[serde(default, skip_serializing_if = "is_default")]
    pub encrypted: bool,
    /// The archive or folder is plaintext that `pack` must seal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: bool,
    /// Overrides the document's `kms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kms: Option<Box<Kms>>,
    /// Octal. The default is 0755 for a new directory; an existing one keeps its mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// USER or USER:GROUP, also of an archive's members.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// `true` first removes whatever is there, with all that it holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overwrite: Option<bool>,
    /// Drops the inherited entries with this path or, with a `source`, only that archive.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
    /// Ignition 2's: parents that have to be made get the same mode and owner.
    #[serde(skip)]
    pub covers_new_parents: bool,
    /// As a file's.
    #[serde(skip)]
    pub is_beside_document: bool,
}

fn path_or_root<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<NodePath, D::Error> {
    match String::deserialize(deserializer)? {
        text if text == "/" => Ok(NodePath::trusted(text)),
        text => text.parse().map_err(serde::de::Error::custom),
    }
}

/// Several archives may share a folder, so each is known by its source too.
impl Entry for Directory {
    fn key(&self) -> String {
        match self.source.get() {
            Some(source) => format!("{} from {source} ({:.8})", self.path, source.key()),
            None => self.path.to_string(),
        }
    }

    fn is_skipped(&self) -> bool {
        self.skip
    }
}

impl Directory {
    pub fn check(&self) -> Result<(), String> {
        let is_pinned = self.sha256.is_some() || self.sha512.is_some();
        let is_private = self.sealed || self.encrypted || self.secret || self.kms.is_some();
        let picks_members = self.strip_components > 0 || !self.only.is_empty();
        let changes_folder = self.mode.is_some() || self.overwrite == Some(true);
        match self.archive() {
            _ if self.path.is_root() && !self.skip && (self.source.get().is_none() || changes_folder) => {
                Err("/ can only have an archive unpacked into it; give it a `source`, and no `mode` or `overwrite`"
                    .into())
            }
            Some(archive) => {
                self.only.iter().try_for_each(|name| member_pattern(name).map(drop))?;
                archive.check()
            }
            None if !self.skip && (is_pinned || is_private || picks_members || !self.headers.is_empty()) => {
                Err(format!("{} has fields that describe an archive, and no `source`; add one", self.path))
            }
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    pub path: NodePath,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub target: String,
    /// A hard link in place of a symbolic one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hard: bool,
    /// USER or USER:GROUP, of a symbolic link itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// `true` replaces even a directory; `false` fails if anything else is there. By default a file or link is replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overwrite: Option<bool>,
    /// Drops the inherited entry with this path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
    /// Ignition 2's: without `overwrite`, even the same link is in the way.
    #[serde(skip)]
    pub must_be_new: bool,
}

impl Link {
    pub fn check(&self) -> Result<(), String> {
        if !self.skip && (self.target.is_empty() || self.target.contains('\0')) {
            return Err(format!("the link {} needs a path as its `target`", self.path));
        }
        Ok(())
    }
}

keyed_by!(path: File, Link);
