//! Makes sure, before anything is uploaded, that every secret can be sealed and none would go in the clear.

use std::collections::HashSet;
use std::fs;

use super::artifact::{inline, needs_sealing};
use crate::load::{check_ciphertext, is_ciphertext, local_path};
use crate::problem::{Problem, Problems};
use crate::spec::{File, Layer, Located, Opaque};

/// A larger file is not searched for a private key.
const SEARCHED_BYTES: u64 = 1 << 20;

pub fn check<'a>(
    native: impl Iterator<Item = &'a Located<File>>,
    merged: &Layer,
    default_key: Option<&str>,
    problems: &mut Problems,
) {
    let kms = merged.kms.clone().or_default();
    let mut seen = HashSet::new();
    for file in native.filter(|file| !file.skip) {
        seen.insert(&file.place);
        let why = if local_path(file).is_some_and(|path| path.to_string_lossy().contains("{{")) {
            Some("a local source cannot be chosen by a fact; upload the files, and name them by URL".into())
        } else if needs_sealing(file, merged) {
            let has_key = default_key.is_some() || kms.overridden_by(file.kms.as_deref()).key.get().is_some();
            (!has_key).then(|| "it is secret, and there is no key to seal it with; add kms.key, or pass --key".into())
        } else if is_ciphertext(file, merged) {
            inline(file).and_then(|bytes| check_ciphertext(bytes.expose()).err())
        } else {
            has_private_key(file).then(|| "it holds a private key; add `secret: true`, so that it is sealed".into())
        };
        problems.extend(why.map(|why| Problem::error(&file.place, format!("{}: {why}", file.path))));
    }
    for file in merged.files.entries().iter().filter(|file| !seen.contains(&file.place) && has_private_key(file)) {
        let advice = "move it to a nodeboot document, with `secret: true`";
        problems.error(
            &file.place,
            format!("{} holds a private key, which would be uploaded as it is; {advice}", file.path),
        );
    }
}

fn has_private_key(file: &File) -> bool {
    let small = local_path(file).filter(|path| fs::metadata(path).is_ok_and(|found| found.len() <= SEARCHED_BYTES));
    let bytes = inline(file).or_else(|| fs::read(small?).ok().map(Opaque::new)).unwrap_or_default();
    let text = String::from_utf8_lossy(bytes.expose());
    text.lines().map(str::trim).any(|line| {
        line.starts_with("-----BEGIN ") && line.ends_with("PRIVATE KEY-----") && !line.contains("ENCRYPTED")
    })
}
