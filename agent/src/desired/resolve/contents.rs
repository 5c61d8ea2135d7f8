//! The one way from a file's entry to its bytes: fetch, check, decrypt, unpack, fill, append.

use std::borrow::Cow;
use std::collections::HashMap;

use super::means::{Means, Opening};
use super::vars::{Opener, used_in};
use crate::base::error::{Context, Error, Result};
use crate::base::limits::{DOCUMENT_BYTES, TEMPLATE_BYTES};
use crate::base::parallel::{at_once, lock};
use crate::base::paths;
use crate::config::spec::{Decrypt, File, Opened, Purpose, Scope, SecretFilling, fill_unit, headers};
use crate::config::spec::{Located, NodePath, Opaque, Resource, Source, Spec, template};
use crate::desired::model::{Contents, Fetched, Recipe};
use crate::host::Root;
use crate::remote::fetch::archive::Unpacking;
use crate::remote::fetch::{self, Blob};

/// In the order of `recipes`.
pub fn fetch(recipes: &[Recipe], opener: &Opener, means: &Means) -> Result<Vec<Fetched>> {
    let plaintexts: HashMap<_, _> =
        recipes.iter().enumerate().filter_map(|(index, recipe)| Some((recipe.ciphertext?, (index, recipe)))).collect();
    let with_plaintext = |&(index, recipe): &(usize, &Recipe)| {
        let fetched = open(recipe, None, opener, means)?;
        let Some(&(plaintext_index, plaintext_recipe)) = plaintexts.get(&index) else {
            return Ok(vec![(index, fetched)]);
        };
        let plaintext = open(plaintext_recipe, Some(&fetched.contents), opener, means)?;
        Result::<_>::Ok(vec![(index, fetched), (plaintext_index, plaintext)])
    };
    let has_secret_vars = recipes.first().is_some_and(|recipe| recipe.vars.has_secrets());
    let first = recipes.iter().enumerate().filter(|(_, recipe)| recipe.ciphertext.is_none());
    let (at_hand, remote): (Vec<_>, Vec<_>) = first.partition(|(index, Recipe { file, .. })| {
        let may_ask = file.encrypted || plaintexts.contains_key(index) || (file.template && has_secret_vars);
        file.source.get().is_none() && file.append.is_empty() && !may_ask
    });
    let mut fetched = Vec::with_capacity(recipes.len());
    for job in &at_hand {
        fetched.extend(with_plaintext(job)?);
    }
    fetched.extend(at_once(&remote, with_plaintext)?.into_iter().flatten());
    fetched.sort_unstable_by_key(|(index, _)| *index);
    Ok(fetched.into_iter().map(|(_, fetched)| fetched).collect())
}

/// Fetches the secret vars that the request's headers name, and then the source.
fn open(recipe: &Recipe, ciphertext: Option<&Contents>, opener: &Opener, means: &Means) -> Result<Fetched> {
    let Recipe { file, place, vars, .. } = recipe;
    let header_vars = vars.only(headers::secret_vars(&file.headers));
    if !header_vars.has_secrets() {
        return open_source(recipe, ciphertext, opener, means);
    }
    let Some(values) = opener.open_for(file, &header_vars, means)? else { return Ok(Fetched::new(Contents::Unopened)) };
    let file = File { headers: headers::reveal(&file.headers, &values, place)?, ..File::clone(file) };
    let revealed = Recipe { file: Cow::Owned(file), place: place.clone(), vars: Cow::Borrowed(vars), ..*recipe };
    Ok(Fetched { header_vars, ..open_source(&revealed, ciphertext, opener, means)? })
}

fn open_source(recipe: &Recipe, ciphertext: Option<&Contents>, opener: &Opener, means: &Means) -> Result<Fetched> {
    let file = &*recipe.file;
    let fetcher = &opener.fetcher;
    let opening = (means.opening)(file);
    let unopened = Fetched::new(Contents::Unopened);
    let get = || match (ciphertext, file.resource()) {
        (Some(Contents::Whole(blob)), _) => Ok(Some(blob.clone())),
        // It is unpacked as it arrives.
        _ if file.is_archive() && !file.encrypted && !file.sealed => Ok(None),
        (_, Some(resource)) => {
            let is_plaintext_secret = file.is_secret() && !file.encrypted;
            let spool = (means.spool)(&staged_beside(file), is_plaintext_secret);
            fetcher.get(&resource, &*spool).map(Some)
        }
        _ => Ok(file.content.clone().map(Blob::Memory)),
    };
    let finish = |stored: Option<Blob>| {
        let mut fetched = decode(recipe, stored.clone(), opener, means)?;
        fetched.stored = stored;
        fetched.hash = fetched.public_hash(file)?;
        Ok(fetched)
    };
    match opening {
        _ if matches!(ciphertext, Some(Contents::Unopened)) => Ok(unopened),
        Opening::Whole => finish(get()?),
        Opening::IfPossible if file.is_stored_encrypted() => Ok(finish(get()?).unwrap_or(unopened)),
        Opening::IfPossible => Ok(get().and_then(finish).unwrap_or(unopened)),
        Opening::Ciphertext if file.is_stored_encrypted() => get().map(|_| unopened),
        Opening::Ciphertext | Opening::Not => Ok(unopened),
    }
}

