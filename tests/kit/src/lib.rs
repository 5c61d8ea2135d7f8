//! What nodeboot's tests, demo and benchmark share: a stand-in for AWS on loopback,
//! the one way to run the agent, and helpers for real peers. Failures panic.

mod agent;
pub mod aws;
pub mod dice;
pub mod eks;
pub mod fleet;
pub mod http;
mod interruption;
mod isolated;
mod kill;
mod moto;
mod outcome;
mod production;
mod tofu;
mod tool;
mod tree;

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

pub use agent::Agent;
pub use aws::{Aws, INSTANCE_ID, Instance, KEY_ARN};
pub use http::{Exchange, Fault, Reply, Request};
pub use interruption::Interruption;
pub use isolated::isolated;
pub use kill::KillSwitch;
pub use moto::Moto;
pub use outcome::{Outcome, Running};
pub use tofu::Tofu;
pub use tool::{executable_for, repository, tool};
pub use tree::{Entry, Tree};

/// How long anything in a test may take. Generous, because test machines are busy.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// The SHA-256 of `bytes`, in hex.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes.as_ref()))
}

/// The SHA-512 of `bytes`, in hex.
pub fn sha512(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA512, bytes.as_ref()))
}

/// `bytes`, compressed.
pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).expect("room in memory");
    encoder.finish().expect("room in memory")
}

/// Standard, padded base64.
pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes)
}

/// Undoes [`base64`].
pub fn unbase64(text: &str) -> Vec<u8> {
    base64::Engine::decode(&base64::prelude::BASE64_STANDARD, text).expect("base64")
}

/// Polls `condition` until it holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < DEADLINE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A failed assertion in one connection's thread must not take the others down.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Multipart user data, from each part's type and body.
pub fn mime(parts: &[(&str, &str)]) -> String {
    mime_with("PART", "", parts)
}

/// `headers` are whole lines, which each part gets.
pub fn mime_with(boundary: &str, headers: &str, parts: &[(&str, &str)]) -> String {
    let part = |(kind, body): &(&str, &str)| format!("--{boundary}\n{headers}Content-Type: {kind}\n\n{body}\n");
    let parts: String = parts.iter().map(part).collect();
    format!("Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\n\n{parts}--{boundary}--\n")
}

/// Multipart user data whose parts cloud-init runs as scripts, in order.
pub fn scripts(parts: &[&str]) -> String {
    mime(&parts.iter().map(|part| ("text/x-shellscript", *part)).collect::<Vec<_>>())
}

/// The Markdown's code blocks in that language, in order.
pub fn code_blocks<'a>(markdown: &'a str, language: &str) -> Vec<&'a str> {
    let fence = format!("```{language}\n");
    markdown.split(&fence).skip(1).map(|rest| rest.split_once("```").expect("the block's end").0).collect()
}
