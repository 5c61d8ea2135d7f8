use clap::Parser;

use super::run::Node;
use crate::base::error::Result;
use crate::boot::entry::request::Request;
use crate::boot::start::boot;
use crate::config::format::bootstrap::{Arguments, OPTIONS};

/// Join EKS with the options and variables of Amazon Linux 2's /etc/eks/bootstrap.sh
#[derive(clap::Args)]
#[command(override_usage = "nodeboot bootstrap [OPTIONS] CLUSTER-NAME", after_help = options_help())]
pub struct Bootstrap {
    /// The cluster's name and the options below, in any order; also --root, --with-hooks, --with-reports and --facts, as for `run`
    #[arg(value_name = "WORDS", trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

/// The agent's own options, which the original would ignore.
#[derive(Parser)]
#[command(name = "nodeboot bootstrap", no_binary_name = true)]
struct Own {
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    node: Node,
}

impl Bootstrap {
    pub fn is_on_the_node(&self) -> bool {
        !self.words.iter().any(|word| word.starts_with("--root"))
    }

    pub fn execute(self) -> Result<u8> {
        let mut call = Arguments::parse(self.words, |name| std::env::var(name).ok());
        let (mut words, mut own) = (std::mem::take(&mut call.others).into_iter(), Vec::new());
        while let Some(word) = words.next() {
            match word.split_once('=').map_or((&*word, false), |(name, _)| (name, true)) {
                ("--root" | "--facts" | "--fetch-timeout", false) => own.extend([word].into_iter().chain(words.next())),
                ("--root" | "--facts" | "--fetch-timeout" | "--with-hooks" | "--with-reports" | "--force", _) => {
                    own.push(word)
                }
                ("-h" | "--help", _) => return super::print(options_help()).map(|()| 0),
                _ => call.others.push(word),
            }
        }
        let own = Own::parse_from(own);
        boot(&Request::Bootstrap(call.to_document()), &own.node.target()?, own.force)
    }
}

fn options_help() -> String {
    let lines = OPTIONS.map(|(option, variable)| format!("  {option:<27}{variable}\n"));
    format!("Each option takes a value, and falls back to its variable:\n{}", lines.concat())
}
