use crate::error::Result;
use crate::load;
use crate::spec::Extent;

/// Check configurations offline, and report every problem with its file, line and column
#[derive(clap::Args)]
pub struct Validate {
    /// Anything that user data may be; - is standard input. Local includes are followed
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    /// The files are layers that others include, and need not describe a whole node
    #[arg(long)]
    partial: bool,
}

impl Validate {
    pub fn execute(self) -> Result<u8> {
        let results = load::check(&self.files, if self.partial { Extent::Partial } else { Extent::Whole })?;
        for (file, checked) in self.files.iter().zip(&results) {
            checked.problems.iter().for_each(|problem| tracing::info!("{problem}"));
            if !checked.problems.has_errors() {
                let unread: String = checked.unread.iter().map(|source| format!("; {source} was not read")).collect();
                super::print(format!("{file}: valid{unread}\n"))?;
            }
        }
        Ok(if results.iter().any(|checked| checked.problems.has_errors()) { 2 } else { 0 })
    }
}
