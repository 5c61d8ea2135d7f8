//! Reads only what it takes to report a failure, from documents that may be wrong in any other way.

use serde::Deserialize;

use crate::document::Document;
use crate::problem::Problems;
use crate::spec::{Entries, FetchSettings, Field, Layer, Merge, Proxy, Reporter};
use crate::yaml::{self, Dialect};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fallback {
    report: Field<Entries<Reporter>>,
    proxy: Field<Proxy>,
    fetch: Field<FetchSettings>,
}

/// A layer with nothing but `report`, `proxy` and `fetch`.
pub fn fallback<'a>(documents: impl Iterator<Item = &'a Document>) -> Layer {
    let mut merged = Layer::default();
    for tree in documents.filter_map(|document| yaml::parse(document).ok()).flatten() {
        if let Some(Fallback { report, proxy, fetch }) = yaml::read(&tree, Dialect::Native, &mut Problems::default()) {
            merged.merge(Layer { report, proxy, fetch, ..Layer::default() });
        }
    }
    merged
}
