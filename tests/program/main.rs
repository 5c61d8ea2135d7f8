//! Whole-program tests: the real binary against the stand-in for AWS. One module a subject.

mod apply;
mod architecture;
mod archives;
mod causes;
mod changes;
mod channels;
mod deliver;
mod disks;
mod downloads;
mod effects;
mod eks;
mod examples;
mod faults;
mod files;
mod filled_values;
mod filters;
mod fleet;
mod hooks;
mod ignition;
mod install;
mod interruptions;
mod joining;
mod kernel;
mod killed;
mod kubelet;
mod kubelet_rules;
mod layers;
mod leaks;
mod limits;
mod manual;
mod markers;
mod mistakes;
mod pack;
mod places;
mod plan;
mod pulls;
mod random_nodes;
mod reboots;
mod recovery;
mod registries;
mod reports;
mod revisions;
mod seal;
mod secret_requests;
mod secret_vars;
mod secrets;
mod self_managed;
mod settings;
mod shortfalls;
mod show;
mod stand_in;
mod stored;
mod terraform_fields;
mod text_sources;
mod trust;
mod units;
mod unmarked_secrets;
mod user_data;
mod users;
mod vars;
mod warm_pool;
mod workstation;

use nodeboot_testkit::{Agent, Aws, Outcome, repository};

const BINARY: &str = env!("CARGO_BIN_EXE_nodeboot");
const HEADER: &str = "apiVersion: nodeboot/v1\nkind: Node\n";

fn agent(aws: &Aws) -> Agent {
    Agent::new(BINARY, aws).with_reports()
}

/// What lived under /run is gone.
fn power_cycle(agent: &Agent) {
    std::fs::remove_dir_all(agent.root.path("/run")).unwrap();
}

/// Boots, with hooks, from user data that is a native document with these fields.
fn boot(aws: &Aws, agent: &Agent, fields: &str) -> Outcome {
    aws.set_user_data(format!("{HEADER}{fields}"));
    agent.run(&["run", "--with-hooks"])
}

/// For a file of the repository that is made from others. With `UPDATE` set, it is written first.
#[track_caller]
fn assert_generated(path: &str, expected: &str) {
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(repository(path), expected).unwrap();
    }
    let found = std::fs::read_to_string(repository(path)).unwrap();
    assert!(found == expected, "{path} is out of date: run this test with UPDATE=1");
}
