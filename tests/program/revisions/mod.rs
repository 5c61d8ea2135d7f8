//! A node's revisions: what it keeps of them, and the ways from one to the next.

mod going_back;
mod history;
mod later_boots;
mod stubs;

use nodeboot_testkit::{Agent, Aws};
use serde_json::Value;

use crate::{HEADER, agent, boot};

const CLUSTER: &str = "cluster: {endpoint: 'https://api.example', certificateAuthority: Y2E=, auth: {type: bootstrapToken, tokenFile: /t}}\n";

/// Booted from user data with these fields.
fn node(fields: &str) -> (Aws, Agent) {
    let aws = Aws::start();
    let agent = agent(&aws).with_credentials().impatient();
    agent.root.write("/etc/motd", "the image's");
    boot(&aws, &agent, fields).succeeds();
    (aws, agent)
}

/// Writes `node.yaml`, and packs it into the file `stub`. Gives that user data.
fn pack(agent: &Agent, stub: &str, fields: &str, options: &[&str]) -> String {
    agent.work.write("node.yaml", format!("{HEADER}{fields}"));
    let command =
        [&["pack", "node.yaml", "--to", "s3://nodes", "--key", "alias/nodes", "--output", stub], options].concat();
    agent.run(&command).succeeds();
    agent.work.read(stub)
}

/// Booted from what `pack` made of these fields.
fn packed_node(fields: &str) -> (Aws, Agent) {
    let aws = Aws::start();
    let agent = agent(&aws).with_credentials().impatient();
    aws.set_user_data(pack(&agent, "first", fields, &["--revision", "first"]));
    agent.run(&["run", "--with-hooks"]).succeeds();
    (aws, agent)
}

fn write_layer(agent: &Agent, path: &str, fields: &str) {
    agent.work.write(path, format!("{HEADER}{fields}"));
}

/// `NUMBER REVISION STATE`, the oldest first.
fn history(agent: &Agent) -> Vec<String> {
    let history = agent.run(&["history", "--json"]).succeeds().json();
    let text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let line = |entry: &Value| ["number", "revision", "state"].map(|key| text(&entry[key])).join(" ");
    history["revisions"].as_array().unwrap().iter().map(line).collect()
}

/// A reboot, which must ask nothing of anyone but the metadata service.
fn reboot_offline(aws: &Aws, agent: &Agent) {
    let asked = || aws.log().iter().filter(|exchange| exchange.request.service() != "imds").count();
    let before = asked();
    crate::power_cycle(agent);
    agent.run(&["run", "--with-hooks"]).succeeds();
    assert_eq!(asked(), before);
}
