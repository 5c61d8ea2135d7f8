//! What a reboot takes away, and what is kept to put it back. No plaintext secret is.

use serde::{Deserialize, Serialize};

use crate::fetch::Blob;
use crate::host::paths;
use crate::host::write::{Item, Kind};
use crate::load::digest;
use crate::spec::{Directory, File, Kms, Link, Mode, NodePath, Opaque, Scheme, Source};

/// What lives under /run. A file with no source is restored from its copy in `paths::COPIES`.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Volatile {
    pub files: Vec<File>,
    pub directories: Vec<Directory>,
    pub links: Vec<Link>,
}

impl Volatile {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.directories.is_empty() && self.links.is_empty()
    }

    /// A secret that stands in the document itself can only be had from there again.
    pub fn holds_a_secret(&self) -> bool {
        self.files.iter().any(|file| {
            file.content.is_some() || file.source.get().is_some_and(|source| source.has_scheme(&[Scheme::Data]))
        })
    }
}

/// A file as it is to be restored, and the copy to restore it from.
pub(super) struct Kept {
    pub file: File,
    pub copy: Option<Item>,
}

impl Kept {
    /// `item` is the file as it is written, and `stored` its bytes as they were fetched.
    pub fn of(file: &File, item: &Item, stored: Option<Blob>, kms: impl Fn() -> Kms) -> Option<Self> {
        if !file.path.is_volatile() {
            return None;
        }
        let bare = File { path: file.path.clone(), mode: file.mode, owner: file.owner.clone(), ..File::default() };
        let copy = |contents: Option<Blob>, appended| {
            let contents = contents.or(Some(Blob::Memory(Opaque::default())));
            let copy = Item::new(copy_path(&file.path), Kind::File { contents, appended, secret: false });
            Some(Item { mode: Some(Mode(0o600)), ..copy })
        };
        Some(match &item.kind {
            Kind::File { contents, appended, secret: false } => {
                Self { file: bare, copy: copy(contents.clone(), appended.clone()) }
            }
            _ if file.encrypted && !file.source.get().is_some_and(Source::is_secret_store) => {
                let File { encrypted, compression, template, .. } = *file;
                let file = File { encrypted, compression, template, kms: Some(kms().into()), ..bare };
                Self { file, copy: copy(stored, Vec::new()) }
            }
            _ => Self { file: File { kms: Some(kms().into()), ..file.clone() }, copy: None },
        })
    }
}

pub(super) fn copy_path(path: &NodePath) -> NodePath {
    NodePath::trusted(format!("{}/{}", paths::COPIES, digest([path.as_str()])))
}
