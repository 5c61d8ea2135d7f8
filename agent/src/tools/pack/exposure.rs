//! Makes sure, before anything is uploaded, that every secret can be sealed and none would go in the clear.

use serde_json::Value;

use super::artifact::{inline, needs_sealing};
use super::bundle::{Bundle, Part, to_json};
use crate::base::document::Document;
use crate::base::error::{Context, Result};
use crate::base::problem::{Problem, Problems};
use crate::config::spec::{Field, File, Layer, Purpose, Source};
use crate::config::yaml;
use crate::remote::fetch::archive::folder;
use crate::remote::load::{check_ciphertext, is_ciphertext, local_path};
use crate::tools::search::{Credential, Search};

/// Every layer is judged, since one that another overrides is uploaded all the same.
pub fn check(bundle: &Bundle, merged: &Layer, default_key: Option<&str>, problems: &mut Problems) -> Result<()> {
    let search = Search::new()?;
    for file in bundle.layers().flat_map(Layer::sources).filter(|file| !file.skip) {
        let why = objection(&file, merged, default_key, &search)?;
        problems.extend(why.map(|why| Problem::error(&file.place, format!("{}: {why}", file.path))));
    }
    for password in bundle.layers().chain([merged]).flat_map(|layer| layer.inline_passwords(merged.vars.get())) {
        let advice =
            "write \"{{ vars.NAME }}\", and give that var a `source`: a secret store, or a local file, which is sealed";
        problems.error(&password.place, format!("a registry's password would be uploaded as it is; {advice}"));
    }
    for Part { layer, written, .. } in bundle.parts() {
        let Some(layer) = layer else {
            refuse_foreign(written, &search, problems);
            continue;
        };
        // What has been judged above, or will be sealed, is left out.
        let mut rest = layer.clone();
        rest.edit_sources(|file| {
            if file.purpose != Purpose::File && needs_sealing(file, merged) {
                file.source = Field::new(Source::default(), &file.place);
            }
            true
        });
        let mut sections = to_json(&rest)?;
        sections.as_object_mut().map(|sections| sections.shift_remove("files"));
        refuse_sections(&sections, written, &search, problems);
    }
    Ok(())
}

fn objection(file: &File, merged: &Layer, default_key: Option<&str>, search: &Search) -> Result<Option<String>> {
    let local = local_path(file);
    if local.as_ref().is_some_and(|path| path.to_string_lossy().contains("{{")) {
        return Ok(Some(
            "a local source cannot be chosen by a fact; list each with an `if`, or upload them and name them by URL"
                .into(),
        ));
    }
    if needs_sealing(file, merged) {
        let kms = merged.kms.clone().or_default();
        let has_key = default_key.is_some() || kms.overridden_by(file.kms.as_deref()).key.get().is_some();
        return Ok(
            (!has_key).then(|| "it is secret, and there is no key to seal it with; add kms.key, or pass --key".into())
        );
    }
    let (is_ciphertext, inline) = (is_ciphertext(file, merged), inline(file));
    if let Some(Err(why)) =
        inline.as_ref().filter(|_| is_ciphertext).map(|bytes| check_ciphertext(bytes.expose(), file))
    {
        return Ok(Some(why));
    }
    let found = match (local, inline) {
        (Some(path), _) if path.is_dir() => {
            return in_folder(&path, search).context(|| format!("cannot read {}", path.display()));
        }
        (Some(path), _) => search.in_file(&path).context(|| format!("cannot read {}", path.display()))?,
        (None, bytes) => search.in_bytes(bytes.unwrap_or_default().expose()),
    };
    let advice = if is_ciphertext { "encrypt all of it" } else { "add `secret: true`, so that it is sealed" };
    Ok(found.map(|found| format!("it holds {found}; {advice}")))
}

fn in_folder(path: &std::path::Path, search: &Search) -> std::io::Result<Option<String>> {
    for file in folder::list(path)?.into_iter().filter(|found| found.metadata.is_file()) {
        if let Some(found) = search.in_file(&file.path)? {
            return Ok(Some(format!("its {} holds {found}; add `secret: true`, so that it is sealed", file.name)));
        }
    }
    Ok(None)
}

/// It goes as it was written, comments and all.
fn refuse_foreign(written: &Document, search: &Search, problems: &mut Problems) {
    let Some(found) = search.in_bytes(written.text.as_bytes()) else { return };
    let json = crate::config::userdata::first_content(&written.text).and_then(|json| serde_json::from_str(json).ok());
    if !json.is_some_and(|sections| refuse_sections(&sections, written, search, problems)) {
        problems.error(&written.place(1, 1), refusal("this document", found));
    }
}

/// Says whether it found anything.
fn refuse_sections(sections: &Value, written: &Document, search: &Search, problems: &mut Problems) -> bool {
    let mut has_found = false;
    for (name, section) in sections.as_object().into_iter().flatten() {
        let Some(found) = search.in_bytes(section.to_string().as_bytes()) else { continue };
        let tree = yaml::parse(written).ok().and_then(|mut trees| trees.pop());
        let place = tree.and_then(|tree| Some(tree.root.get(name)?.place.clone()));
        let holder = holder(section, search).map_or_else(|| format!("`{name}`"), String::from);
        problems.error(&place.unwrap_or_else(|| written.place(1, 1)), refusal(&holder, found));
        has_found = true;
    }
    has_found
}

/// The path or name of the first entry that holds a credential.
fn holder<'a>(value: &'a Value, search: &Search) -> Option<&'a str> {
    let holds = |entry: &&Value| search.in_bytes(entry.to_string().as_bytes()).is_some();
    match value {
        Value::Array(entries) => {
            let entry = entries.iter().find(holds)?;
            entry.get("path").or_else(|| entry.get("name"))?.as_str()
        }
        Value::Object(fields) => fields.values().find_map(|field| holder(field, search)),
        _ => None,
    }
}

fn refusal(holder: &str, found: Credential) -> String {
    let advice = "move it to a file of a nodeboot document, with `secret: true`";
    format!("{} holds {found}, which would be uploaded as it is; {advice}", holder.escape_debug())
}
