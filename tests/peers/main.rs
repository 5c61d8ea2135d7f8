//! Tests against real peers, which tests/run installs. One module a subject.

mod channel;
mod cloud_init;
mod crowd;
mod daemons;
mod disks;
mod durability;
mod eks;
mod ignition;
mod install;
mod loader;
mod moto;
mod schema;
mod services;
mod sops;
mod systemctl;
mod terraform;
mod tls;

use nodeboot_testkit::dice;

const BINARY: &str = env!("CARGO_BIN_EXE_nodeboot");
