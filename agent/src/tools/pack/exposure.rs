//! For a `pack` with no key: makes sure that nothing which is known for a secret would be uploaded.

use serde_json::Value;

use super::artifact::{inline, is_open_secret};
use super::bundle::{Bundle, BundlePart, to_json};
use crate::base::document::Document;
use crate::base::error::{Context, Result};
use crate::base::problem::{Place, Problem, Problems};
use crate::config::spec::{Field, File, Layer, Source};
use crate::config::yaml;
use crate::remote::fetch::archive::folder;
use crate::remote::load::local_path;
use crate::tools::search::Search;
use crate::tools::show;

const ADVICE: &str = "pass --key, or add kms.key, so that it is sealed";

/// Every layer is judged, since one that another overrides is uploaded all the same.
pub fn check(bundle: &Bundle, merged: &Layer, problems: &mut Problems) -> Result<()> {
    let search = Search::new()?;
    for file in bundle.layers().flat_map(Layer::sources).filter(|file| !file.skip) {
        let why = objection(&file, merged, &search)?;
        problems.extend(why.map(|why| Problem::error(&file.place, format!("{}: {why}; {ADVICE}", file.path))));
    }
    for password in bundle.layers().chain([merged]).flat_map(|layer| layer.inline_passwords(merged.vars.get())) {
        problems.error(&password.place, format!("a registry's password would be uploaded as it is; {ADVICE}"));
    }
    for BundlePart { layer, written, .. } in bundle.parts() {
        match layer {
            Some(layer) => {
                let sections = to_json(&without_secret_files(layer, merged))?;
                for section in secret_sections(&sections, &search) {
                    problems.error(&place_of(section, written), refusal(section));
                }
            }
            // It goes as it was written, comments and all.
            None => {
                if let Some(found) = search.in_bytes(written.text.as_bytes()) {
                    problems.error(&written.place(1, 1), format!("this document holds {found}; {ADVICE}"));
                }
            }
        }
    }
    // Only the merged whole shows what Ignition configs and NodeConfigs say, and where a plain var is a password.
    if !problems.has_errors() {
        let sections = show::with_vars_named(&without_secret_files(merged, merged))?;
        for section in secret_sections(&sections, &search) {
            problems.error(&Place::whole("the configuration"), refusal(section));
        }
    }
    Ok(())
}

fn objection(file: &File, merged: &Layer, search: &Search) -> Result<Option<String>> {
    if is_open_secret(file, merged) {
        let has_own_key = file.kms.as_ref().is_some_and(|kms| kms.key.get().is_some());
        return Ok((!has_own_key).then(|| "it is secret, and there is no key to seal it with".into()));
    }
    let found = match local_path(file) {
        // `check_sources` refuses a local source that is chosen by a fact.
        Some(path) if path.to_string_lossy().contains("{{") => None,
        Some(path) if path.is_dir() => {
            return in_folder(&path, search).context(|| format!("cannot read {}", path.display()));
        }
        Some(path) => search.in_file(&path).context(|| format!("cannot read {}", path.display()))?,
        None => search.in_bytes(inline(file).unwrap_or_default().expose()),
    };
    Ok(found.map(|found| format!("it holds {found}")))
}

fn in_folder(path: &std::path::Path, search: &Search) -> std::io::Result<Option<String>> {
    for file in folder::list(path)?.into_iter().filter(|found| found.metadata.is_file()) {
        if let Some(found) = search.in_file(&file.path)? {
            return Ok(Some(format!("its {} holds {found}", file.name)));
        }
    }
    Ok(None)
}

/// Less the contents that `objection` judges. No entry is dropped, since conditions go by their positions.
fn without_secret_files(layer: &Layer, merged: &Layer) -> Layer {
    let mut rest = layer.clone();
    rest.edit_sources(|file| {
        if is_open_secret(file, merged) {
            file.content = None;
            file.source = Field::new(Source::default(), &file.place);
        }
        true
    });
    rest
}

/// The names of those of which `show` would hide something.
fn secret_sections<'a>(document: &'a Value, search: &Search) -> Vec<&'a str> {
    let has_a_secret =
        |name: &str, section: &Value| show::hide(&mut Value::from_iter([(name, section.clone())]), search) > 0;
    let sections = document.as_object().into_iter().flatten();
    sections.filter(|(name, section)| has_a_secret(name, section)).map(|(name, _)| name.as_str()).collect()
}

fn place_of(section: &str, written: &Document) -> Place {
    let tree = yaml::parse(written).ok().and_then(|mut trees| trees.pop());
    tree.and_then(|tree| Some(tree.root.get(section)?.place.clone())).unwrap_or_else(|| written.place(1, 1))
}

fn refusal(section: &str) -> String {
    format!("`{section}` holds a secret, which `nodeboot show` hides, and would be uploaded as it is; {ADVICE}")
}
