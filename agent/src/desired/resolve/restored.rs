//! What a reboot has taken away from /run, made again from what was kept of it.

use std::borrow::Cow;

use super::contents;
use super::means::Means;
use super::vars::Opener;
use crate::base::error::{Context, Error, Result};
use crate::base::paths;
use crate::base::problem::Place;
use crate::config::spec::{Field, Opaque, Source};
use crate::desired::model::{Contents, Desired, Fetched, Item, Kind, Recipe, Restore, Volatile};
use crate::host::Root;
use crate::remote::fetch::Blob;

/// Whether a copy's name is its hash. A migration can leave one that has another name.
fn is_named_by_hash(name: &str) -> bool {
    name.len() == 32
}

/// What lived under /run.
pub fn restored(volatile: &[Volatile], means: &Means, root: &Root) -> Result<Desired> {
    let mut desired = Desired::default();
    let mut recipes = Vec::new();
    let place = Place::whole(paths::STATE);
    for Volatile { path, mode, owner, restore, .. } in volatile {
        let copy = |name: &str| {
            let blob = Blob::Spooled(root.resolve(Volatile::copy_path(name))?);
            let is_whole = blob.digest(path.as_str()).is_ok_and(|found| found == name || !is_named_by_hash(name));
            let advice = "`nodeboot apply` writes it afresh";
            is_whole.then_some(blob).ok_or_else(|| {
                Error::failed(format!("the copy of {path} in {} is damaged or gone; {advice}", paths::COPIES))
            })
        };
        let kind = match restore {
            Restore::Directory => Kind::Directory,
            Restore::Symlink(target) => Kind::Symlink(target.clone()),
            Restore::HardLink(target) => Kind::HardLink(target.clone()),
            Restore::Copy(name) => Kind::File(Contents::Whole(copy(name)?)),
            Restore::Addition(name) => Kind::File(Contents::Added(copy(name)?)),
            // The boot has said why it cannot be had.
            Restore::Withheld => continue,
            Restore::Inline(text) => {
                let bytes = hex::decode(text).context(|| format!("{} is damaged", paths::STATE))?;
                Kind::File(Contents::Whole(Blob::Memory(Opaque::new(bytes))))
            }
            Restore::Secret(reference) => {
                let mut file = reference.file(path);
                if let Some(Blob::Spooled(copy)) = reference.copy.as_deref().map(copy).transpose()? {
                    file.source = Field::new(Source::from_path(&copy).unwrap_or_default(), &place);
                }
                file.mode = *mode;
                file.owner = owner.clone();
                recipes.push(Recipe {
                    file: Cow::Owned(file),
                    place: place.clone(),
                    ciphertext: None,
                    vars: Cow::Owned(reference.vars.vars()),
                });
                continue;
            }
        };
        desired.items.push(Item { mode: *mode, owner: owner.clone(), ..Item::new(path.clone(), kind) });
    }
    let opener = Opener::new(means.aws, means.copies);
    let mut archives = Vec::new();
    for (recipe, fetched) in recipes.iter().zip(contents::fetch(&recipes, &opener, means)?) {
        if recipe.file.is_archive() {
            archives.push((&*recipe.file, &place, Fetched { stored: None, ..fetched }));
            continue;
        }
        desired.count(&recipe.file);
        desired.items.push(Item::file(&recipe.file, &place, fetched.contents));
    }
    desired.add_archives(archives, &[])?;
    desired.startup.opened = opener.values();
    Ok(desired)
}
