//! Documents → their includes → one merged layer.

mod check;
mod config;
mod includes;
mod local;
pub mod nodeadm;

use aws_lc_rs::digest::{Context, SHA256};
pub use check::{Checked, Role, check, check_config};
pub use config::{Config, read_facts};
pub use includes::{Loaded, Loader};
pub use local::{check_ciphertext, check_local_sources, is_ciphertext, local_path};

use crate::document::Document;
use crate::spec::Source;

/// A document, with the URL that its relative sources start from.
#[derive(Clone)]
pub struct Input {
    pub document: Document,
    pub base: Option<Source>,
    /// Of the text, so the same however it was wrapped.
    pub digest: String,
    /// The agent's own record of a call of bootstrap.sh. No user's document can pass for one.
    pub is_call: bool,
}

impl Input {
    pub fn new(document: Document, base: Option<Source>) -> Self {
        Self { digest: digest([document.text.trim_end()]), document, base, is_call: false }
    }

    pub fn of_call(record: String) -> Self {
        Self { is_call: true, ..Self::new(Document::new("bootstrap.sh", record), None) }
    }
}

/// One SHA-256 for a sequence of parts, in hex.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Context::new(&SHA256);
    for part in parts {
        hash.update(&(part.as_ref().len() as u64).to_be_bytes());
        hash.update(part.as_ref());
    }
    hex::encode(hash.finish())
}
