//! The files that lie beside a document on the workstation, and what can be wrong with them.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::base::error::Result;
use crate::base::limits::DOCUMENT_BYTES;
use crate::base::problem::Problems;
use crate::config::spec::template::{fill, record_problems};
use crate::config::spec::{File, Layer, Located, Location, Scheme, Scope, SecretFilling, authority_at, certificates};
use crate::remote::fetch::{self, Encrypted, archive};
use crate::remote::seal::Sealed;

/// KMS makes no smaller ciphertext. The length tells one from a password that happens to be valid base64.
const SHORTEST_CIPHERTEXT: usize = 60;
/// How a binary key or certificate starts.
const DER: &[u8] = b"\x30\x82";

/// It serves a node that finds the same folder beside the document, so it is no error until `pack`.
const CHOSEN_BY_FACT: &str = "`nodeboot pack` will refuse a local source that is chosen by a fact; \
                              list each with an `if`, or upload them and name them by URL";

/// Where a file's source is, if that is on this machine and not on the node.
pub fn local_path(file: &File) -> Option<PathBuf> {
    if !file.is_beside_document || file.skip {
        return None;
    }
    match file.source.get()?.locate() {
        Ok(Location::File(path)) => Some(path),
        _ => None,
    }
}

/// Whether the node will take the file's bytes to KMS.
pub fn is_ciphertext(file: &File, merged: &Layer) -> bool {
    let is_matched = || merged.decrypt.entries().iter().any(|entry| entry.pattern.matches(file.path.as_str()));
    file.encrypted || (!file.is_archive() && is_matched())
}

/// Checks one layer's local sources, in the light of the `merged` whole.
pub fn check_local_sources(layer: &Layer, merged: &Layer, scope: &Scope<'_>, problems: &mut Problems) -> Result<()> {
    for include in layer.include.entries().iter().filter(|include| include.source.has_scheme(&[Scheme::File])) {
        if include.source.expose().contains("{{") {
            problems.warn(&include.place, CHOSEN_BY_FACT);
        }
    }
    for file in layer.sources() {
        let file = &*file;
        let Some(path) = local_path(file) else { continue };
        if path.to_string_lossy().contains("{{") {
            problems.warn(&file.place, format!("{}: {CHOSEN_BY_FACT}", file.path));
            continue;
        }
        let about = |why| format!("{}, the source of {}: {why}", path.display(), file.path);
        if file.is_archive() && path.is_dir() {
            let members = problems.check(&file.place, check_folder(file, &path).map_err(about));
            for link in members.iter().flatten().filter(|member| member.leads_out_of(&path)) {
                let advice = "put a copy there, unless the node has what it leads to";
                let why = format!("the link `{}` is shipped without its target; {advice}", link.name);
                problems.warn(&file.place, about(why));
            }
            continue;
        }
        let is_ciphertext = is_ciphertext(file, merged);
        let is_template = file.template && !is_ciphertext && !file.secret && file.compression.is_none();
        let is_authority = authority_at(file.path.as_str()).is_some();
        let checked = open(&path).and_then(|opened| {
            check_pins(file, &path)?;
            let mut text = Vec::new();
            if file.sealed {
                return Sealed::read(opened).map(|_| text).map_err(|error| error.to_string());
            }
            if is_ciphertext {
                return check_ciphertext(opened, file).map(|()| text);
            }
            if is_template || is_authority || file.key.is_some() {
                opened.take(DOCUMENT_BYTES as u64).read_to_end(&mut text).map_err(|error| error.to_string())?;
            }
            if let Some(key) = &file.key {
                text = key.take(&text)?.into_bytes();
            }
            if is_authority {
                certificates(&text).map_err(|why| format!("it {why}"))?;
            }
            Ok(text)
        });
        if let Some(text) = problems.check(&file.place, checked.map_err(about))
            && is_template
        {
            record_problems(
                fill(&String::from_utf8_lossy(&text), &file.place, &scope.with(SecretFilling::Example)),
                problems,
            )?;
        }
    }
    for directory in layer.directories.entries().iter().filter(|directory| !directory.encrypted && !directory.sealed) {
        let path = directory.archive().as_ref().and_then(local_path).filter(|path| path.is_file());
        if let Some(path) = path
            && let Ok(archive) = fs::File::open(&path)
        {
            let about = |why| format!("{}, the source of {}: {why}", path.display(), directory.path);
            problems.check(
                &directory.place,
                archive::check(archive, directory.strip_components, &directory.only).map_err(about),
            );
        }
    }
    Ok(())
}

fn check_folder(file: &File, path: &Path) -> Result<Vec<archive::folder::FolderEntry>, String> {
    if file.encrypted || file.sealed {
        return Err("a folder is not a ciphertext; write `secret: true`, and let `nodeboot pack` seal it".into());
    }
    if let Some(resource) = file.resource() {
        archive::folder::check_pins(&resource)?;
    }
    archive::folder::list(path).map_err(|error| error.to_string())
}

fn open(path: &Path) -> Result<fs::File, String> {
    let unreadable = |error| format!("{error}; a relative path starts from its document's folder");
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err("it is not a regular file; a folder goes under `directories`".into());
    }
    fs::File::open(path).map_err(unreadable)
}

fn check_pins(file: &Located<File>, path: &Path) -> Result<(), String> {
    let Some(resource) = file.resource() else { return Ok(()) };
    let mut pins = fetch::Pins::of_stored(&resource);
    if !pins.is_empty() {
        let mut opened = fs::File::open(path).map_err(|error| error.to_string())?;
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = opened.read(&mut buffer).map_err(|error| error.to_string())? {
            pins.update(buffer.get(..count).unwrap_or_default());
        }
    }
    pins.verify().map_err(|_| "it does not match its hash; correct the hash, or remove it".into())
}

/// All that can be found wrong without the key.
pub fn check_ciphertext(stored: impl Read, file: &File) -> Result<(), String> {
    const ADVICE: &str = "for plaintext, write `secret: true` and let `nodeboot pack` seal it";
    match Encrypted::read(stored)? {
        Encrypted::Unrecognized(why) => Err(format!("{why} ({ADVICE})")),
        Encrypted::Kms(bytes)
            if bytes.len() < SHORTEST_CIPHERTEXT || bytes.starts_with(DER) || str::from_utf8(&bytes).is_ok() =>
        {
            Err(format!("it is to be decrypted, but is not a KMS ciphertext; {ADVICE}"))
        }
        Encrypted::Sops(sops) => sops.check(file.key.as_ref()),
        _ => Ok(()),
    }
}
