//! An included document as it was fetched, so that a node can keep it and read it again without its source.

use std::collections::HashMap;
use std::sync::Arc;

use crate::config::spec::{Located, Resource, Source};

/// The bytes of documents, by their sources' keys.
pub type Recalled = HashMap<String, Arc<Vec<u8>>>;

pub struct Included {
    /// `Source::key`.
    pub key: String,
    pub source: Source,
    /// The origin of the document that includes it.
    pub parent: Arc<str>,
    pub bytes: Arc<Vec<u8>>,
    /// Its `bytes` are a sealed file.
    pub is_sealed: bool,
}

impl Included {
    pub(super) fn new(resource: &Located<Resource>, bytes: Arc<Vec<u8>>) -> Self {
        Self {
            key: resource.source.key(),
            source: resource.source.clone(),
            parent: resource.place.origin.clone(),
            bytes,
            is_sealed: resource.sealed,
        }
    }
}
