//! The Terraform module under OpenTofu, against moto.

mod examples;
mod loader;
mod mistakes;
mod policy;

use std::process::Command;

use nodeboot_testkit::{Outcome, Tree, repository, tool};
use serde_json::Value;

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// OpenTofu wraps its messages, so they are searched as one line.
fn on_one_line(output: &str) -> String {
    output.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_module_is_formatted_and_runs_nothing() {
    let module = repository("packaging/terraform");
    let mut format = Command::new("unshare");
    format.args(["--map-root-user", "--net"]).arg(tool("opentofu").join("bin/tofu"));
    format.args(["fmt", "-check", "-recursive"]).arg(&module);
    Outcome::of(format).succeeds();
    for word in ["provisioner", "\"external\"", "null_resource"] {
        let mut files = Tree::at(&module).files_containing(word);
        // That example waits for its node's report with a script.
        files.retain(|path| !path.starts_with("/examples/smoke/"));
        assert_eq!(files, [""; 0]);
    }
}
