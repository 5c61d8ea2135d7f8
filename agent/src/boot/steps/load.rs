//! The load step: a proposal's documents → one checked configuration.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::error::Result;
use crate::boot::machine::Machine;
use crate::boot::report::Step;
use crate::boot::report::progress::{Progress, count};
use crate::boot::state::{Proposal, serials};
use crate::config::spec::{Designation, Extent, Fact, FactSource};
use crate::desired::kube::Configured;
use crate::desired::model::{Audience, Startup};
use crate::desired::resolve::{Configuration, Merged};
use crate::remote::aws::Aws;
use crate::remote::load::{Followed, Included};

pub struct LoadedConfiguration {
    pub configuration: Configuration,
    pub included: Vec<Included>,
    pub followed: Option<Followed>,
    /// It may come to something else on another type of instance.
    pub depends_on_facts: bool,
}

/// `audience` learns what it can on the way, so that even a failure can be told. The machine takes the documents' proxy.
pub fn load(
    proposal: &Proposal,
    machine: &mut Machine,
    audience: &mut Audience,
    progress: &mut Progress,
) -> Result<LoadedConfiguration> {
    progress.begin(Step::Load);
    let facts = NotedFacts { aws: &machine.aws, were_asked: AtomicBool::new(false) };
    let loader = proposal.loader(&machine.aws, &facts);
    let merged = Merged::load(&loader, &proposal.documents, &facts, audience);
    progress.status.name_configuration(&audience.metadata);
    if let Some(channel) = loader.found().and_then(|found| found.channel.as_ref()) {
        serials::note(channel, &machine.root, &machine.store)?;
    }
    let followed = loader.found().map(|found| found.followed.clone());
    let merged = merged?;
    let included = loader.into_included();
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
    Ok(LoadedConfiguration { configuration, included, followed, depends_on_facts })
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
