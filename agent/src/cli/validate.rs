use serde_json::json;

use crate::base::error::Result;
use crate::base::limits::USER_DATA_BYTES;
use crate::base::problem::{Problem, Severity};
use crate::remote::load::{self, CheckedAs};

/// Check configurations offline, and report every problem with its file, line and column
#[derive(clap::Args)]
pub struct ValidateArgs {
    /// Anything that user data may be; - is standard input. Local includes are followed
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    /// The files are layers that others include, and need not describe a whole node
    #[arg(long)]
    partial: bool,
    /// The files go into user data as they are: they must fit, and can name nothing relative
    #[arg(long, conflicts_with = "partial")]
    user_data: bool,
    /// Print all the problems as JSON, and nothing else
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    set: super::set::Set,
}

impl ValidateArgs {
    pub fn execute(self) -> Result<u8> {
        let role = if self.partial {
            CheckedAs::Layer
        } else if self.user_data {
            CheckedAs::UserData
        } else {
            CheckedAs::Configuration
        };
        let results = load::check(&self.files, role, &self.set.vars)?;
        let status = if results.iter().any(|checked| checked.problems.has_errors()) { 2 } else { 0 };
        if self.json {
            let all: indexmap::IndexSet<_> = results.iter().flat_map(|checked| checked.problems.iter()).collect();
            let problems: Vec<_> = all.into_iter().map(to_json).collect();
            return super::print(format!("{:#}\n", json!({"problems": problems}))).map(|()| status);
        }
        for (file, checked) in self.files.iter().zip(&results) {
            super::carets::print("", &checked.problems);
            if !checked.problems.has_errors() {
                let size = match checked.size {
                    None => String::new(),
                    Some(size @ ..=USER_DATA_BYTES) => format!("; {size} of user data's {USER_DATA_BYTES} bytes"),
                    Some(size) => format!("; too large for user data, at {size} bytes"),
                };
                let unread: String = checked.unread.iter().map(|source| format!("; {source} was not read")).collect();
                super::print(format!("{file}: valid{size}{unread}\n"))?;
            }
        }
        Ok(status)
    }
}

fn to_json(Problem { severity, place, message }: &Problem) -> serde_json::Value {
    let severity = if *severity == Severity::Error { "error" } else { "warning" };
    json!({"file": place.origin, "line": place.line, "column": place.column, "severity": severity, "message": message})
}
