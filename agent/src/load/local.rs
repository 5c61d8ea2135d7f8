//! The files that lie beside a document on the workstation, and what can be wrong with them.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::fetch;
use crate::limits::DOCUMENT_BYTES;
use crate::problem::Problems;
use crate::seal::{self, Sealed};
use crate::spec::template::{fill, gather};
use crate::spec::{File, Layer, Located, Location, Scheme, TypicalFacts};

/// More than any KMS ciphertext takes, in base64.
const START_BYTES: u64 = 32 << 10;
/// KMS makes no smaller one, while many a password is valid base64.
const SHORTEST_CIPHERTEXT: usize = 60;
/// How a binary key or certificate starts.
const DER: &[u8] = b"\x30\x82";

/// It serves a node that finds the same folder beside the document, so it is no error until `pack`.
const CHOSEN_BY_FACT: &str = "`nodeboot pack` will refuse a local source that is chosen by a fact; \
                              list each with an `if`, or upload them and name them by URL";

/// Where a file's source is, if that is on this machine and not on the node.
pub fn local_path(file: &File) -> Option<PathBuf> {
    match file.source.get().filter(|_| file.is_beside_document && !file.skip)?.locate() {
        Ok(Location::File(path)) => Some(path),
        _ => None,
    }
}

/// Whether the node will take the file's bytes to KMS.
pub fn is_ciphertext(file: &File, merged: &Layer) -> bool {
    file.encrypted || merged.decrypt.entries().iter().any(|pattern| pattern.matches(file.path.as_str()))
}

/// Checks one layer's local sources, in the light of the `merged` whole.
pub fn check_local_sources(layer: &Layer, merged: &Layer, problems: &mut Problems) -> Result<()> {
    for include in layer.include.entries().iter().filter(|include| include.source.has_scheme(&[Scheme::File])) {
        if include.source.expose().contains("{{") {
            problems.warn(&include.place, CHOSEN_BY_FACT);
        }
    }
    for file in layer.files.entries() {
        let Some(path) = local_path(file) else { continue };
        if path.to_string_lossy().contains("{{") {
            problems.warn(&file.place, format!("{}: {CHOSEN_BY_FACT}", file.path));
            continue;
        }
        let is_ciphertext = is_ciphertext(file, merged);
        let is_template = file.template && !is_ciphertext && !file.secret && file.compression.is_none();
        let limit = if is_template { DOCUMENT_BYTES as u64 } else { START_BYTES };
        let checked = read_start(&path, limit).and_then(|start| {
            check_pins(file, &path)?;
            is_ciphertext.then(|| check_ciphertext(&start)).transpose()?;
            Ok(start)
        });
        let checked = checked.map_err(|why| format!("{}, the source of {}: {why}", path.display(), file.path));
        if let Some(text) = problems.check(&file.place, checked).filter(|_| is_template) {
            gather(fill(&String::from_utf8_lossy(&text), &file.place, &TypicalFacts), problems)?;
        }
    }
    Ok(())
}

fn read_start(path: &Path, limit: u64) -> Result<Vec<u8>, String> {
    let unreadable = |error| format!("{error}; a relative path starts from its document's folder");
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err("it is not a regular file; list each file by itself".into());
    }
    let mut start = Vec::new();
    fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut start)).map_err(unreadable)?;
    Ok(start)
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

/// `start` is the whole of a KMS ciphertext, or at least a sealed file's header.
pub fn check_ciphertext(start: &[u8]) -> Result<(), String> {
    const ADVICE: &str = "for plaintext, write `secret: true` and let `nodeboot pack` seal it";
    if seal::is_sealed(start) {
        return Sealed::read(start).map(drop).map_err(|error| error.to_string());
    }
    match fetch::ciphertext(start) {
        Ok(bytes) if bytes.len() < SHORTEST_CIPHERTEXT || bytes.starts_with(DER) || str::from_utf8(&bytes).is_ok() => {
            Err(format!("it is to be decrypted, but is not a KMS ciphertext; {ADVICE}"))
        }
        Ok(_) => Ok(()),
        Err(why) => Err(format!("{why} ({ADVICE})")),
    }
}
