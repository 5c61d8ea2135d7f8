//! The running systemd, through `systemctl`.

use std::collections::HashMap;
use std::process::Command;

use sd_notify::NotifyState;

use super::process;
use crate::base::error::{Error, Result};
use crate::config::spec::Timeout;

/// For calls that wait for no unit.
const PROMPT: Timeout = Timeout::minutes(2);
const PROPERTIES: &str = "Id,LoadState,ActiveState,SubState,Result,UnitFileState,Job,NRestarts,NeedDaemonReload,\
                          ConditionResult,ConditionTimestampMonotonic,ExecMainStatus,After,Requires,Wants,BindsTo";

/// What systemd says of one unit.
#[derive(Default)]
pub struct UnitState(HashMap<String, String>);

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

    pub fn is_active(&self) -> bool {
        self.get("ActiveState") == "active"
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

/// In the order of `units`.
pub fn show(units: &[&str]) -> Result<Vec<UnitState>> {
    let printed = systemctl(&["show", "--all", "--property", PROPERTIES], units, PROMPT)?;
    let pairs = |block: &str| {
        block.lines().filter_map(|line| line.split_once('=')).map(|(k, v)| (k.into(), v.into())).collect()
    };
    Ok(printed.split("\n\n").map(|block| UnitState(pairs(block))).collect())
}

pub fn show_one(unit: &str) -> Result<UnitState> {
    Ok(show(&[unit])?.pop().unwrap_or_default())
}

pub fn reload() -> Result<()> {
    systemctl(&["daemon-reload"], &[], PROMPT).map(drop)
}

/// Returns once the shutdown has begun.
pub fn reboot() -> Result<()> {
    systemctl(&["start", "--no-block", "--job-mode=replace-irreversibly"], &["reboot.target"], PROMPT).map(drop)
}

/// Runs `start`, `restart` or `stop`, and waits for it.
pub fn act(verb: &str, unit: &str, timeout: Timeout) -> Result<()> {
    systemctl(&[verb], &[unit], timeout).map(drop)
}

/// As `act`, and leaves alone the units that require it.
pub fn act_alone(verb: &str, unit: &str, timeout: Timeout) -> Result<()> {
    systemctl(&[verb, "--job-mode=ignore-dependencies"], &[unit], timeout).map(drop)
}

/// Queues `start`, `restart` or `stop`.
pub fn queue(verb: &str, units: &[&str]) -> Result<()> {
    if units.is_empty() { Ok(()) } else { systemctl(&[verb, "--no-block"], units, PROMPT).map(drop) }
}

/// `what` went wrong, with what the unit last said.
pub fn with_log(what: &str, unit: &str) -> Error {
    const QUOTED_LINES: usize = 15;
    // Given a flag that it does not know, kubelet may bury that under its whole usage text.
    let log = last_lines(unit, 400);
    let lines: Vec<&str> =
        log.lines().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with("--")).collect();
    let last = lines.iter().skip(lines.len().saturating_sub(QUOTED_LINES));
    let quoted: String = last.map(|line| format!("\n  {}", line.chars().take(600).collect::<String>())).collect();
    Error::failed(format!("{}. The last lines of `journalctl -u {unit}`:{quoted}", what.trim_end_matches('.')))
}

/// A unit's last lines in this boot's journal, or why they cannot be had.
fn last_lines(unit: &str, count: usize) -> String {
    let journalctl = |arguments: &[&str]| {
        let mut command = Command::new("journalctl");
        command.args(arguments);
        process::output(command, &[], Timeout(std::time::Duration::from_secs(15)))
    };
    // Without this the lines that say why a unit has just died may not be there yet.
    let _ = journalctl(&["--sync"]);
    journalctl(&[
        "--boot",
        "--quiet",
        "--no-pager",
        "--output=cat",
        &format!("--unit={unit}"),
        &format!("--lines={count}"),
    ])
    .unwrap_or_else(|error| error.to_string())
}

fn systemctl(arguments: &[&str], units: &[&str], timeout: Timeout) -> Result<String> {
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
