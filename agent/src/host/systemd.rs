//! The running systemd, through `systemctl`.

use std::collections::HashMap;
use std::process::Command;

use sd_notify::NotifyState;

use super::process;
use crate::base::error::{Error, Result};
use crate::base::quote::Quote;
use crate::config::spec::Timeout;

/// For calls that wait for no unit.
pub(super) const QUICK_TIMEOUT: Timeout = Timeout::minutes(2);
const PROPERTIES: &str = "Id,LoadState,ActiveState,SubState,Result,UnitFileState,Job,NRestarts,NeedDaemonReload,\
                          ConditionResult,ConditionTimestampMonotonic,ExecMainStatus,InactiveExitTimestampMonotonic,\
                          Type,After,Requires,Wants,BindsTo,RequiredBy,BoundBy,ConsistsOf";

/// What systemd says of one unit.
#[derive(Default)]
pub struct UnitState(pub HashMap<String, String>);

impl UnitState {
    pub fn get(&self, property: &str) -> &str {
        self.0.get(property).map_or("", String::as_str)
    }

    pub fn exists(&self) -> bool {
        self.get("LoadState") != "not-found"
    }

    pub fn is_loaded(&self) -> bool {
        self.get("LoadState") == "loaded"
    }

    pub fn needs_reload(&self) -> bool {
        self.get("NeedDaemonReload") == "yes"
    }

    pub fn has_failed(&self) -> bool {
        self.get("ActiveState") == "failed"
    }

    /// It has died, and systemd is about to start it again.
    pub fn is_restarting(&self) -> bool {
        self.get("SubState").starts_with("auto-restart")
    }

    pub fn restarts(&self) -> u32 {
        self.get("NRestarts").parse().unwrap_or(0)
    }

    pub fn is_enabled(&self) -> bool {
        self.get("UnitFileState").starts_with("enabled")
    }

    /// Differs from one start of the unit to the next.
    pub fn start_mark(&self) -> &str {
        self.get("InactiveExitTimestampMonotonic")
    }

    pub fn is_active(&self) -> bool {
        self.get("ActiveState") == "active"
    }

    pub fn is_running(&self) -> bool {
        self.is_active() || self.is_pending() || self.get("ActiveState") == "reloading"
    }

    pub fn is_stopping(&self) -> bool {
        self.get("ActiveState") == "deactivating"
    }

    /// It has died, whether or not systemd is about to start it again.
    pub fn is_dead(&self) -> bool {
        self.has_failed() || self.is_restarting()
    }

    /// It is starting, or is queued to.
    pub fn is_pending(&self) -> bool {
        self.get("ActiveState") == "activating" || !matches!(self.get("Job"), "" | "0")
    }

    /// Something tried to start it, and a condition said no.
    pub fn was_held_back(&self) -> bool {
        self.get("ConditionResult") == "no" && !matches!(self.get("ConditionTimestampMonotonic"), "" | "0")
    }

    pub fn lists(&self, properties: &[&str], unit: &str) -> bool {
        properties.iter().any(|property| self.get(property).split(' ').any(|listed| listed == unit))
    }
}

/// What the steps ask of systemd. Behind this, they can be tested without it.
pub trait Systemd: Sync {
    /// In the order of `units`. A pattern stands for each loaded unit that it matches.
    fn show(&self, units: &[&str]) -> Result<Vec<UnitState>>;

    /// Runs `systemctl`, with a verb and its options as `words`.
    fn command(&self, words: &[&str], units: &[&str], timeout: Timeout) -> Result<()>;

    /// A unit's last lines in this boot's journal, or why they cannot be had.
    fn last_lines(&self, unit: &str, count: usize) -> String;

    fn show_one(&self, unit: &str) -> Result<UnitState> {
        Ok(self.show(&[unit])?.pop().unwrap_or_default())
    }

    fn reload(&self) -> Result<()> {
        self.command(&["daemon-reload"], &[], QUICK_TIMEOUT)
    }

