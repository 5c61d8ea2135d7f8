//! OpenTofu, against moto.

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{DEADLINE, Entry, Moto, Outcome, Running, Tree, repository, tool};

/// A configuration beside a copy of the module, which is `../..` from there.
pub struct Tofu<'a> {
    moto: &'a Moto,
    pub folder: Tree,
    _copy: TempDir,
}

impl<'a> Tofu<'a> {
    pub fn example(moto: &'a Moto, name: &str) -> Self {
        let copy = tempfile::tempdir().expect("a folder");
        for (path, entry) in Tree::at(repository("packaging/terraform")).entries() {
            if let Entry::File { content, .. } = entry {
                Tree::at(copy.path()).write(&path, content);
            }
        }
        Self { moto, folder: Tree::at(copy.path().join("examples").join(name)), _copy: copy }
    }

    pub fn with(moto: &'a Moto, configuration: &str) -> Self {
        let tofu = Self::example(moto, "test");
        tofu.folder.write("main.tf", configuration);
        tofu
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.moto.command(tool("opentofu").join("bin/tofu"));
        command.args(args).current_dir(self.folder.path("")).env("HOME", self.folder.path(""));
        command.env("TF_CLI_ARGS", "-no-color").env("TF_INPUT", "0");
        // The provider puts the account ID before the host of one S3 call. As its proxy, moto still gets it.
        command.env("HTTP_PROXY", self.moto.url());
        command
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        if !self.folder.exists(".terraform") {
            let plugins = tool("opentofu").join("plugins");
            Outcome::of(self.command(&["init", "-plugin-dir", &plugins.to_string_lossy()])).succeeds();
        }
        Running::start(self.command(args), b"", 3 * DEADLINE).wait()
    }

    pub fn apply(&self, options: &[&str]) {
        self.run(&[&["apply", "-auto-approve"], options].concat()).succeeds();
    }

    pub fn output(&self, name: &str) -> Value {
        self.folder.json("terraform.tfstate")["outputs"][name]["value"].clone()
    }
}
