use clap::Parser;

use super::run::NodeArgs;
use crate::base::error::Result;
use crate::boot::entry::request::Request;
use crate::boot::start::boot;
use crate::config::format::bootstrap::{Arguments, OPTIONS};

/// Join EKS with the options and variables of Amazon Linux 2's /etc/eks/bootstrap.sh
#[derive(clap::Args)]
#[command(override_usage = "nodeboot bootstrap [OPTIONS] CLUSTER-NAME", after_help = options_help())]
pub struct BootstrapArgs {
    /// The cluster's name and the options below, in any order; also --root, --with-hooks, --with-reports and --facts, as for `run`
    #[arg(value_name = "WORDS", trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

/// The agent's own options, which the original would ignore.
#[derive(Parser)]
#[command(name = "nodeboot bootstrap", no_binary_name = true)]
struct AgentOptions {
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    node: NodeArgs,
}

impl BootstrapArgs {
    pub fn is_on_the_node(&self) -> bool {
        !self.words.iter().any(|word| word.starts_with("--root"))
    }

    pub fn execute(self) -> Result<u8> {
        let mut call = Arguments::parse(self.words, |name| std::env::var(name).ok());
        let mut words = std::mem::take(&mut call.others).into_iter();
        let mut agent_words = Vec::new();
        while let Some(word) = words.next() {
            let has_value = word.contains('=');
            let name = word.split_once('=').map_or(word.as_str(), |(name, _)| name);
            match name {
                "--root" | "--facts" | "--fetch-timeout" => {
                    agent_words.push(word);
                    if !has_value {
                        agent_words.extend(words.next());
                    }
                }
                "--with-hooks" | "--with-reports" | "--force" => agent_words.push(word),
                "-h" | "--help" => return super::print(options_help()).map(|()| 0),
                _ => call.others.push(word),
            }
        }
        let options = AgentOptions::parse_from(agent_words);
        boot(&Request::Bootstrap(call.to_document()), &options.node.target()?, options.force)
    }
}

fn options_help() -> String {
    let lines = OPTIONS.map(|(option, variable)| format!("  {option:<27}{variable}\n"));
    format!("Each option takes a value, and falls back to its variable:\n{}", lines.concat())
}
