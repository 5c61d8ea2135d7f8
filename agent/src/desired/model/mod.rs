//! What the node should be: every path, account and later step, as one value.
//!
//! Whatever a document asks for is expanded here, once. `plan`, `run` and `apply` all start from the result.

mod archive;
mod audience;
mod item;
mod recipe;
mod script;
pub mod ssh_keys;
mod startup;
mod stored;
mod volatile;
mod withheld;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;

pub use audience::Audience;
pub use item::{Author, Contents, Item, Kind};
pub use recipe::{Fetched, Recipe, recipes};
pub use startup::{Command, ImageOrder, KubeletOrders, Startup, UnitOrders};
pub use volatile::{Restore, Volatile};

use crate::base::error::Result;
use crate::base::problem::Place;
use crate::config::spec::{
    Directory, Entries, File, Group, Merge, Opaque, Purpose, Source, Spec, User, Vars, authority_at,
};
use crate::desired::kube::Configured;
use crate::remote::fetch::Blob;

#[derive(Default)]
pub struct Desired {
    pub items: Vec<Item>,
    pub groups: Entries<Group>,
    pub users: Entries<User>,
    pub startup: Startup,
    /// By the path that each is for. A folder's second archive has its key after that.
    pub used_sources: BTreeMap<String, UsedSource>,
    /// Some generated files, or an archive's members, could not be worked out, so their absence here means nothing.
    pub is_partial: bool,
    /// How many sources it took, and how many ciphertexts.
    pub sources: usize,
    pub decrypted: usize,
}

/// Where a file's or an archive's bytes came from.
pub struct UsedSource {
    /// `File::source_key`.
    pub key: String,
    /// For messages.
    pub origin: String,
    /// `Fetched::public_hash`.
    pub hash: Option<String>,
}

impl Desired {
    /// `files` are those of `recipes`, and `configured` has kubelet's and containerd's.
    pub fn new(spec: &Spec, files: Vec<(&File, &Place, Fetched)>, configured: Configured) -> Result<Self> {
        let mut generated: HashMap<_, _> = configured.files.iter().map(|file| (&file.path, file)).collect();
        let mut desired = Self { groups: spec.groups.clone(), users: spec.users.clone(), ..Self::default() };
        desired.items.reserve(files.len());
        for folder in folders(&spec.directories) {
            desired.add(folder, None)?;
        }
        let (archives, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|(file, ..)| file.is_archive());
        let (scripts, files): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|(file, ..)| file.purpose == Purpose::Script);
        for (file, place, Fetched { contents, stored, mut vars, header_vars, hash, .. }) in files {
            let as_secret;
            let (file, hash) = if !file.is_secret() && contents.is_private_key() {
                as_secret = File { secret: true, ..file.clone() };
                (&as_secret, None)
            } else {
                (file, hash)
            };
            desired.count(file);
            let mut item = Item::file(file, place, contents);
            if !file.template {
                item.pin = item.pin.or(hash.clone());
            }
            desired.note_source(file, hash);
            if let Some(name) = authority_at(file.path.as_str()) {
                item = item.into_authority(name)?;
            }
            if vars.has_secrets() {
                item = item.made_secret();
            }
            // A file that the user gives takes the place of the agent's own, but what is appended follows it.
            if let Some(generated_file) = generated.remove(&file.path)
                && file.keeps_contents()
            {
                item = append_to_generated(generated_file, item)?;
            }
            vars.merge(header_vars);
            desired.add(item, Some((file, stored, &vars)))?;
        }
        let is_free =
            |file: &&File| generated.contains_key(&file.path) && spec.links.iter().all(|link| link.path != file.path);
        for file in configured.files.iter().filter(is_free) {
            desired.add(Item::generated(file), Some((file, None, &Vars::default())))?;
        }
        desired.add_archives(archives, &spec.links)?;
        // A hard link is one more name for its target's plaintext.
        let mut secrets: BTreeSet<_> =
            desired.items.iter().filter(|item| item.is_secret).map(|item| item.path.to_string()).collect();
        for link in &spec.links {
            let is_secret = link.hard && secrets.contains(&link.target);
            if is_secret {
                secrets.insert(link.path.to_string());
            }
            desired.add(Item { is_secret, ..Item::link(link) }, None)?;
        }
        let volatile = std::mem::take(&mut desired.startup.volatile);
        desired.startup = Startup { volatile, ..Startup::new(spec, configured) };
        for (file, place, Fetched { contents, hash, .. }) in scripts {
            desired.count(file);
            desired.note_source(file, hash);
            if let Contents::Whole(script) = contents {
                desired.startup.give_script(file, place, &script)?;
            }
        }
        Ok(desired)
    }

    pub fn count(&mut self, file: &File) {
        self.sources += usize::from(file.source.get().is_some()) + file.append.len();
        self.decrypted += usize::from(file.encrypted);
    }

    fn note_source(&mut self, file: &File, hash: Option<String>) {
        if let Some(key) = file.source_key() {
            let first = file.source.get().or(file.append.first().map(|more| &more.source));
            let origin = first.map(Source::origin).unwrap_or_default();
            let mut name = file.path.to_string();
            if self.used_sources.contains_key(&name) {
                name = format!("{name}//{key}");
            }
            self.used_sources.insert(name, UsedSource { key, origin, hash });
        }
    }

    /// Adds the item, and what it takes to put it back if a reboot takes it away.
    fn add(&mut self, item: Item, from: Option<(&File, Option<Blob>, &Vars)>) -> Result<()> {
        if item.path.is_volatile()
            && let Some((volatile, copy)) = Volatile::of(&item, from)?
        {
            self.startup.volatile.push(volatile);
            self.items.extend(copy);
        }
        self.items.push(item);
        Ok(())
    }
}

/// One for each path, however many archives share it. Of their attributes, the later entry's win.
fn folders(directories: &Entries<Directory>) -> impl Iterator<Item = Item> {
    let mut all = IndexMap::<_, Item>::new();
    for directory in directories.iter().filter(|directory| !directory.path.is_root()) {
        let mut item = Item::directory(directory);
        if let Some(earlier) = all.get(&directory.path) {
            item.mode = item.mode.or(earlier.mode);
            item.owner = item.owner.or(earlier.owner.clone());
            item.overwrite = item.overwrite.or(earlier.overwrite);
            item.archive = item.archive.or(earlier.archive.clone());
        }
        all.insert(&directory.path, item);
    }
    all.into_values()
}

/// The generated text, and then what `addition` appends, with the mode and owner that it asks for.
fn append_to_generated(generated: &File, addition: Item) -> Result<Item> {
    let mut text = generated.content.clone().unwrap_or_default().expose().to_vec();
    match &addition.kind {
        Kind::File(Contents::Added(more) | Contents::Whole(more)) => text.extend(more.bytes()?),
        Kind::File(Contents::Unopened) => return Ok(addition),
        _ => {}
    }
    let base = Item::generated(generated);
    Ok(Item {
        kind: Kind::File(Contents::Whole(Blob::Memory(Opaque::new(text)))),
        mode: addition.mode.or(base.mode),
        owner: addition.owner,
        is_secret: base.is_secret || addition.is_secret,
        place: addition.place,
        ..base
    })
}
