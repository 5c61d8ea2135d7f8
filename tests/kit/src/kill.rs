//! Kills the agent at an exact point of its work, with no tool but the C compiler.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::{Outcome, repository};

/// `kill_switch.c`, compiled.
pub struct KillSwitch {
    library: PathBuf,
    _folder: TempDir,
}

impl KillSwitch {
    pub fn build() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let library = folder.path().join("kill_switch.so");
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-o"]).arg(&library).arg(repository("tests/kit/kill_switch.c")).arg("-ldl");
        Outcome::of(compiler).succeeds();
        Self { library, _folder: folder }
    }

    pub(crate) fn arm(&self, command: &mut Command, rename: usize) {
        command.env("LD_PRELOAD", &self.library).env("KILL_BEFORE_RENAME", rename.to_string());
    }
}
