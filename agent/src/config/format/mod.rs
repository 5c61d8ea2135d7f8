//! One reader for each format, each giving a layer of the spec.

pub mod bootstrap;
mod command_line;
pub mod delivery;
mod fallback;
mod ignition;
mod native;
pub mod nodeconfig;

pub use fallback::fallback;
pub use native::read_resolved;

use crate::base::document::Document;
use crate::base::error::Result;
use crate::base::limits::Budget;
use crate::base::problem::Problems;
use crate::config::spec::{Field, JsonSettings, Layer, Located, Network, Resource, Source, kubelet_settings};
use crate::config::yaml;

/// How a reader gets the documents that only it knows how to merge.
pub trait Children {
    /// The checked and unpacked bytes of each, fetched at once under `network`, which is laid over the
    /// settings in force. `None` for one that cannot be had offline.
    fn fetch(&self, resources: &[Located<Resource>], network: &Network) -> Result<Vec<Option<Vec<u8>>>>;

    fn budget(&self) -> &Budget;
}

/// The layers in a document, with their includes not yet followed. `base` is the document's own URL.
///
/// What is wrong with it goes to `problems`; an `Err` means that a child could not be fetched.
pub fn read(
    document: &Document,
    base: Option<&Source>,
    children: &dyn Children,
    problems: &mut Problems,
) -> Result<Vec<Layer>> {
    let Some(parts) = ignition::split(document) else { return read_one(document, base, children, problems) };
    let mut layers = Vec::new();
    for part in &parts {
        layers.extend(read_one(part, base, children, problems)?);
    }
    Ok(layers)
}

/// Each YAML or JSON document in a text by itself, less the empty ones.
pub fn parts(document: &Document) -> Vec<Document> {
    let is_separator = |line: &str| matches!(line.split(char::is_whitespace).next(), Some("---" | "..."));
    let lines: Vec<&str> = document.text.split_inclusive('\n').collect();
    let mut lines_before = document.lines_before;
    let part = |lines: &[&str]| {
        let text = lines.concat();
        let text = if is_separator(&text) { text.get(3..).unwrap_or_default().into() } else { text };
        let part = Document { origin: document.origin.clone(), text, lines_before, indent: document.indent };
        lines_before = lines_before.saturating_add(u32::try_from(lines.len()).unwrap_or(u32::MAX));
        part
    };
    let parts = lines.chunk_by(|_, next| !is_separator(next)).map(part);
    parts.filter(|part| crate::config::userdata::first_content(&part.text).is_some()).collect()
}

pub fn is_ignition(part: &Document) -> bool {
    ignition::ConfigText::within(part).is_some()
}

/// The layer in one of the `parts`, if that is a native document.
pub fn read_native(part: &Document, base: Option<&Source>, problems: &mut Problems) -> Option<Layer> {
    if is_ignition(part) {
        return None;
    }
    let tree = yaml::parse(part).map_err(|problem| problems.push(problem)).ok()?.pop()?;
    if nodeconfig::is_one(&tree) {
        return None;
    }
    native::read(&tree, base, problems)
}

fn read_one(
    document: &Document,
    base: Option<&Source>,
    children: &dyn Children,
    problems: &mut Problems,
) -> Result<Vec<Layer>> {
    if let Some(config) = ignition::ConfigText::within(document) {
        let mut layers = Vec::from_iter(config.read(base, children, problems)?);
        layers.iter_mut().for_each(|layer| layer.pending.is_ignition = true);
        return Ok(layers);
    }
    let trees = yaml::parse_within(document, children.budget());
    let trees = trees.map_err(|problem| problems.push(problem)).unwrap_or_default();
    let read = |tree| {
        if nodeconfig::is_one(tree) { nodeconfig::read(tree, problems) } else { native::read(tree, base, problems) }
    };
    Ok(trees.iter().filter_map(read).collect())
}

/// Corrects the letter case of kubelet's settings. That comes before layers merge, so that a later layer replaces
/// a field however it is spelt.
fn mend_case(config: &mut Field<JsonSettings>, problems: &mut Problems) {
    let Field::Set(Located { value, place }) = config else { return };
    let mut mended = Vec::new();
    kubelet_settings::mend_case(&mut value.values, "", &mut mended);
    mended.iter().for_each(|message| problems.warn(place, format!("kubelet.config.{message}")));
}
