use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::base::error::{Context, Result};
use crate::boot::deliver;
use crate::config::format::delivery::Delivery;
use crate::config::spec::Timeout;
use crate::host::Root;
use crate::remote::aws::Aws;
use crate::remote::load::ParsedUserData;

const SETTINGS: &str = "/etc/nodeboot/environment";

/// Fetch the cloud-config or script that the stub names, for cloud-init to include
#[derive(clap::Args)]
pub struct DeliverArgs {
    /// Write into this folder, and not the running system
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// How long one AWS call may take, retries included
    #[arg(long, value_name = "TIME", env = "NODEBOOT_FETCH_TIMEOUT")]
    fetch_timeout: Option<Timeout>,
    /// cloud-init's copy of the stub's second part. That call only tells how the delivery went
    #[arg(hide = true)]
    script: Option<String>,
}

impl DeliverArgs {
    pub fn execute(self) -> Result<()> {
        let root = Root::new(self.root.as_deref())?;
        if let Some(script) = self.script {
            return deliver::confirm(&root, &Delivery::all(&ParsedUserData::open_local(&script)?.for_cloud_init)?);
        }
        if root.is_live() {
            restart_with_settings(&root)?;
        }
        let written = deliver::deliver(&root, &Aws::on_node(None, self.fetch_timeout))?;
        super::print(written.iter().map(|path| format!("delivered {path}\n")).collect::<String>())
    }
}

/// Starts this command again under the agent's variables. As an `EnvironmentFile` they would reach cloud-init too.
fn restart_with_settings(root: &Root) -> Result<()> {
    let text = root.text(SETTINGS)?;
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    let mut settings: BTreeMap<_, _> =
        pairs.map(|(name, value)| (name.trim(), value.trim().trim_matches(['"', '\'']))).collect();
    settings.retain(|name, value| {
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        is_name && !value.contains('\0') && std::env::var(name).ok().as_deref() != Some(value)
    });
    if settings.is_empty() {
        return Ok(());
    }
    let error = Command::new("/proc/self/exe").args(std::env::args_os().skip(1)).envs(settings).exec();
    Err(error).context(|| format!("cannot start again with the variables of {SETTINGS}"))
}
