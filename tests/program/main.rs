//! Whole-program tests: the real binary against the stand-in for AWS. One module a subject.

mod eks;
mod kubelet;
mod stand_in;

use nodeboot_testkit::{Agent, Aws};

const BINARY: &str = env!("CARGO_BIN_EXE_nodeboot");

fn agent(aws: &Aws) -> Agent {
    Agent::new(BINARY, aws)
}
