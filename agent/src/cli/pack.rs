use std::path::PathBuf;

use crate::base::error::{Context, Result};
use crate::config::spec::{Designation, Extent};
use crate::tools::pack::{self, Destination, PackOptions, Provisioner};

/// Validate a configuration, seal it, upload it, and print the stub for user data
#[derive(clap::Args)]
pub struct PackArgs {
    /// A document, with its local includes and sources; or a cloud-config or script, which goes whole. - is standard input
    file: String,
    /// Where to upload
    #[arg(long, value_name = "s3://BUCKET/PREFIX")]
    to: Destination,
    /// What nodes call the configuration, and its folder and data key; by default its metadata.name, or else the file's name without its extension
    #[arg(long)]
    name: Option<Designation>,
    /// What nodes call this version of it; by default twelve digits of its hash
    #[arg(long)]
    revision: Option<Designation>,
    /// The KMS key that everything is sealed with, where the document has no kms.key
    #[arg(long)]
    key: Option<String>,
    /// Stage the revision in this channel, whose stub stays the same; the first revision becomes current at once
    #[arg(long, value_name = "NAME", requires = "sign")]
    channel: Option<Designation>,
    /// The KMS key that signs the channel (ECC_NIST_P256). Given twice, the first signs and nodes trust both
    #[arg(long, value_name = "KEY", requires = "channel")]
    sign: Vec<String>,
    /// Also upload the agent, and add a loader that installs it on a stock image: one Linux binary for each architecture, by default those that came with this command
    #[arg(long, value_name = "BINARY", num_args = 0.., required_if_eq("provisioner", "ignition"))]
    agent: Option<Vec<PathBuf>>,
    /// What reads the user data on that image
    #[arg(long = "for", value_name = "PROGRAM", default_value = "cloud-init")]
    provisioner: Provisioner,
    /// The document is a layer that will sit beside a NodeConfig from EKS or Karpenter, and need not describe a whole node
    #[arg(long)]
    partial: bool,
    /// Say what would be uploaded and print the stub, but write nothing, not even --output
    #[arg(long)]
    dry_run: bool,
    /// Write the stub to this file, in place of standard output
    #[arg(long, short, value_name = "STUB")]
    output: Option<PathBuf>,
    #[command(flatten)]
    set: super::set::Set,
    #[command(flatten)]
    profile: super::profile::Profile,
}

impl PackArgs {
    pub fn execute(self) -> Result<()> {
        let options = PackOptions {
            to: self.to,
            name: self.name,
            revision: self.revision,
            default_key: self.key,
            channel: self.channel,
            signing_keys: self.sign,
            extent: if self.partial { Extent::Partial } else { Extent::Whole },
            set: self.set.vars,
            agents: match self.agent {
                Some(named) if named.is_empty() => pack::agents_of_release()?,
                named => named.unwrap_or_default(),
            },
            provisioner: self.provisioner,
            is_dry_run: self.dry_run,
            profile: self.profile.name,
        };
        let stub = pack::pack(&self.file, &options)?;
        match self.output {
            Some(path) if !self.dry_run => {
                std::fs::write(&path, stub).context(|| format!("cannot write {}", path.display()))
            }
            _ => super::print(stub),
        }
    }
}
