//! One reader for each format, each giving a layer of the spec.

pub mod bootstrap;
mod ignition;
mod lifeline;
mod native;
pub mod nodeconfig;

pub use lifeline::lifeline;

use crate::document::Document;
use crate::error::Result;
use crate::problem::Problems;
use crate::spec::{Layer, Located, Network, Resource, Source};
use crate::yaml;

/// How a reader gets the documents that only it knows how to merge.
pub trait Children {
    /// The checked and unpacked bytes of each, fetched at once under `network`, which is laid over the
    /// settings in force. `None` for one that cannot be had offline.
    fn fetch(&self, resources: &[Located<Resource>], network: &Network) -> Result<Vec<Option<Vec<u8>>>>;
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
    parts.iter().try_fold(Vec::new(), |mut layers, part| {
        layers.extend(read_one(part, base, children, problems)?);
        Ok(layers)
    })
}

fn read_one(
    document: &Document,
    base: Option<&Source>,
    children: &dyn Children,
    problems: &mut Problems,
) -> Result<Vec<Layer>> {
    if let Some(config) = ignition::Found::within(document) {
        return Ok(config.read(base, children, problems)?.into_iter().collect());
    }
    let trees = yaml::parse(document).map_err(|problem| problems.push(problem)).unwrap_or_default();
    let read = |tree| match nodeconfig::is_one(tree) {
        true => nodeconfig::read(tree, problems),
        false if bootstrap::is_one(tree) => bootstrap::read(tree, problems),
        false => native::read(tree, base, problems),
    };
    Ok(trees.iter().filter_map(read).collect())
}
