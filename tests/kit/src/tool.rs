//! The repository, and the peers that tests/tools installs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::Running;

/// A path in the checkout.
pub fn repository(path: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    root.expect("the workspace").join(path)
}

/// The folder of one of tests/tools/recipes. Installing needs the network,
/// so inside [`crate::isolated`] the tool must be in the cache already.
pub fn tool(name: &str) -> PathBuf {
    let mut install = Command::new(repository("tests/tools/install"));
    install.arg(name);
    let outcome = Running::start(install, b"", Duration::from_secs(900)).wait();
    outcome.succeeds().stdout.trim_end().into()
}

/// A small Linux program that says that it is for `x86_64` or `aarch64`, to be packed and not run.
pub fn executable_for(architecture: &str) -> Vec<u8> {
    let mut program = std::fs::read("/bin/true").expect("/bin/true");
    // The ELF header's `e_machine`: EM_X86_64 or EM_AARCH64.
    program[18] = if architecture == "x86_64" { 62 } else { 183 };
    program
}
