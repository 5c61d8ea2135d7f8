//! The one way from a file's entry to its bytes: fetch, check, decrypt, unpack, fill, append.

use std::collections::HashMap;

use crate::aws::Aws;
use crate::desired::{Contents, Fetched, Recipe};
use crate::error::{Context, Error, Result};
use crate::fetch::{self, Blob, Fetcher, Spool};
use crate::host::Root;
use crate::limits::DOCUMENT_BYTES;
use crate::parallel::at_once;
use crate::problem::Place;
use crate::spec::{FactSource, File, Located, NodePath, Opaque, Resource, Source, Spec, template};

/// How far to go with a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Opening {
    Whole,
    /// A ciphertext must be there, and all else is only tried.
    IfPossible,
    /// A ciphertext must be there, and no key or secret store is asked.
    Ciphertext,
    Not,
}

pub struct Means<'a> {
    pub aws: &'a Aws,
    pub facts: &'a dyn FactSource,
    /// Where large contents for a path are kept, given whether they are a secret's plaintext.
    pub spool: &'a (dyn Fn(&NodePath, bool) -> Box<dyn Spool + 'a> + Sync),
    pub opening: &'a (dyn Fn(&File) -> Opening + Sync),
    /// It is not the node's image, and need not be able to ask EKS.
    pub is_workstation: bool,
}

/// In the order of `recipes`.
pub fn fetch(recipes: &[Recipe], means: &Means) -> Result<Vec<Fetched>> {
    let fetcher = Fetcher::new(means.aws);
    let plaintexts: HashMap<_, _> =
        recipes.iter().enumerate().filter_map(|(index, recipe)| Some((recipe.ciphertext?, (index, recipe)))).collect();
    let with_plaintext = |&(index, recipe): &(usize, &Recipe)| {
        let own = open(recipe, None, &fetcher, means)?;
        let plaintext = plaintexts
            .get(&index)
            .map(|(index, plaintext)| Ok((*index, open(plaintext, Some(&own.contents), &fetcher, means)?)));
        [Ok((index, own))].into_iter().chain(plaintext).collect::<Result<Vec<_>>>()
    };
    let first = recipes.iter().enumerate().filter(|(_, recipe)| recipe.ciphertext.is_none());
    let (at_hand, remote): (Vec<_>, Vec<_>) = first.partition(|(index, Recipe { file, .. })| {
        file.source.get().is_none() && file.append.is_empty() && !file.encrypted && !plaintexts.contains_key(index)
    });
    let mut fetched = Vec::with_capacity(recipes.len());
    for job in &at_hand {
        fetched.extend(with_plaintext(job)?);
    }
    fetched.extend(at_once(&remote, with_plaintext)?.into_iter().flatten());
    fetched.sort_unstable_by_key(|(index, _)| *index);
    Ok(fetched.into_iter().map(|(_, fetched)| fetched).collect())
}

fn open(
    Recipe { file, place, .. }: &Recipe,
    ciphertext: Option<&Contents>,
    fetcher: &Fetcher,
    means: &Means,
) -> Result<Fetched> {
    let (opening, unopened) = ((means.opening)(file), Fetched { contents: Contents::Unopened, stored: None });
    let is_ciphertext = file.encrypted && !file.source.get().is_some_and(Source::is_secret_store);
    let get = || match (ciphertext, file.resource()) {
        (Some(Contents::Whole(blob)), _) => Ok(Some(blob.clone())),
        (_, Some(resource)) => {
            fetcher.get(&resource, &*(means.spool)(&file.path, file.is_secret() && !file.encrypted)).map(Some)
        }
        _ => Ok(file.content.clone().map(Blob::Memory)),
    };
    let finish =
        |stored: Option<Blob>| Ok(Fetched { contents: finish(file, place, stored.clone(), fetcher, means)?, stored });
    match opening {
        _ if matches!(ciphertext, Some(Contents::Unopened)) => Ok(unopened),
        Opening::Whole => finish(get()?),
        Opening::IfPossible if is_ciphertext => Ok(finish(get()?).unwrap_or(unopened)),
        Opening::IfPossible => Ok(get().and_then(finish).unwrap_or(unopened)),
        Opening::Ciphertext if is_ciphertext => get().map(|_| unopened),
        Opening::Ciphertext | Opening::Not => Ok(unopened),
    }
}

/// From the bytes as stored to the bytes as written.
fn finish(file: &File, place: &Place, mut own: Option<Blob>, fetcher: &Fetcher, means: &Means) -> Result<Contents> {
    let spool = || (means.spool)(&file.path, file.is_secret());
    let what = || file.source.get().map_or(file.path.to_string(), |source| format!("{} (from {source})", file.path));
    if let Some(blob) = &mut own {
        if file.encrypted {
            *blob =
                fetcher.decrypt(blob, &file.kms.clone().unwrap_or_default(), file.key.as_ref(), &what(), &*spool())?;
        } else {
            *blob = fetch::pick(blob.clone(), file.key.as_ref(), &what())?;
        }
        if file.compression.is_some() {
            let inline = || Resource { compression: file.compression, ..Resource::new(Source::new(what())) };
            *blob = fetch::unpack(blob.clone(), &file.resource().unwrap_or_else(inline), &*spool())?;
        }
        if file.template {
            *blob = fill(file, place, blob, means.facts)?;
        }
    }
    if file.append.is_empty() {
        return Ok(own.map_or(Contents::Kept, Contents::Whole));
    }
    let (spool, kind): (_, fn(Blob) -> Contents) =
        (spool(), if own.is_some() { Contents::Whole } else { Contents::Added });
    let more = file.append.iter().map(|more| fetch::unpack(fetcher.get(more, &*spool)?, more, &*spool));
    let parts = own.map(Ok).into_iter().chain(more).collect::<Result<Vec<_>>>()?;
    fetch::join(&parts, &*spool).map(kind).context(|| format!("cannot put {} together", file.path))
}

fn fill(file: &File, place: &Place, blob: &Blob, facts: &dyn FactSource) -> Result<Blob> {
    let wrong = |why: &str| Error::config(place, format!("{} is a template, but {why}", file.path));
    if blob.size()? > DOCUMENT_BYTES as u64 {
        return Err(wrong(&format!("is past the limit of {} MiB; remove `template`", DOCUMENT_BYTES >> 20)));
    }
    let text = String::from_utf8(blob.bytes()?).map_err(|_| wrong("is not UTF-8 text; remove `template`"))?;
    match template::fill(&text, place, facts) {
        // The usual message quotes what stands between the braces.
        Err(Error::Config(_)) if file.is_secret() => Err(wrong("has a `{{ … }}` that is not a known fact; correct it")),
        filled => Ok(Blob::Memory(Opaque::new(filled?))),
    }
}

/// The path and the source of each file that a `decrypt` pattern matches there.
pub fn ciphertexts_on_image(spec: &Spec, image: &Root) -> Result<Vec<Located<(String, Source)>>> {
    let mut all = Vec::new();
    for pattern in &spec.decrypt {
        let found = image.matching(pattern)?;
        if found.is_empty()
            && !spec.files.iter().any(|file| !file.keeps_contents() && pattern.matches(file.path.as_str()))
        {
            tracing::warn!("{}: nothing on the image or in `files` matches {}", pattern.place, pattern.value);
        }
        for path in found {
            let source = Source::from_path(&image.resolve(&path)?)
                .ok_or_else(|| Error::failed(format!("{path} has no file:// URL")))?;
            all.push(Located::new((path, source), &pattern.place));
        }
    }
    Ok(all)
}
