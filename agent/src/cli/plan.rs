use std::path::PathBuf;

use crate::base::error::Result;
use crate::config::spec::Extent;
use crate::host::Root;
use crate::remote::load::read_facts;
use crate::tools::plan::{Named, Narrowing, PlanOptions, PlanSubject};

const WOULD_CHANGE: u8 = 3;

/// Show what `run` would do, or on a configured node `apply`, as a diff against the root, and change nothing
#[derive(clap::Args)]
pub struct PlanArgs {
    /// User data with a stub, as for `apply`; anything else is as --config
    #[arg(value_name = "FILE", conflicts_with = "config")]
    file: Option<String>,
    /// A path or URL that holds all that user data may, as for `run` or `apply`; - is standard input
    #[arg(long, value_name = "URI")]
    config: Option<String>,
    /// Compare with this folder in place of /
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Take facts from this JSON file; without it, from the metadata service, or else typical ones
    #[arg(long, value_name = "FILE")]
    facts: Option<String>,
    /// The document is a layer that will sit beside a NodeConfig from EKS or Karpenter, and need not describe a whole node
    #[arg(long)]
    partial: bool,
    /// Compare every secret too, and exit with 3 if anything would change
    #[arg(long, conflicts_with = "iam")]
    check: bool,
    /// As for `apply`
    #[arg(long, conflicts_with = "iam")]
    prune: bool,
    /// As for `apply`
    #[arg(long, conflicts_with = "iam")]
    force: bool,
    /// Print the plan as JSON
    #[arg(long)]
    json: bool,
    /// Print, in place of the plan, the least IAM policy that a node needs for this configuration
    #[arg(long)]
    iam: bool,
    /// For --iam: the name of the nodes' Auto Scaling group, in which * stands for any text
    #[arg(long, value_name = "PATTERN", requires = "iam")]
    group: Option<String>,
    /// For --iam: the name of the nodes' CloudFormation stack, in which * stands for any text
    #[arg(long, value_name = "PATTERN", requires = "iam")]
    stack: Option<String>,
    /// For --iam: accept a policy that reaches every secret, key, group or stack, or a bucket's name with a wildcard
    #[arg(long, requires = "iam")]
    allow_wildcards: bool,
    #[command(flatten)]
    set: super::set::Set,
    #[command(flatten)]
    profile: super::profile::Profile,
}

impl PlanArgs {
    pub fn execute(self) -> Result<u8> {
        let root = Root::new(self.root.as_deref())?;
        let named = self.file.as_deref().map(Named::Argument).or(self.config.as_deref().map(Named::Config));
        let extent = if self.partial { Extent::Partial } else { Extent::Whole };
        let subject = PlanSubject::load(
            named,
            read_facts(self.facts.as_deref())?,
            self.profile.name,
            &root,
            extent,
            &self.set.vars,
            self.iam,
        )?;
        if self.iam {
            let narrowing = Narrowing { group: self.group, stack: self.stack, allows_wildcards: self.allow_wildcards };
            return super::print(format!("{:#}\n", subject.policy(&narrowing)?)).map(|()| 0);
        }
        let plan = crate::tools::plan::make(
            &subject,
            &root,
            PlanOptions { opens_secrets: self.check, prune: self.prune, force: self.force },
        )?;
        super::print(if self.json { format!("{:#}\n", plan.json()) } else { plan.to_string() })?;
        if let Some(refusal) = &plan.refusal {
            return Err(refusal.clone());
        }
        Ok(if self.check && plan.has_changes() { WOULD_CHANGE } else { 0 })
    }
}
