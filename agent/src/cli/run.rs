use std::path::PathBuf;

use crate::base::error::Result;
use crate::boot::entry::request::Request;
use crate::boot::machine::Target;
use crate::boot::start::boot;
use crate::config::spec::Timeout;
use crate::host::Root;
use crate::remote::load::read_facts;

/// Boot this node: load, fetch, write, pre hooks, cluster, kubelet, post hooks, report
#[derive(clap::Args)]
pub struct RunArgs {
    /// A path or URL that holds all that user data may, in place of the user data; - is standard input
    #[arg(long, value_name = "URI")]
    config: Option<String>,
    /// Apply the configuration afresh, hooks included, even if it has been applied
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    pub node: NodeArgs,
    /// For nodeboot.service: notify systemd, and let cloud-init's earlier scripts run before the hooks
    #[arg(long, hide = true, conflicts_with_all = ["config", "script"])]
    from_unit: bool,
    #[arg(long, hide = true, conflicts_with = "config")]
    script: Option<String>,
}

// Where and how a boot takes place. A doc comment here would become the command's help.
#[derive(clap::Args)]
pub struct NodeArgs {
    /// Write into this folder, state included; touch no service, await no cluster and tell no reporter
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// With --root, run the hooks too: on this machine, and not confined to the folder
    #[arg(long, requires = "root")]
    with_hooks: bool,
    /// With --root, tell the reporters too. They speak for the real instance, and some can end it
    #[arg(long, requires = "root")]
    with_reports: bool,
    /// Take facts from this JSON file, in place of the metadata service and local probes
    #[arg(long, value_name = "FILE")]
    facts: Option<String>,
    /// How long one source or AWS call may take, retries included; overrides fetch.timeout
    #[arg(long, value_name = "TIME", env = "NODEBOOT_FETCH_TIMEOUT")]
    fetch_timeout: Option<Timeout>,
}

impl RunArgs {
    pub fn execute(self) -> Result<u8> {
        let request = match (self.config, self.script) {
            (Some(uri), _) => Request::Config(uri),
            (_, Some(path)) => Request::Script(path),
            _ if self.from_unit => Request::Unit,
            _ => Request::UserData,
        };
        boot(&request, &self.node.target()?, self.force)
    }
}

impl NodeArgs {
    pub fn is_live(&self) -> bool {
        self.root.is_none()
    }

    pub fn target(&self) -> Result<Target> {
        Ok(Target {
            root: Root::new(self.root.as_deref())?,
            facts: read_facts(self.facts.as_deref())?,
            fetch_timeout: self.fetch_timeout,
            with_hooks: self.with_hooks,
            with_reports: self.with_reports,
        })
    }
}
