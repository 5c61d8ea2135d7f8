//! The log that the `s3` reporter stores beside the report of a failure.

use std::io::Write;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::Redactor;
use super::journal::{self, Tail};
use super::listeners::Mask;
use crate::config::spec::{Located, Reporter, Timeout};
use crate::host::{Root, process};

/// Each has a part of its own, so that one which prints a lot does not crowd out the others. With the agent's, they
/// come to less than 1 MiB.
const JOURNALS: [(&str, &[&str]); 3] = [
    ("kubelet", &["kubelet.service"]),
    ("containerd", &["containerd.service"]),
    ("cloud-init and the loader", &["cloud-*.service", "nodeboot-loader.service"]),
];
const LINES: &str = "--lines=3000";
const READ_TIMEOUT: Timeout = Timeout(Duration::from_secs(2));
const WITHHELD: &str = "withheld: a secret has been moved or removed, and so cannot be masked\n";

pub fn is_wanted(reporters: &[Located<Reporter>]) -> bool {
    reporters.iter().any(|reporter| reporter.stores_logs())
}

/// As gzip. In a folder it has only the agent's part, since the journal is not that node's.
pub fn collect(root: &Root, mask: &Mask) -> Option<Vec<u8>> {
    let mut agent_log = Tail::default();
    let mut masker = mask.redactor.stream();
    for (time, line) in journal::agent_lines() {
        agent_log.push(time, masker.clean(&line, false));
    }
    let mut text = format!("== nodeboot and its hooks\n{agent_log}");
    if root.is_live() {
        for (title, units) in JOURNALS {
            let lines = if mask.is_complete { read_journal(units, &mask.redactor) } else { WITHHELD.into() };
            text += &format!("\n== {title}\n{lines}");
        }
    }
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(text.as_bytes()).and_then(|()| gzip.finish()).ok()
}

/// As JSON, so that a secret of several lines is masked before any time stands between them.
fn read_journal(units: &[&str], redactor: &Redactor) -> String {
    let mut journalctl = Command::new("journalctl");
    journalctl.args(["--boot", "--quiet", "--no-pager", "--all", "--output=json", LINES]);
    journalctl.args(units.iter().map(|unit| format!("--unit={unit}")));
    let mut tail = Tail::default();
    let mut masker = redactor.stream();
    let mut entry = String::new();
    let ended = process::stream_pieces(journalctl, &[], READ_TIMEOUT, &mut |piece, goes_on| {
        entry += piece;
        if !goes_on && let Ok(fields) = serde_json::from_str::<Value>(&std::mem::take(&mut entry)) {
            let micros = fields.get("__REALTIME_TIMESTAMP").and_then(Value::as_str).and_then(|text| text.parse().ok());
            let time = UNIX_EPOCH + Duration::from_micros(micros.unwrap_or_default());
            message_of(&fields).lines().for_each(|line| tail.push(time, masker.clean(line, false)));
        }
    });
    match ended {
        Ok(exit) if exit.is_success() => tail.to_string(),
        Ok(exit) => format!("{tail}journalctl {exit}\n"),
        Err(error) => format!("cannot run journalctl: {error}\n"),
    }
}

/// A message that is not plain text comes as a list of bytes.
fn message_of(fields: &Value) -> String {
    match fields.get("MESSAGE") {
        Some(Value::String(text)) => text.clone(),
        Some(other) => {
            String::from_utf8_lossy(&serde_json::from_value::<Vec<u8>>(other.clone()).unwrap_or_default()).into()
        }
        None => String::new(),
    }
}
