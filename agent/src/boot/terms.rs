//! How a proposal is resolved: how far its changes may go, and how much of it is fetched.

use std::collections::BTreeSet;

use super::state::Proposal;
use crate::base::error::{Error, Result};
use crate::config::spec::{File, authority_at};
use crate::host::Root;
use crate::write::changes::Rules;
use crate::write::manifest::{Look, Manifest};

#[derive(Clone, Copy)]
pub struct Terms {
    pub rules: Rules,
    /// Where a revision is repeated: a document or a public source that has changed since is an error, and not a warning.
    pub is_exact: bool,
    pub fetches: Fetches,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fetches {
    Everything,
    /// Not a file that is there from the same source.
    WhatIsMissing,
    /// Not a file that is there from the same source, and is as it was written.
    WhatIsNotIntact,
}

impl Terms {
    /// `changed` are the origins of documents or sources.
    pub fn check_unchanged(self, changed: &BTreeSet<String>) -> Result<()> {
        if changed.is_empty() {
            return Ok(());
        }
        let names = Vec::from_iter(changed.iter().map(String::as_str)).join(", ");
        let verb = if changed.len() == 1 { "has" } else { "have" };
        let what = format!("{names} {verb} changed since this revision was applied");
        if self.is_exact {
            return Err(Error::failed(format!(
                "{what}; put back what was there, or apply the configuration as it is now"
            )));
        }
        tracing::warn!("{what}, and the node takes what is there now");
        Ok(())
    }
}

impl Fetches {
    /// What is filled in, added to or put under /run is always made afresh. So are authorities and units, from which
    /// other files and links follow.
    pub fn spares(self, file: &File, proposal: &Proposal, manifest: &Manifest, root: &Root) -> bool {
        let path = file.path.as_str();
        let is_plain = !file.template && !file.keeps_contents() && !file.is_archive();
        let is_an_input = authority_at(path).is_some() || path.contains("/systemd/");
        if self == Self::Everything || !is_plain || is_an_input || file.path.is_volatile() {
            return false;
        }
        let (Some(revision), Some(record), Some(key)) =
            (&proposal.repeats, manifest.paths.get(path), file.source_key())
        else {
            return false;
        };
        let has_same_source = revision.sources.get(path).map(|stored| stored.key == key);
        match self {
            Self::WhatIsMissing => has_same_source.unwrap_or(revision.unlisted_base.is_some()) && root.exists(path),
            _ => has_same_source == Some(true) && Look::at(root, path).is_ok_and(|look| record.is_intact(&look)),
        }
    }
}
