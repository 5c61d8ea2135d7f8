use std::io::Write;
use std::path::PathBuf;

use clap_complete::Shell;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::{completions, man};
use crate::base::error::{Context, Result};
use crate::host::Root;
use crate::host::install::{USUAL_PREFIX, install};

/// Put this binary and its units in place, as the packages do, and start nothing
#[derive(clap::Args)]
pub struct InstallArgs {
    /// Install into this folder, and not the running system
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,
    /// Where bin/ and share/ are. With any other, such as /opt where /usr is read-only, the units go in /etc
    #[arg(long, value_name = "DIR", default_value = USUAL_PREFIX, value_parser = prefix)]
    prefix: String,
}

impl InstallArgs {
    pub fn execute(self) -> Result<()> {
        let mut page = GzEncoder::new(Vec::new(), Compression::default());
        let page = page.write_all(&man::page()?).and_then(|()| page.finish());
        let manuals = vec![
            ("bash-completion/completions/nodeboot", completions::script(Shell::Bash)),
            ("zsh/vendor-completions/_nodeboot", completions::script(Shell::Zsh)),
            ("fish/vendor_completions.d/nodeboot.fish", completions::script(Shell::Fish)),
            ("man/man1/nodeboot.1.gz", page.context(|| "cannot compress the manual page".into())?),
        ];
        let changed = install(&Root::new(self.root.as_deref())?, &self.prefix, manuals)?;
        let lines: String = changed.iter().map(|path| format!("installed {path}\n")).collect();
        super::print(if lines.is_empty() { "already installed\n" } else { &lines })
    }
}

/// The prefix is written into a unit and a script, so it may hold no character that is special in either.
fn prefix(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    let names: Vec<_> = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    if !is_plain || !text.starts_with('/') || names.contains(&"..") {
        return Err("write an absolute path of letters, digits and . _ -, such as /opt");
    }
    Ok(names.iter().flat_map(|name| ["/", name]).collect())
}
