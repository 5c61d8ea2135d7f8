//! Keeps real AWS clients and peers away from the network.

use std::process::Command;
use std::time::Duration;

use crate::{Outcome, Running};

const INSIDE: &str = "NODEBOOT_TEST_ISOLATED";

/// Runs the calling test again in a network namespace that has only loopback, and `body` there.
/// It must be the whole of the test function, and be given a closure.
pub fn isolated<F: FnOnce()>(body: F) {
    if is_isolated() {
        let mut loopback = Command::new("ip");
        loopback.args(["link", "set", "lo", "up"]);
        Outcome::of(loopback).succeeds();
        return body();
    }
    // The closure's type is named CRATE::MODULE::TEST::{{closure}}.
    let name = std::any::type_name::<F>().trim_end_matches("::{{closure}}");
    let (_, test) = name.split_once("::").expect("a closure in a test");
    let mut again = Command::new("unshare");
    if !is_root() {
        again.arg("--map-root-user");
    }
    again
        .arg("--net")
        .arg(std::env::current_exe().expect("the test binary"))
        .args(["--exact", test, "--nocapture", "--include-ignored"])
        .env(INSIDE, "1");
    let outcome = Running::start(again, b"", Duration::from_secs(900)).wait();
    print!("{}", outcome.succeeds().prints(" 1 passed").stdout);
}

pub(crate) fn is_isolated() -> bool {
    std::env::var_os(INSIDE).is_some()
}

fn is_root() -> bool {
    use std::os::unix::fs::MetadataExt;
    std::fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}
