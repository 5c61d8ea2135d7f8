//! What a run would do, and what it would need. Nothing here changes the machine, or prints a secret.

mod contents;
mod entry;
mod iam;
mod paths;
mod policy;
mod present;
mod steps;
mod subject;

pub use subject::Subject;

use crate::error::Result;
use crate::host::Root;
use crate::node;
use crate::problem::Place;
use crate::spec::{File, Located};
use entry::Plan;
use paths::Comparison;

impl Subject {
    pub fn compare(&self, root: &Root) -> Result<Plan> {
        if self.has_typical_facts && (self.spec.cluster.is_some() || self.uses_facts()) {
            tracing::warn!("this is not an instance, so the plan shows typical facts; --facts gives others");
        }
        let mut entries = steps::accounts(&self.spec);
        entries.extend(Comparison::new(self, root)?.entries(&self.generated(root)?)?);
        entries.extend(steps::after_writing(&self.spec, self.is_secret));
        Ok(Plan(entries))
    }

    /// kubelet's and containerd's files, less those that the configuration gives itself.
    fn generated(&self, root: &Root) -> Result<Vec<Located<File>>> {
        let configured =
            node::discover(&self.spec, &self.aws).and_then(|found| node::configure(&self.spec, &found, root));
        let files = match configured {
            // A workstation is not the node's image, and need not be able to ask EKS.
            Err(error) if self.has_typical_facts => {
                tracing::warn!("kubelet's and containerd's files are left out: {error}");
                Vec::new()
            }
            configured => configured?.files,
        };
        let is_free = |file: &File| self.spec.files.iter().all(|given| given.path != file.path);
        Ok(files.into_iter().filter(is_free).map(|file| Located::new(file, &Place::whole("generated"))).collect())
    }
}
