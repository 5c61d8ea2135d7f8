//! What the state says that a later boot needs, made usable again.

use std::borrow::Cow;

use super::contents;
use super::documents::Documents;
use super::means::Means;
use super::merged::Merged;
use super::vars::Opener;
use crate::aws::Aws;
use crate::desired::{Contents, Desired, Fetched, Item, Kind, Recipe, Restore, Startup, Volatile};
use crate::error::{Context, Error, Result};
use crate::fetch::Blob;
use crate::host::Root;
use crate::load::{Config, Input, Loader, Seen};
use crate::node;
use crate::paths;
use crate::problem::Place;
use crate::spec::{Extent, Field, Opaque, Source};
use crate::state::{SealedStartup, State, StoredStartup};

/// With the documents that it is sealed by. `given` are those at hand.
pub fn applied_startup(state: &State, given: &Documents, aws: &Aws, root: &Root) -> Result<(Startup, Vec<Seen>)> {
    match &state.startup {
        StoredStartup::Plain(startup) => Ok((*startup.clone(), Vec::new())),
        StoredStartup::Sealed(sealed) => {
            let seen = find_documents(sealed, state, given, aws, root)?;
            Ok((sealed.open(&seen)?, sealed.documents(&seen)?.into_iter().cloned().collect()))
        }
        StoredStartup::NotKept => {
            let merged = Merged::load(&Documents::of_node(state, None, aws, root)?, aws, aws, &mut Startup::default())?;
            let configuration = merged.check(Extent::Whole, root, aws)?;
            let spec = &configuration.spec;
            let configured = node::configure(spec, &node::discover(spec, &aws.with(&spec.network)?)?, root)?;
            Ok((Startup::new(spec, configured), configuration.documents))
        }
    }
}

/// Reads no more than it has to: what a reboot does not need may be gone.
fn find_documents(
    sealed: &SealedStartup,
    state: &State,
    given: &Documents,
    aws: &Aws,
    root: &Root,
) -> Result<Vec<Seen>> {
    let configs =
        state.configs.iter().map(|uri| Result::<_>::Ok(Documents::new(&Config::open(uri, aws)?, None, root)?.base));
    let user_data = state.user_data.iter().filter(|digest| given.digest().as_ref() != Some(digest));
    let user_data = user_data
        .map(|_| Ok(Documents::of_user_data(&Config::user_data(aws)?, root, state.instance_id.as_deref())?.base));
    let (mut seen, mut failure) = (Vec::new(), None);
    for inputs in [Ok(given.base.clone())].into_iter().chain(configs).chain(user_data) {
        let search = |mut inputs: Vec<Input>| {
            inputs.extend(state.layer.iter().map(Input::from));
            let loader = Loader::new(aws, aws);
            let read = loader.read(inputs)?;
            seen.extend(read.documents.clone());
            if sealed.documents(&seen).is_err() {
                seen.extend(loader.follow(read)?.documents);
            }
            Ok(())
        };
        failure = failure.or(inputs.and_then(search).err());
        if sealed.documents(&seen).is_ok() {
            return Ok(seen);
        }
    }
    let missing = sealed.documents(&seen).err().map(|error| error.to_string()).unwrap_or_default();
    failure.map_or(Ok(seen), |failure| Err(failure).context(|| missing))
}

/// What lived under /run.
pub fn restored(volatile: &[Volatile], means: &Means, root: &Root) -> Result<Desired> {
    let (mut desired, mut recipes, place) = (Desired::default(), Vec::new(), Place::whole(paths::STATE));
    for Volatile { path, mode, owner, restore } in volatile {
        let copy = |name: &str| {
            let blob = Blob::Spooled(root.resolve(Volatile::copy_path(name))?);
            // The first release named its copies by their paths alone, with a longer hash.
            let is_whole = blob.digest(path.as_str()).is_ok_and(|found| found == name || name.len() > found.len());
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
            Restore::Inline(text) => {
                let bytes = hex::decode(text).context(|| format!("{} is damaged", paths::STATE))?;
                Kind::File(Contents::Whole(Blob::Memory(Opaque::new(bytes))))
            }
            Restore::Secret(reference) => {
                let mut file = reference.file(path);
                if let Some(Blob::Spooled(copy)) = reference.copy.as_deref().map(copy).transpose()? {
                    file.source = Field::new(Source::from_path(&copy).unwrap_or_default(), &place);
                }
                (file.mode, file.owner) = (*mode, owner.clone());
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
    let (opener, mut archives) = (Opener::new(means.aws), Vec::new());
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
