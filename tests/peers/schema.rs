//! An independent JSON Schema validator, as an editor has, agrees with the agent.

use std::process::Command;

use nodeboot_testkit::{Agent, Outcome, repository, tool};

use crate::BINARY;

const CHECK: &str = r#"
import json, sys, jsonschema, yaml
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
for path in sys.argv[2:]:
    jsonschema.validate(yaml.safe_load(open(path)), schema)
"#;

#[test]
fn the_schema_accepts_the_examples_and_refuses_a_misspelt_field() {
    let agent = Agent::offline(BINARY);
    let schema = agent.work.write("schema.json", agent.run(&["schema"]).succeeds().stdout);
    let check = |paths: &[std::path::PathBuf]| {
        let mut python = Command::new("unshare");
        python.args(["--map-root-user", "--net"]).arg(tool("aws").join("venv/bin/python"));
        python.args(["-c", CHECK, &schema]).args(paths);
        Outcome::of(python)
    };
    let examples = ["eks/defaults", "eks/search", "self-managed/node", "ignition/node"];
    check(&examples.map(|name| repository(&format!("examples/{name}.yaml")))).succeeds();

    let wrong = agent.work.write("wrong", "apiVersion: nodeboot/v1\nkind: Node\nfiles: [{path: /a, contnt: a}]");
    check(&[wrong.into()]).exits(1).says("contnt");
}
