//! status.json. Its keys are public: add to them, and never rename or remove one.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::config::spec::Metadata;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub version: u32,
    pub state: Outcome,
    pub instance_id: Option<String>,
    /// The Node's name, where there is a cluster.
    pub node: Option<String>,
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub image: Option<String>,
    pub agent_version: Option<String>,
    /// The run was into a folder, with `--root`.
    #[serde(default)]
    pub rehearsal: bool,
    /// `None` until the configuration is loaded, and where there is none.
    pub config_digest: Option<String>,
    /// `metadata.name`.
    pub config_name: Option<String>,
    /// `metadata.revision`, or else the start of `config_digest`.
    pub config_revision: Option<String>,
    /// All else is about the boot, whatever becomes of a later change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_apply: Option<LastApply>,
    /// The kernel's ID for the boot that this is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot_id: Option<String>,
    /// RFC 3339.
    #[serde(default)]
    pub started_at: String,
    #[serde(default)]
    pub duration_ms: u64,
    /// What came before the agent, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub launch: Vec<Stretch>,
    pub steps: Vec<StepStatus>,
    /// Only in the reports of a boot that has not ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub under_way: Option<UnderWay>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What is wrong with the node, without having failed its boot. An `apply` that succeeds brings it up to date.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub degraded: Vec<Degraded>,
    /// What part of the user data is another program's work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Failure>,
    /// Those of `doctor`'s checks that failed, right after the boot had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnosis: Vec<Finding>,
    /// The agent has ended for a hook's reboot, and goes on after it.
    #[serde(default, skip_serializing_if = "crate::config::spec::is_default")]
    pub rebooting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Pending,
    Running,
    Succeeded,
    Failed,
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Load,
    /// Only with `disks`.
    Disks,
    Fetch,
    Write,
    Pre,
    /// Only in a warm pool.
    Pool,
    Cluster,
    /// Only with `images`.
    Images,
    Kubelet,
    Post,
    /// Only with `hooks.check`.
    Check,
    Report,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepStatus {
    pub name: Step,
    pub state: Outcome,
    /// Since the agent started.
    #[serde(default)]
    pub start_ms: u64,
    pub duration_ms: u64,
    /// The part of the duration spent waiting for systemd or cloud-init, outside the cluster and kubelet steps.
    #[serde(default, skip_serializing_if = "crate::config::spec::is_default")]
    pub waited_ms: u64,
    /// What it did, or why it was skipped.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<HookStatus>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HookStatus {
    pub name: String,
    pub state: Outcome,
    pub start_ms: u64,
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub step: Step,
    pub message: String,
    /// 2 if the configuration is wrong, and otherwise 1.
    #[serde(default)]
    pub exit_status: u8,
    /// nodeboot.service goes on trying.
    #[serde(default, skip_serializing_if = "crate::config::spec::is_default")]
    pub retrying: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Degraded {
    /// Of a unit, a file or a setting.
    pub name: String,
    /// For a unit, with its last lines.
    pub reason: String,
}

impl Degraded {
    pub fn new(name: impl ToString, reason: impl ToString) -> Self {
        Self { name: name.to_string(), reason: reason.to_string() }
    }
}

/// A part of the time between the launch and the agent's start.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stretch {
    /// `ec2`, `kernel`, `systemd` or `loader`.
    pub name: String,
    pub duration_ms: u64,
}

/// Where a boot stands.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct UnderWay {
    pub step: Step,
    pub hook: Option<String>,
    /// Why the last attempt failed.
    pub error: Option<String>,
    /// RFC 3339. A node that is alive has stored another report by then.
    pub deadline: String,
}

/// What one of `doctor`'s checks has found.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Finding {
    pub name: String,
    pub state: Grade,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Passed,
    Failed,
    Skipped,
}

/// How the last `apply` or `rollback` went.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LastApply {
    pub state: Outcome,
    /// The one that it was about. `None` until its documents are loaded.
    pub revision: Option<String>,
    pub error: Option<String>,
    /// RFC 3339.
    pub finished_at: Option<String>,
}

impl LastApply {
    pub fn running() -> Self {
        Self { state: Outcome::Running, revision: None, error: None, finished_at: None }
    }

