//! The fetch step: every source, checked and decrypted.

use crate::base::error::Result;
use crate::boot::machine::Machine;
use crate::boot::report::Step;
use crate::boot::report::progress::{Progress, count};
use crate::config::spec::{File, NodePath};
use crate::desired::model::Desired;
use crate::desired::resolve::{Means, Opening};
use crate::host::Staging;
use crate::remote::fetch::Copies;

/// Gives `resolve` its means. The machine learns which secrets to mask.
pub fn fetch(
    resolve: impl FnOnce(&Means) -> Result<Desired>,
    opening: &(dyn Fn(&File) -> Opening + Sync),
    copies: &Copies,
    staging: &Staging,
    machine: &mut Machine,
    progress: &mut Progress,
) -> Result<Desired> {
    progress.begin(Step::Fetch);
    let aws = &machine.aws;
    let spool = |path: &NodePath, _| staging.spool(path);
    let desired =
        resolve(&Means { aws, facts: aws, spool: &spool, opening, copies, is_workstation: false, is_plan: false })?;
    machine.secrets.learn_fetched(&desired);
    progress.end(format!("{}, {} decrypted", count(desired.sources, "source"), desired.decrypted));
    Ok(desired)
}