/// A path on the filesystem where its bytes should wait.
fn staged_beside(file: &File) -> Cow<'_, NodePath> {
    match file.purpose {
        // An archive's folder may be a mount point.
        Purpose::Archive { .. } => Cow::Owned(NodePath::trusted(format!("{}/…", file.path.as_prefix()))),
        Purpose::Script => Cow::Owned(NodePath::trusted(paths::STATE)),
        _ => Cow::Borrowed(&file.path),
    }
}

/// From the bytes as stored to the bytes as written.
fn decode(recipe: &Recipe, mut body: Option<Blob>, opener: &Opener, means: &Means) -> Result<Fetched> {
    let file = &*recipe.file;
    let fetcher = &opener.fetcher;
    let beside = staged_beside(file);
    let spool = || (means.spool)(&beside, file.is_secret());
    let what = || file.source.get().map_or(file.path.to_string(), |source| format!("{} (from {source})", file.path));
    if let Some(blob) = &mut body {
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
            return fill(recipe, blob, opener, means);
        }
    }
    if let Purpose::Archive { strip_components } = file.purpose {
        let unpacking = Unpacking { strip_components, only: &file.only, spool: &*spool(), what: &what() };
        let streamed = || fetcher.archive(&file.resource().unwrap_or_default(), &unpacking);
        let members = body.map_or_else(streamed, |blob| unpacking.of_blob(&blob))?;
        return Ok(Fetched { members: Some(members), ..Fetched::new(Contents::Kept) });
    }
    if file.append.is_empty() {
        return Ok(Fetched::new(body.map_or(Contents::Kept, Contents::Whole)));
    }
    let spool = spool();
    let has_base = body.is_some();
    let more = file.append.iter().map(|more| fetch::unpack(fetcher.get(more, &*spool)?, more, &*spool));
    let parts = body.map(Ok).into_iter().chain(more).collect::<Result<Vec<_>>>()?;
    let joined = fetch::join(&parts, &*spool).context(|| format!("cannot put {} together", file.path))?;
    Ok(Fetched::new(if has_base { Contents::Whole(joined) } else { Contents::Added(joined) }))
}

fn fill(
    Recipe { file, place, vars: all, .. }: &Recipe,
    blob: &Blob,
    opener: &Opener,
    means: &Means,
) -> Result<Fetched> {
    let wrong = |why: &str| Error::config(place, format!("{} is a template, but {why}", file.path));
    if blob.size()? > DOCUMENT_BYTES as u64 {
        return Err(wrong(&format!("is past the limit of {} MiB; remove `template`", DOCUMENT_BYTES >> 20)));
    }
    let too_many =
        || wrong(&format!("all of them together are past the limit of {} MiB; use fewer", TEMPLATE_BYTES >> 20));
    if !opener.template_bytes.take(usize::try_from(blob.size()?).unwrap_or(usize::MAX)) {
        return Err(too_many());
    }
    let text = String::from_utf8(blob.bytes()?).map_err(|_| wrong("is not UTF-8 text; remove `template`"))?;
    let vars = used_in(&text, all);
    let opened = if vars.has_secrets() { opener.open_for(file, &vars, means)? } else { Some(Opened::new()) };
    let scope =
        Scope::new(means.facts, all).with(opened.as_ref().map_or(SecretFilling::Example, SecretFilling::Opened));
    let _turn = lock(&opener.filling);
    let filled = if file.purpose == Purpose::Unit {
        fill_unit(&text, place, &scope)
    } else {
        template::fill_file(&text, place, &scope)
    };
    let filled = match filled {
        // The usual message quotes what stands between the braces.
        Err(Error::Config(_)) if file.is_secret() => {
            return Err(wrong("has a `{{ … }}` that is not a known fact or var; correct it"));
        }
        filled => filled?,
    };
    if !opener.template_bytes.take(filled.len().saturating_sub(text.len())) {
        return Err(too_many());
    }
    let filled = Blob::Memory(Opaque::new(filled));
    let contents = if opened.is_some() { Contents::Whole(filled) } else { Contents::Unopened };
    Ok(Fetched { vars, ..Fetched::new(contents) })
}

/// The path and the source of each file that a `decrypt` pattern matches there.
pub fn ciphertexts_on_image(spec: &Spec, image: &Root) -> Result<Vec<Located<(String, Source)>>> {
    let mut all = Vec::new();
    for entry in &spec.decrypt {
        for path in image.matching(&entry.pattern)? {
            let source = Source::from_path(&image.resolve(&path)?)
                .ok_or_else(|| Error::failed(format!("{path} has no file:// URL")))?;
            all.push(Located::new((path, source), &entry.place));
        }
    }
    Ok(all)
}

/// Each `decrypt` pattern has to match something.
pub fn check_patterns(spec: &Spec, on_image: &[Located<(String, Source)>], means: &Means) -> Result<()> {
    for Located { value: Decrypt { pattern, .. }, place } in &spec.decrypt {
        let delivered = spec.files.iter().filter(|file| !file.keeps_contents()).map(|file| file.path.as_str());
        if delivered.chain(on_image.iter().map(|found| found.0.as_str())).any(|path| pattern.matches(path)) {
            continue;
        }
        let message = format!("nothing on the image or in `files` matches {pattern}");
        if !means.is_plan {
            return Err(Error::config(place, format!("{message}; correct the pattern, or remove it")));
        }
        tracing::warn!("{place}: {message}, which fails a node with this image");
    }
    Ok(())
}
