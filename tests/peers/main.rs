//! Tests against real peers, which tests/run installs. One module a subject.

mod eks;
mod moto;

const BINARY: &str = env!("CARGO_BIN_EXE_nodeboot");
