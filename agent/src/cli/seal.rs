use std::path::PathBuf;

use crate::error::Result;
use crate::pack;

/// Encrypt files of any size under a KMS key, writing FILE.enc for each
#[derive(clap::Args)]
pub struct Seal {
    /// The KMS key's ARN, ID or alias
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: String,
    /// A pair of the encryption context; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    context: Vec<(String, String)>,
    /// Files sealed together cost a node one KMS call
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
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
    #[arg(required = true, value_name = "FILE.enc")]
    files: Vec<PathBuf>,
}

impl Seal {
    pub fn execute(self) -> Result<()> {
        list(&pack::seal_files(&self.files, &self.key, self.context.into_iter().collect())?)
    }
}

impl Unseal {
    pub fn execute(self) -> Result<()> {
        list(&pack::unseal_files(&self.files, self.key, self.context.into_iter().collect(), self.force)?)
    }
}

fn list(written: &[PathBuf]) -> Result<()> {
    super::print(written.iter().map(|path| format!("{}\n", path.display())).collect::<String>())
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("write NAME=VALUE, such as cluster=prod")
}
