//! As much of a status document as a summary needs, from any version of the agent.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use serde::Deserialize;

use crate::boot::report::Stretch;

/// Time in a warm pool is not time spent booting.
pub const WARM_POOL: &str = "pool";
/// How long a boot may take whose report names no deadline.
const WITHOUT_DEADLINE: Duration = Duration::from_secs(3600);
const DIGEST_DIGITS: usize = 12;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReportedBoot {
    pub state: String,
    pub instance_id: Option<String>,
    pub node: Option<String>,
    pub config_digest: Option<String>,
    pub config_name: Option<String>,
    pub config_revision: Option<String>,
    pub agent_version: Option<String>,
    pub started_at: Option<String>,
    #[serde(default)]
    pub rehearsal: bool,
    #[serde(default)]
    pub launch: Vec<Stretch>,
    pub steps: Vec<ReportedStep>,
    pub under_way: Option<ReportedUnderWay>,
    #[serde(default)]
    pub diagnosis: Vec<ReportedFinding>,
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(default)]
    pub degraded: Vec<ReportedDegradation>,
    pub error: Option<ReportedFailure>,
    pub last_apply: Option<ReportedApply>,
}

#[derive(Deserialize)]
pub struct ReportedUnderWay {
    pub step: String,
    pub hook: Option<String>,
    pub error: Option<String>,
    pub deadline: Option<String>,
}

#[derive(Deserialize)]
pub struct ReportedFinding {
    pub name: String,
    pub detail: String,
}

#[derive(Deserialize)]
pub struct ReportedDegradation {
    pub name: String,
}

#[derive(Deserialize)]
pub struct ReportedApply {
    pub state: String,
    pub error: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReportedStep {
    pub name: String,
    pub state: String,
    pub duration_ms: Option<u64>,
    #[serde(default)]
    pub detail: String,
}

#[derive(Default, Deserialize)]
pub struct ReportedFailure {
    pub step: String,
    pub message: String,
}

/// A moment, written as an age or in RFC 3339.
#[derive(Clone, Copy)]
pub struct Since(SystemTime);

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The library takes `M` for a month, where a user most likely means minutes.
        let age = if text.contains('M') { None } else { humantime::parse_duration(text).ok() };
        let time = age.and_then(|age| SystemTime::now().checked_sub(age)).or_else(|| parse_time(text));
        time.map(Self).ok_or("write an age, such as 1h, or a time, such as 2026-01-31T09:00:00Z")
    }
}

fn parse_time(text: &str) -> Option<SystemTime> {
    DateTime::from_str(text, Format::DateTimeWithOffset).ok()?.try_into().ok()
}

impl ReportedBoot {
    pub fn began_since(&self, since: Since) -> bool {
        self.started_at.as_deref().and_then(parse_time).is_some_and(|began| began >= since.0)
    }

    pub fn is_unfinished(&self) -> bool {
        let is_warm = self.steps.iter().any(|step| step.name == WARM_POOL && step.state == "running");
        !matches!(&*self.state, "succeeded" | "failed") && !is_warm
    }

    /// The step that an unfinished boot was last known to be in, and what it was doing there.
    pub fn last_activity(&self) -> Option<(&str, String)> {
        let ReportedUnderWay { step, hook, error, .. } = self.under_way.as_ref()?;
        let detail = self.steps.iter().find(|listed| listed.name == *step).map(|listed| listed.detail.clone());
        let doing = hook.as_ref().map(|hook| format!("running the hook `{hook}`")).or(detail);
        let parts = [doing.as_deref(), error.as_deref()].into_iter().flatten().filter(|part| !part.is_empty());
        Some((step, Vec::from_iter(parts).join(": ")))
    }

    /// A node that is alive stores another report by its deadline. So one that has not is taken to have failed.
    pub fn fail_if_overdue(&mut self, now: SystemTime) {
        let promised = self.under_way.as_ref().and_then(|under_way| parse_time(under_way.deadline.as_deref()?));
        let deadline = promised.or_else(|| parse_time(self.started_at.as_deref()?)?.checked_add(WITHOUT_DEADLINE));
        if self.is_unfinished() && deadline.is_some_and(|deadline| deadline < now) {
            let (step, doing) = self.last_activity().unwrap_or(("an unknown step", String::new()));
            let last = if doing.is_empty() { doing } else { format!("; its last word was: {doing}") };
            self.error = Some(ReportedFailure { step: step.into(), message: format!("it is past its deadline{last}") });
            self.state = "failed".into();
        }
    }

    /// An agent that knew no revisions gave only the digest.
    pub fn revision(&self) -> Option<String> {
        self.config_revision.clone().or_else(|| Some(format!("{:.DIGEST_DIGITS$}", self.config_digest.as_ref()?)))
    }

    /// Whether the object's key names an instance, and not the one that the report is about.
    pub fn is_misplaced_at(&self, key: &str) -> bool {
        let words = Vec::from_iter(key.split(|c: char| !c.is_ascii_alphanumeric()));
        let is_number = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        let named = Vec::from_iter(words.windows(2).filter_map(|pair| match pair {
            ["i", number] if is_number(number) => Some(format!("i-{number}")),
            _ => None,
        }));
        !named.is_empty() && self.instance_id.as_ref().is_some_and(|id| !named.contains(id))
    }

    /// A line, without what differs from one node to the next.
    pub fn common_part(&self, line: &str) -> String {
        let line = line.split(" (gave up at attempt").next().unwrap_or_default();
        let general = |word: &str| {
            let word = match self.instance_id.as_deref().filter(|id| !id.is_empty()) {
                Some(id) => word.replace(id, "INSTANCE"),
                None => word.into(),
            };
            let name = word.trim_matches(|c: char| !c.is_alphanumeric());
            let is_host = ["ip-", "i-"].iter().any(|start| name.starts_with(start)) && name.contains(char::is_numeric);
            let is_node_name = !name.is_empty() && self.node.as_deref() == Some(name);
            if is_host || is_node_name || name.parse::<IpAddr>().is_ok() { word.replace(name, "HOST") } else { word }
        };
        line.split(' ').map(general).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_lose_what_is_particular_to_a_node() {
        let boot: ReportedBoot =
            serde_json::from_str(r#"{"state": "", "steps": [], "instanceId": "i-1", "node": "a"}"#).unwrap();
        let line = "role/i-1 on `ip-10-0-0-5.ec2.internal` (10.0.0.5), as `a`: 503 (gave up at attempt 9, after 3.0s)";
        assert_eq!(boot.common_part(line), "role/INSTANCE on `HOST` (HOST), as `HOST`: 503");
    }
}
