//! Whole-program tests: the real binary against the stand-in for AWS. One module a subject.

mod crowd;
mod downloads;
mod eks;
mod faults;
mod fleet;
mod ignition;
mod kubelet;
mod places;
mod reports;
mod stand_in;
mod warm_pool;
mod user_data;
mod users;

use nodeboot_testkit::{Agent, Aws};

const BINARY: &str = env!("CARGO_BIN_EXE_nodeboot");

fn agent(aws: &Aws) -> Agent {
    Agent::new(BINARY, aws)
}
