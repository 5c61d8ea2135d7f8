//! The load step: a proposal's documents → one checked configuration.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::error::Result;
use crate::boot::machine::Machine;
use crate::boot::report::Step;
use crate::boot::report::progress::{Progress, count};
use crate::boot::state::Proposal;
use crate::config::spec::{Designation, Extent, Fact, FactSource};
use crate::desired::kube::Configured;
use crate::desired::model::{Audience, Startup};
use crate::desired::resolve::Configuration;
use crate::remote::aws::Aws;
use crate::remote::load::Included;

pub struct Loaded {
    pub configuration: Configuration,
    pub included: Vec<Included>,
    /// It may come to something else on another type of instance.
    pub depends_on_facts: bool,
}

/// `audience` learns what it can on the way, so that even a failure can be told. The machine takes the documents' proxy.
pub fn load(
    proposal: &Proposal,
    machine: &mut Machine,
    audience: &mut Audience,
    progress: &mut Progress,
) -> Result<Loaded> {
    progress.begin(Step::Load);
    let facts = NotedFacts { aws: &machine.aws, were_asked: AtomicBool::new(false) };
    let merged = proposal.load(&machine.aws, &facts, audience);
    progress.status.name_configuration(&audience.metadata);
    let (merged, included) = merged?;
    progress.status.config_digest = Some(merged.digest.clone());
    progress.status.config_revision.get_or_insert_with(|| Designation::of_hash(&merged.digest).to_string());
    let detail = count(merged.count, "document");
    let configuration = merged.check(Extent::Whole, &machine.root, &facts)?;

    let spec = &configuration.spec;
    let depends_on_facts =
        facts.were_asked.into_inner() || spec.cluster.is_some() || spec.files.iter().any(|file| file.template);
    machine.aws = machine.aws.with(&spec.network)?;
    *audience = Audience::from(&Startup::new(spec, Configured::default()));
    progress.end(detail);
    Ok(Loaded { configuration, included, depends_on_facts })
}

struct NotedFacts<'a> {
    aws: &'a Aws,
    were_asked: AtomicBool,
}

impl FactSource for NotedFacts<'_> {
    fn fact(&self, fact: &Fact) -> Result<Option<String>> {
        self.were_asked.store(true, Ordering::Relaxed);
        self.aws.fact(fact)
    }
}
