//! The current revision, read again from its documents, for the secrets that the state does not hold.

use super::state::{Proposal, State};
use crate::base::error::Result;
use crate::config::spec::{Extent, File, NodePath, Spec};
use crate::desired::model::Audience;
use crate::desired::resolve::{Means, Merged, Opening};
use crate::host::Root;
use crate::host::store::folder_in_memory;
use crate::remote::aws::Aws;
use crate::remote::fetch::Spool;
use crate::remote::load::Included;

pub struct Reread<'a> {
    pub proposal: Proposal,
    pub merged: Merged,
    pub included: Vec<Included>,
    aws: &'a Aws,
    root: &'a Root,
}

impl<'a> Reread<'a> {
    pub fn load(state: &State, aws: &'a Aws, root: &'a Root) -> Result<Self> {
        let proposal = Proposal::of_revision(state, &state.current, aws, root)?;
        let loader = proposal.loader(aws, aws);
        let merged = Merged::load(&loader, &proposal.documents, aws, &mut Audience::default())?;
        let included = loader.into_included();
        Ok(Self { proposal, merged, included, aws, root })
    }

    /// Gives `resolve` the means to open the files that are needed, and no others. None of them reaches the disk.
    pub fn open_in_memory<T>(
        self,
        is_needed: impl Fn(&File) -> bool + Sync,
        resolve: impl FnOnce(&Spec, &Means) -> Result<T>,
    ) -> Result<T> {
        let spec = self.merged.check(Extent::Whole, self.root, self.aws)?.spec;
        let aws = self.aws.with(&spec.network)?;
        let folder = folder_in_memory(self.root)?;
        let spool = |_: &NodePath, _| -> Box<dyn Spool> { Box::new(&folder) };
        let opening = |file: &File| if is_needed(file) { Opening::Whole } else { Opening::Not };
        let means = Means {
            aws: &aws,
            facts: &aws,
            spool: &spool,
            opening: &opening,
            copies: &self.proposal.copies,
            is_workstation: false,
            is_plan: false,
        };
        resolve(&spec, &means)
    }
}
