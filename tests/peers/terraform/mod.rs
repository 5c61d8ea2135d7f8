//! The Terraform module under OpenTofu, against moto.

mod examples;
mod mistakes;
mod policy;

use std::process::Command;

use nodeboot_testkit::{DEADLINE, Entry, Moto, Outcome, Running, Tree, repository, tool};
use serde_json::Value;
use tempfile::TempDir;

/// A configuration beside a copy of the module, which is `../..` from there.
struct Tofu<'a> {
    moto: &'a Moto,
    folder: Tree,
    _copy: TempDir,
}

impl<'a> Tofu<'a> {
    fn example(moto: &'a Moto, name: &str) -> Self {
        let copy = tempfile::tempdir().unwrap();
        for (path, entry) in Tree::at(repository("packaging/terraform")).entries() {
            if let Entry::File { content, .. } = entry {
                Tree::at(copy.path()).write(&path, content);
            }
        }
        Self { moto, folder: Tree::at(copy.path().join("examples").join(name)), _copy: copy }
    }

    fn with(moto: &'a Moto, configuration: &str) -> Self {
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

    fn run(&self, args: &[&str]) -> Outcome {
        if !self.folder.exists(".terraform") {
            let plugins = tool("opentofu").join("plugins");
            Outcome::of(self.command(&["init", "-plugin-dir", plugins.to_str().unwrap()])).succeeds();
        }
        Running::start(self.command(args), b"", 3 * DEADLINE).wait()
    }

    fn apply(&self, options: &[&str]) {
        self.run(&[&["apply", "-auto-approve"], options].concat()).succeeds();
    }

    fn output(&self, name: &str) -> Value {
        self.folder.json("terraform.tfstate")["outputs"][name]["value"].clone()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn the_module_is_formatted_and_runs_nothing() {
    let module = repository("packaging/terraform");
    let mut format = Command::new("unshare");
    format.args(["--map-root-user", "--net"]).arg(tool("opentofu").join("bin/tofu"));
    format.args(["fmt", "-check", "-recursive"]).arg(&module);
    Outcome::of(format).succeeds();
    for word in ["provisioner", "\"external\"", "null_resource"] {
        assert_eq!(Tree::at(&module).files_containing(word), [""; 0]);
    }
}
