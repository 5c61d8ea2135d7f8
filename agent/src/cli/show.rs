use crate::base::error::Result;
use crate::remote::aws::Aws;
use crate::remote::load::read_facts;
use crate::tools::show::show;

/// Print the merged configuration as one native document, whatever formats went in, without its secrets
#[derive(clap::Args)]
pub struct ShowArgs {
    /// A path or URL that holds all that user data may; - is standard input
    file: String,
    /// Decide conditions by the facts in this JSON file, and not by typical ones
    #[arg(long, value_name = "FILE")]
    facts: Option<String>,
    #[command(flatten)]
    set: super::set::Set,
    #[command(flatten)]
    profile: super::profile::Profile,
}

impl ShowArgs {
    pub fn execute(self) -> Result<()> {
        let aws = Aws::on_workstation(self.profile.name, read_facts(self.facts.as_deref())?);
        let (text, warnings) = show(&self.file, &self.set.vars, &aws)?;
        super::carets::print("", &warnings);
        super::print(text)
    }
}
