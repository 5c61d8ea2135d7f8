use clap::CommandFactory;

use crate::base::error::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

impl CompletionsArgs {
    pub fn execute(self) -> Result<()> {
        super::print(script(self.shell))
    }
}

pub fn script(shell: clap_complete::Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::Cli::command(), "nodeboot", &mut script);
    script
}
