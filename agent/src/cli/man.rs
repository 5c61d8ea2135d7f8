use std::io::{self, Write};

use clap::CommandFactory;

use crate::base::error::{Context, Result};

/// Print the manual page, in roff
#[derive(clap::Args)]
pub struct ManArgs;

impl ManArgs {
    pub fn execute(self) -> Result<()> {
        super::print(page()?)
    }
}

pub fn page() -> Result<Vec<u8>> {
    let mut page = Vec::new();
    render(&mut page).context(|| "cannot make the manual page".into())?;
    Ok(page)
}

/// One page for all the commands, where the library would make one for each.
fn render(page: &mut Vec<u8>) -> io::Result<()> {
    let mut whole = super::Cli::command().disable_help_subcommand(true);
    whole.build();
    let man = clap_mangen::Man::new(whole.clone());
    man.render_title(page)?;
    man.render_name_section(page)?;
    man.render_synopsis_section(page)?;
    writeln!(page, ".SH DESCRIPTION\n{}\n.SH COMMANDS", whole.get_after_help().cloned().unwrap_or_default())?;
    for command in whole.get_subcommands().filter(|command| !command.is_hide_set()) {
        let man = clap_mangen::Man::new(command.clone());
        let mut sections = Vec::new();
        man.render_synopsis_section(&mut sections)?;
        man.render_description_section(&mut sections)?;
        man.render_options_section(&mut sections)?;
        writeln!(page, ".SS {}", command.get_name())?;
        for line in String::from_utf8_lossy(&sections).lines() {
            writeln!(page, "{}", if line.starts_with(".SH") { ".PP" } else { line })?;
        }
    }
    Ok(())
}