    pub fn ended(revision: Option<String>, error: Option<String>) -> Self {
        let state = if error.is_some() { Outcome::Failed } else { Outcome::Succeeded };
        let finished_at = Some(humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
        Self { state, revision, error, finished_at }
    }
}

impl Step {
    pub const ALL: [Self; 8] =
        [Self::Load, Self::Fetch, Self::Write, Self::Pre, Self::Cluster, Self::Kubelet, Self::Post, Self::Report];
}

impl StepStatus {
    pub fn pending(name: Step) -> Self {
        Self {
            name,
            state: Outcome::Pending,
            start_ms: 0,
            duration_ms: 0,
            waited_ms: 0,
            detail: String::new(),
            hooks: Vec::new(),
        }
    }
}

impl Status {
    pub const VERSION: u32 = 1;

    pub fn new(started_at: String, boot_id: Option<String>) -> Self {
        Self {
            version: Self::VERSION,
            state: Outcome::Running,
            instance_id: None,
            node: None,
            instance_type: None,
            zone: None,
            image: None,
            agent_version: Some(env!("CARGO_PKG_VERSION").into()),
            rehearsal: false,
            config_digest: None,
            config_name: None,
            config_revision: None,
            last_apply: None,
            boot_id,
            started_at,
            duration_ms: 0,
            steps: Step::ALL.map(StepStatus::pending).into(),
            launch: Vec::new(),
            under_way: None,
            diagnosis: Vec::new(),
            warnings: Vec::new(),
            degraded: Vec::new(),
            note: None,
            error: None,
            rebooting: false,
        }
    }

    /// Brings the times up to `now_ms` after the agent's start.
    pub fn advance_to(&mut self, now_ms: u64) {
        self.duration_ms = now_ms;
        for step in self.steps.iter_mut().filter(|step| step.state == Outcome::Running) {
            step.duration_ms = now_ms.saturating_sub(step.start_ms);
        }
    }

    pub fn name_configuration(&mut self, metadata: &Metadata) {
        self.config_name = metadata.name.get().map(ToString::to_string);
        self.config_revision = metadata.revision.get().map(ToString::to_string);
    }

    /// For an `apply` that has stopped without a verdict. Says whether there is one.
    pub fn break_off_apply(&mut self, message: &str) -> bool {
        let Some(last) = self.last_apply.as_mut().filter(|last| last.state == Outcome::Running) else { return false };
        last.state = Outcome::Failed;
        last.error =
            Some(format!("{message}; the next `nodeboot apply`, `nodeboot run` or reboot first takes it back"));
        true
    }

    /// For a run that has stopped without a verdict. A stop in a warm pool is no failure.
    pub fn break_off(&mut self, message: &str, last_error: Option<&str>) -> bool {
        let running = self.steps.iter().rposition(|step| step.state == Outcome::Running);
        let index = running.or_else(|| self.steps.iter().position(|step| step.state == Outcome::Pending));
        let current = index.and_then(|index| self.steps.get_mut(index));
        let is_at_work = self.state == Outcome::Running && !self.rebooting;
        let Some(step) = current else { return false };
        if !is_at_work || step.name == Step::Pool {
            return false;
        }
        step.state = Outcome::Failed;
        self.state = Outcome::Failed;
        let doing = if step.detail.is_empty() { String::new() } else { format!(" ({})", step.detail) };
        let cause = last_error.map(|error| format!(". The last error was: {error}")).unwrap_or_default();
        let message = format!("{message}{doing}; `nodeboot run` or a reboot takes it up again{cause}");
        self.error.get_or_insert(Failure { step: step.name, message, exit_status: 1, retrying: false });
        true
    }

    /// How it went. The first line stands on its own.
    pub fn verdict(&self) -> String {
        let took = duration(self.duration_ms);
        match (&self.error, self.state) {
            (Some(Failure { step, message, .. }), _) => format!("failed in the {step} step after {took}: {message}"),
            (None, Outcome::Succeeded) if self.config_digest.is_none() => {
                format!("succeeded: {}", self.note.as_deref().unwrap_or("there was nothing to do"))
            }
            (None, Outcome::Succeeded) => {
                let names = Vec::from_iter(self.degraded.iter().map(|degraded| degraded.name.as_str())).join(", ");
                let degraded = if names.is_empty() { String::new() } else { format!(", but is degraded by {names}") };
                let note = self.note.as_ref().map(|note| format!("; {note}")).unwrap_or_default();
                format!("succeeded in {took}{degraded}{note}")
            }
            (None, state) => state.to_string(),
        }
    }
}

pub fn duration(ms: u64) -> String {
    match ms {
        0..1000 => format!("{ms} ms"),
        _ => format!("{}.{} s", ms / 1000, ms % 1000 / 100),
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

pub fn milliseconds(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}

impl fmt::Display for Grade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
