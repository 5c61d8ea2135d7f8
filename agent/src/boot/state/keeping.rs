//! Makes a revision of what has been resolved, and chooses which of its documents the node may keep.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use super::revision::{DocumentText, Keeping, Revision, StoredCopy, StoredDocument, StoredSource};
use crate::base::digest::{digest, measure};
use crate::base::error::{Context, Result};
use crate::base::paths;
use crate::config::spec::{Designation, File, Scheme, has_private_key};
use crate::desired::given::{Part, Role};
use crate::desired::model::{Desired, Item};
use crate::desired::resolve::{Configuration, Secrecy};
use crate::host::Root;
use crate::remote::fetch::archive::folder;
use crate::remote::fetch::{Blob, Copies, SMALL, Spool};
use crate::remote::load::{Included, local_path};

pub struct Kept {
    /// It has no number yet.
    pub revision: Revision,
    /// The files in `paths::DOCUMENTS` that the node does not have yet.
    pub items: Vec<Item>,
}

/// `copies` are those that local sources are read from.
pub fn keep(
    parts: &[Part],
    included: &[Included],
    configuration: &Configuration,
    copies: &Copies,
    root: &Root,
    spool: &dyn Spool,
) -> Result<Kept> {
    let Configuration { spec, digest: whole_digest, secrecy, .. } = configuration;
    let tracer = SecretTracer::new(secrecy, parts, included);
    let roles = roles_by_origin(parts, included);
    let mut new_copies = NewCopies { root, spool, items: BTreeMap::new() };
    let mut revision = Revision {
        name: spec.metadata.name.get().map(ToString::to_string),
        revision: spec.metadata.revision.get().cloned().unwrap_or(Designation::of_hash(whole_digest)).to_string(),
        applied_at: Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
        digest: whole_digest.clone(),
        ..Revision::default()
    };
    for part in parts {
        let document = &part.input.document;
        let base = part.input.base.as_ref();
        let is_from_a_store = base.is_some_and(|base| base.is_secret_store());
        let keeping =
            tracer.keeping(&document.origin, document.text.as_bytes(), is_from_a_store, part.role != Role::Base);
        let stored = StoredDocument::new(part, keeping);
        if let (DocumentText::File(name), Keeping::WhileCurrent | Keeping::InHistory) = (&stored.text, keeping) {
            new_copies.put(name, document.text.as_bytes())?;
        }
        revision.documents.push(stored);
    }
    // A data URL is a part of the document that has it.
    for Included { key, source, bytes, is_sealed, .. } in
        included.iter().filter(|document| document.source.scheme() != Scheme::Data)
    {
        let origin = source.origin();
        let name = digest([&**bytes]);
        let came_with = roles.get(origin.as_str()).copied();
        let keeping = if *is_sealed {
            // It is kept as it was fetched, so the disk gives away nothing of what it holds.
            Keeping::InHistory
        } else {
            tracer.keeping(&origin, bytes, source.is_secret_store(), came_with.is_some())
        };
        if keeping != Keeping::Never {
            new_copies.put(&name, bytes)?;
        }
        revision.included.push(StoredCopy { key: key.clone(), origin, name, keeping, came_with });
    }
    for file in spec.sources().filter(|file| !file.is_secret() || file.encrypted) {
        let (Some(path), Some(source)) = (local_path(&file), file.source.get()) else { continue };
        let Some(role) = roles.get(whole_origin(&file.place.origin)) else { continue };
        let copy = copies.get(&source.key()).map(|copy| copy.origin());
        let (name, keeping) = new_copies.put_source(&file, copy.as_ref().map_or(&path, Path::new))?;
        revision.local_sources.push(StoredCopy {
            key: source.key(),
            origin: source.origin(),
            name,
            keeping,
            came_with: Some(*role),
        });
    }
    Ok(Kept { revision, items: new_copies.items.into_values().collect() })
}

impl Kept {
    /// A file that was not opened has the hash that `earlier` has for it.
    pub fn note_sources(&mut self, desired: &Desired, earlier: Option<&Revision>) {
        for (path, used) in &desired.used_sources {
            let known = earlier.and_then(|earlier| earlier.sources.get(path)).filter(|known| known.key == used.key);
            let hash = used.hash.clone().or_else(|| known?.hash.clone());
            self.revision.sources.insert(path.clone(), StoredSource { key: used.key.clone(), hash });
        }
    }
}

/// Less the place in a MIME text or an Ignition config.
fn whole_origin(origin: &str) -> &str {
    origin.split(", ").next().unwrap_or(origin)
}

