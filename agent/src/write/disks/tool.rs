//! The image's own disk tools.

use std::process::Command;

use crate::base::error::{Context, Result};
use crate::config::spec::Timeout;
use crate::host::process::{self, Exit};

/// Formatting a large disk and copying a folder of images are the slowest.
const TIMEOUT: Timeout = Timeout::minutes(15);

pub fn run(program: &str, arguments: &[&str]) -> Result<()> {
    process::output(command(program, arguments), &[], TIMEOUT).map(drop)
}

/// The exit status and the output of a program whose failure is an answer too.
pub fn ask(program: &str, arguments: &[&str]) -> Result<(Option<i32>, String)> {
    let mut printed = String::new();
    let ending = process::stream(command(program, arguments), &[], TIMEOUT, &mut |line| printed.extend([line, "\n"]));
    match ending.context(|| format!("cannot run {program}; add it to the image"))? {
        Exit::Status(status) => Ok((status.code(), printed)),
        _ => Ok((None, printed)),
    }
}

fn command(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env("LC_ALL", "C");
    command
}