    /// Returns once the shutdown has begun.
    fn reboot(&self) -> Result<()> {
        self.command(&["start", "--no-block", "--job-mode=replace-irreversibly"], &["reboot.target"], QUICK_TIMEOUT)
    }

    /// Runs `start`, `restart` or `stop`, and waits for it.
    fn act(&self, verb: &str, unit: &str, timeout: Timeout) -> Result<()> {
        self.command(&[verb], &[unit], timeout)
    }

    /// As `act`, and leaves alone the units that require it.
    fn act_alone(&self, verb: &str, unit: &str, timeout: Timeout) -> Result<()> {
        self.command(&[verb, "--job-mode=ignore-dependencies"], &[unit], timeout)
    }

    /// Queues `start`, `restart` or `stop`.
    fn queue(&self, verb: &str, units: &[&str]) -> Result<()> {
        if units.is_empty() { Ok(()) } else { self.command(&[verb, "--no-block"], units, QUICK_TIMEOUT) }
    }

    /// Gives units that have failed a new chance. systemctl fails for one that is not loaded, and so has not failed.
    fn forget_failures(&self, units: &[&str]) {
        let _ = self.queue("reset-failed", units);
    }

    /// `what` went wrong, with what the unit last said.
    fn with_log(&self, what: &str, unit: &str) -> Error {
        /// A Go program that crashes may print the stack of each of its goroutines.
        const SEARCHED_LINES: usize = 10_000;
        let log = self.last_lines(unit, SEARCHED_LINES);
        let lines = Vec::from_iter(log.lines());
        // A crash before the last one may have had another cause.
        let mut deaths =
            lines.iter().enumerate().filter(|(_, line)| line.to_lowercase().contains("main process exited"));
        let earlier = deaths.nth_back(1).map_or(0, |(index, _)| index + 1);
        let mut quote = Quote::default();
        for line in lines.iter().skip(earlier) {
            // Given a flag that it does not know, kubelet may bury that under its whole usage text.
            if !line.trim().is_empty() && !line.trim_start().starts_with("--") {
                quote.push(line);
            }
        }
        Error::failed(format!("{}. The last lines of `journalctl -u {unit}`:{quote}", what.trim_end_matches('.')))
    }
}

/// The systemd of the running machine.
pub struct Systemctl;

impl Systemd for Systemctl {
    fn show(&self, units: &[&str]) -> Result<Vec<UnitState>> {
        if units.is_empty() {
            return Ok(Vec::new());
        }
        let printed = systemctl(&["show", "--all", "--property", PROPERTIES], units, QUICK_TIMEOUT)?;
        let pairs = |block: &str| {
            block.lines().filter_map(|line| line.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect()
        };
        Ok(printed.split("\n\n").map(|block| UnitState(pairs(block))).collect())
    }

    fn command(&self, words: &[&str], units: &[&str], timeout: Timeout) -> Result<()> {
        systemctl(words, units, timeout).map(drop)
    }

    fn last_lines(&self, unit: &str, count: usize) -> String {
        let journalctl = |arguments: &[&str]| {
            let mut command = Command::new("journalctl");
            command.args(arguments);
            process::output(command, &[], Timeout(std::time::Duration::from_secs(15)))
        };
        // Without this the lines that say why a unit has just died may not be there yet.
        let _ = journalctl(&["--sync"]);
        let unit = format!("--unit={unit}");
        let lines = format!("--lines={count}");
        journalctl(&["--boot", "--quiet", "--no-pager", "--output=cat", &unit, &lines])
            .unwrap_or_else(|error| error.to_string())
    }
}

pub(super) fn systemctl(arguments: &[&str], units: &[&str], timeout: Timeout) -> Result<String> {
    let mut command = Command::new("systemctl");
    command.args(arguments).arg("--").args(units);
    process::output(command, &[], timeout)
}

/// Lets what is ordered after the agent's unit begin.
pub fn notify_ready() {
    notify(NotifyState::Ready);
}

/// The line that `systemctl status` shows.
pub fn notify_status(text: &str) {
    notify(NotifyState::Status(text.lines().next().unwrap_or_default()));
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("cannot notify systemd: {error}");
    }
}
