//! Documents → their includes → one merged layer.

pub mod call;
mod check;
mod choose;
mod config;
mod following;
mod included;
mod includes;
mod local;
mod rehearsal;

use std::sync::Arc;

pub use check::{Checked, CheckedAs, check, check_config};
pub use choose::{Chooser, fixed_vars, keep_fixed_reporters, merge_vars};
pub use config::{ParsedUserData, read_facts};
pub use following::{ChannelRevision, Followed, Following, Serials};
pub use included::{Included, Recalled};
pub use includes::{Follows, Loaded, Loader, Seen};
pub use local::{check_ciphertext, check_local_sources, is_ciphertext, local_path};

use crate::base::digest::digest;
use crate::base::document::Document;
use crate::config::spec::{Assignment, Source};

/// A document, with the URL that its relative sources start from.
#[derive(Clone)]
pub struct Input {
    pub document: Arc<Document>,
    pub base: Option<Source>,
    /// Of the text, so the same however it was wrapped.
    pub digest: String,
    /// The agent's own record of a call of bootstrap.sh. No user's document can pass for one.
    pub is_call: bool,
}

impl Input {
    pub fn new(document: Document, base: Option<Source>) -> Self {
        Self { digest: digest([document.text.trim_end()]), document: document.into(), base, is_call: false }
    }

    /// `--set` is one more document, on top.
    pub fn of_assignments(all: &[Assignment]) -> Option<Self> {
        let vars: serde_json::Map<_, _> = all.iter().map(|set| (set.name.clone(), (*set.value).into())).collect();
        let text = serde_json::json!({"apiVersion": "nodeboot/v1", "kind": "Node", "vars": vars});
        (!all.is_empty()).then(|| Self::new(Document::new("--set", text.to_string()), None))
    }

    pub fn of_call(record: String) -> Self {
        Self { is_call: true, ..Self::new(Document::new("bootstrap.sh", record), None) }
    }
}