/// For each stub and layer, and each local document that one of them includes: which of the two it came with.
fn roles_by_origin(parts: &[Part], included: &[Included]) -> HashMap<String, Role> {
    let given = parts.iter().filter(|part| part.role != Role::Base);
    let mut roles: HashMap<_, _> =
        given.map(|part| (whole_origin(&part.input.document.origin).to_owned(), part.role)).collect();
    let mut local = Vec::from_iter(included.iter().filter(|document| document.source.scheme() == Scheme::File));
    while let Some(index) = local.iter().position(|document| roles.contains_key(whole_origin(&document.parent))) {
        let child = local.swap_remove(index);
        if let Some(&role) = roles.get(whole_origin(&child.parent)) {
            roles.insert(child.source.origin(), role);
        }
    }
    roles
}

/// Traces what is secret in a configuration to the documents that it stands in.
struct SecretTracer<'a> {
    secrecy: &'a Secrecy,
    /// The origins of the documents that can be kept by themselves.
    known: Vec<String>,
    /// Those of the documents that hold others, in data URLs.
    carriers: Vec<&'a str>,
}

impl<'a> SecretTracer<'a> {
    fn new(secrecy: &'a Secrecy, parts: &[Part], included: &'a [Included]) -> Self {
        let (inline, fetched): (Vec<_>, Vec<_>) =
            included.iter().partition(|document| document.source.scheme() == Scheme::Data);
        let given = parts.iter().map(|part| part.input.document.origin.to_string());
        let known = given.chain(fetched.iter().map(|document| document.source.origin())).collect();
        Self { secrecy, known, carriers: inline.iter().map(|document| &*document.parent).collect() }
    }

    /// `must_last` is for a stub or a layer that `apply` was given, which a later `apply` needs even if its file is gone.
    fn keeping(&self, origin: &str, bytes: &[u8], is_from_a_store: bool, must_last: bool) -> Keeping {
        let Secrecy { secrets, credentials, is_ignition_secret } = self.secrecy;
        // What is compressed may be an Ignition config too.
        let may_be_ignition =
            || str::from_utf8(bytes).map_or(true, |text| text.contains("\"ignition") || text.contains("base64"));
        if is_from_a_store
            || has_private_key(bytes)
            || secrets.iter().any(|place| self.may_hold(origin, place))
            || (*is_ignition_secret && may_be_ignition())
        {
            Keeping::Never
        } else if credentials.iter().any(|place| self.may_hold(origin, place)) {
            if must_last { Keeping::WhileCurrent } else { Keeping::Never }
        } else {
            Keeping::InHistory
        }
    }

    /// Whether what was read at the origin `place` may stand in the document `origin`.
    fn may_hold(&self, origin: &str, place: &str) -> bool {
        let is_within = |place: &str, origin: &str| {
            place.strip_prefix(origin).is_some_and(|rest| rest.is_empty() || rest.starts_with(", "))
        };
        if place.starts_with("data:") {
            return self.carriers.iter().any(|carrier| is_within(carrier, origin));
        }
        is_within(place, origin) || !self.known.iter().any(|known| is_within(place, known))
    }
}

/// The files that are to be added to `paths::DOCUMENTS`.
struct NewCopies<'a> {
    root: &'a Root,
    spool: &'a dyn Spool,
    items: BTreeMap<String, Item>,
}

impl NewCopies<'_> {
    /// By way of staging, so that a large document is not in memory twice.
    fn put(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = paths::document(name);
        if self.items.contains_key(&path) || self.root.read(&path)?.is_some_and(|found| found == bytes) {
            return Ok(());
        }
        let (mut file, spooled) = self.spool.create()?;
        file.write_all(bytes).context(|| "cannot keep the node's documents; check that the disk has room".into())?;
        self.items.insert(path.clone(), Item::internal(path, Blob::Spooled(spooled)));
        Ok(())
    }

    /// A folder is kept as an archive. Gives the copy's name.
    fn put_source(&mut self, file: &File, source: &Path) -> Result<(String, Keeping)> {
        let failure = || format!("cannot keep a copy of {}, the source of {}", source.display(), file.path);
        let (mut copy, spooled) = self.spool.create()?;
        let copied = if source.is_dir() {
            folder::write(source, &mut copy)
        } else {
            std::fs::File::open(source).and_then(|mut source| io::copy(&mut source, &mut copy).map(drop))
        };
        let blob = copied.map(|()| Blob::Spooled(spooled)).context(failure)?;
        let (size, hash) = blob.reader().and_then(measure).context(failure)?;
        let may_be_secret =
            !file.encrypted && (file.is_private() || (size <= SMALL as u64 && has_private_key(&blob.bytes()?)));
        let name = hex::encode(hash);
        self.items.insert(paths::document(&name), Item::internal(paths::document(&name), blob));
        Ok((name, if may_be_secret { Keeping::WhileCurrent } else { Keeping::InHistory }))
    }
}
