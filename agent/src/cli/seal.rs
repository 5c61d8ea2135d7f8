use std::io::{stdin, stdout};
use std::path::PathBuf;

use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::config::spec::Kms;
use crate::tools::seal;

/// Encrypt files of any size under a KMS key, writing FILE.enc for each
#[derive(clap::Args)]
pub struct Seal {
    /// The KMS key's ARN, ID or alias
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: String,
    /// A pair of the encryption context; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    context: Vec<(String, String)>,
    /// Files sealed together cost a node one KMS call; - seals standard input to standard output
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    profile: super::profile::Profile,
}

/// Decrypt sealed files or KMS ciphertexts, writing FILE for each FILE.enc
#[derive(clap::Args)]
pub struct Unseal {
    /// Accept only this KMS key
    #[arg(long)]
    key: Option<String>,
    /// A pair of the encryption context; a sealed file knows its own
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    context: Vec<(String, String)>,
    /// Replace a FILE that exists with other contents
    #[arg(long)]
    force: bool,
    /// - opens standard input to standard output
    #[arg(required = true, value_name = "FILE.enc")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    profile: super::profile::Profile,
}

impl Seal {
    pub fn execute(self) -> Result<()> {
        let (aws, context) = (self.profile.aws(), self.context.into_iter().collect());
        if is_stream(&self.files)? {
            return seal::seal_stream(stdin().lock(), stdout().lock(), &aws, &self.key, context);
        }
        list(&seal::seal_files(&self.files, &aws, &self.key, context)?)
    }
}

impl Unseal {
    pub fn execute(self) -> Result<()> {
        let (aws, kms) = (self.profile.aws(), Kms::new(self.key, self.context.into_iter().collect()));
        if is_stream(&self.files)? {
            return seal::unseal_stream(stdin().lock(), stdout().lock(), &aws, &kms);
        }
        list(&seal::unseal_files(&self.files, &aws, &kms, self.force)?)
    }
}

fn is_stream(files: &[PathBuf]) -> Result<bool> {
    match files.iter().any(|file| file.as_os_str() == "-") {
        true if files.len() > 1 => {
            Err(Error::config(&Place::whole("-"), "it cannot go with other files; give it alone"))
        }
        found => Ok(found),
    }
}

fn list(written: &[PathBuf]) -> Result<()> {
    super::print(written.iter().map(|path| format!("{}\n", path.display())).collect::<String>())
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE, such as cluster=prod")
}
