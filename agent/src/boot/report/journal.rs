//! Where log entries go: to the journal with their fields, and to standard error for a person.

use std::collections::VecDeque;
use std::fmt;
use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tracing::field::Field;
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::printable::printable;
use crate::base::parallel::lock;

/// `MESSAGE_ID`s, for `journalctl MESSAGE_ID=…`. They are public, and never change.
pub mod id {
    pub const STEP_STARTED: &str = "0b6f3c1e8a5d4e27b94c7d2f61a0e853";
    pub const STEP_ENDED: &str = "5d29a7c04be1486f9e3a18c6f7b2d04e";
    pub const HOOK_OUTPUT: &str = "c84e15b9d7a3420cb6f05e9a2d13c7f8";
    pub const HOOK_ENDED: &str = "7a1d90e6f3c24b58a2e7c4b08d596f31";
    pub const BOOT_SUCCEEDED: &str = "e3b75a2c19f04d86bc48a0d7f52e9163";
    pub const APPLY_SUCCEEDED: &str = "1c7e52a9d03b4f68b7a4e90c5d28f613";
    pub const APPLY_FAILED: &str = "a85d3b0f6e9247c1905fc2d7b14e6a38";
    pub const BOOT_WARM: &str = "4f8e2d61b0c9473aa5d71e36c8b90f24";
    pub const BOOT_FAILED: &str = "92c6f08d4a7e4b13855d3e1bc0a9f7d2";
}

/// The target of entries that the journal gets and a person at a terminal is spared.
pub const QUIET: &str = "nodeboot::quiet";

/// More than this many would bury the verdict in the status.
const WARNINGS_KEPT: usize = 50;

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());
/// This run's own entries, with its hooks' output. journald may drop some, and a run into a folder has no journal.
static AGENT_LOG: Mutex<Tail> = Mutex::new(Tail { lines: VecDeque::new(), bytes: 0 });

/// The end of a log.
#[derive(Default)]
pub struct Tail {
    lines: VecDeque<(SystemTime, String)>,
    /// As they are shown.
    bytes: usize,
}

impl Tail {
    const BYTES: usize = 250 << 10;
    /// For a line's time, a space and a line break.
    const EXTRA_BYTES: usize = 26;

    pub fn push(&mut self, time: SystemTime, line: String) {
        self.bytes += line.len() + Self::EXTRA_BYTES;
        self.lines.push_back((time, line));
        while self.bytes > Self::BYTES
            && let Some((_, oldest)) = self.lines.pop_front()
        {
            self.bytes -= oldest.len() + Self::EXTRA_BYTES;
        }
    }
}

impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (time, line) in &self.lines {
            // The library fails for a time that RFC 3339 cannot hold.
            let time = (*time).clamp(UNIX_EPOCH, UNIX_EPOCH + Duration::from_secs(1 << 37));
            writeln!(f, "{} {line}", humantime::format_rfc3339_millis(time))?;
        }
        Ok(())
    }
}

/// `to_journal` is for a run on the node itself, whoever started it.
pub fn start(to_journal: bool) {
    let (journal, stderr_is_journal) = journal(to_journal);
    let plain = TextLayer { prints: !(journal.is_some() && stderr_is_journal) };
    // It fails only if logging has been started already.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(plain).with(journal));
}

/// The distinct warnings logged so far.
pub fn warnings() -> Vec<String> {
    lock(&WARNINGS).clone()
}

#[cfg(target_os = "linux")]
pub fn agent_lines() -> impl Iterator<Item = (SystemTime, String)> {
    lock(&AGENT_LOG).lines.clone().into_iter()
}

/// The layer that writes to the journal, and whether standard error goes to the journal too.
#[cfg(target_os = "linux")]
fn journal(wanted: bool) -> (Option<tracing_journald::Layer>, bool) {
    use tracing_journald::{Priority, PriorityMappings};

    let priorities = PriorityMappings { info: Priority::Informational, ..PriorityMappings::new() };
    let layer = wanted.then(tracing_journald::layer).and_then(Result::ok).map(|layer| {
        layer.with_field_prefix(None).with_syslog_identifier("nodeboot".into()).with_priority_mappings(priorities)
    });
    let stderr = nix::sys::stat::fstat(std::io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    (layer, stderr.is_ok_and(|stderr| std::env::var("JOURNAL_STREAM") == Ok(stderr)))
}

#[cfg(not(target_os = "linux"))]
fn journal(_: bool) -> (Option<tracing_subscriber::layer::Identity>, bool) {
    (None, false)
}

/// Prints each entry to standard error, and keeps it for the stored log and for the status's warnings.
struct TextLayer {
    prints: bool,
}

impl<S: Subscriber> Layer<S> for TextLayer {
    /// For every layer: the libraries' own entries can hold requests, and the secrets in them.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with("nodeboot") && *metadata.level() <= Level::INFO
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "message" {
                message = printable(&format!("{value:?}"));
            }
        });
        let prefix = match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        };
        if self.prints && event.metadata().target() != QUIET {
            // A closed standard error must not end a boot.
            let _ = std::io::stderr().write_all(format!("{prefix}{message}\n").as_bytes());
        }
        let now = SystemTime::now();
        for line in format!("{prefix}{message}").lines() {
            lock(&AGENT_LOG).push(now, line.into());
        }
        let mut warnings = lock(&WARNINGS);
        // Retries would crowd out the rest, and one that fails in the end is told of anyway.
        if *event.metadata().level() == Level::WARN
            && !event.metadata().target().ends_with("::retry")
            && warnings.len() < WARNINGS_KEPT
            && !warnings.contains(&message)
        {
            warnings.push(message);
        }
    }
}
