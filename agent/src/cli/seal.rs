use std::io::{stdin, stdout};
use std::path::PathBuf;

use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::config::spec::Kms;
use crate::tools::seal;

/// Encrypt files of any size under a KMS key, writing FILE.enc for each
#[derive(clap::Args)]
pub struct SealArgs {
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
pub struct UnsealArgs {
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

impl SealArgs {
    pub fn execute(self) -> Result<()> {
        let aws = self.profile.aws();
        let context = self.context.into_iter().collect();
        if is_stream(&self.files)? {
            return seal::seal_stream(stdin().lock(), stdout().lock(), &aws, &self.key, context);
        }
        print_paths(&seal::seal_files(&self.files, &aws, &self.key, context)?)
    }
}

impl UnsealArgs {
    pub fn execute(self) -> Result<()> {
        let aws = self.profile.aws();
        let kms = Kms::new(self.key, self.context.into_iter().collect());
        if is_stream(&self.files)? {
            return seal::unseal_stream(stdin().lock(), stdout().lock(), &aws, &kms);
        }
        print_paths(&seal::unseal_files(&self.files, &aws, &kms, self.force)?)
    }
}

fn is_stream(files: &[PathBuf]) -> Result<bool> {
    let has_dash = files.iter().any(|file| file.as_os_str() == "-");
    if has_dash && files.len() > 1 {
        return Err(Error::config(&Place::whole("-"), "it cannot go with other files; give it alone"));
    }
    Ok(has_dash)
}

fn print_paths(written: &[PathBuf]) -> Result<()> {
    super::print(written.iter().map(|path| format!("{}\n", path.display())).collect::<String>())
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("write NAME=VALUE, such as cluster=prod"),
    }
}
