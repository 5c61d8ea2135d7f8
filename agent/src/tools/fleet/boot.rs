//! As much of a status document as a summary needs, from any version of the agent.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::SystemTime;

use aws_smithy_types::DateTime;
use aws_smithy_types::date_time::Format;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Boot {
    pub state: String,
    pub instance_id: Option<String>,
    pub node: Option<String>,
    pub config_digest: Option<String>,
    pub agent_version: Option<String>,
    pub started_at: Option<String>,
    #[serde(default)]
    pub rehearsal: bool,
    pub steps: Vec<Step>,
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(default)]
    pub degraded: Vec<Degraded>,
    pub error: Option<Failure>,
    pub last_apply: Option<Apply>,
}

#[derive(Deserialize)]
pub struct Degraded {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Apply {
    pub state: String,
    pub error: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub name: String,
    pub state: String,
    pub duration_ms: Option<u64>,
}

#[derive(Default, Deserialize)]
pub struct Failure {
    pub step: String,
    pub message: String,
}

/// A moment, written as an age or in RFC 3339.
#[derive(Clone, Copy)]
pub struct Since(SystemTime);

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // To the library `M` is a month.
        let age = humantime::parse_duration(text).ok().filter(|_| !text.contains('M'));
        let time = age.and_then(|age| SystemTime::now().checked_sub(age)).or_else(|| moment(text));
        time.map(Self).ok_or("write an age, such as 1h, or a time, such as 2026-01-31T09:00:00Z")
    }
}

fn moment(text: &str) -> Option<SystemTime> {
    DateTime::from_str(text, Format::DateTimeWithOffset).ok()?.try_into().ok()
}

impl Boot {
    pub fn began_since(&self, since: Since) -> bool {
        self.started_at.as_deref().and_then(moment).is_some_and(|began| began >= since.0)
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
            let is_own = !name.is_empty() && self.node.as_deref() == Some(name);
            if is_host || is_own || name.parse::<IpAddr>().is_ok() { word.replace(name, "HOST") } else { word }
        };
        line.split(' ').map(general).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_lose_what_is_particular_to_a_node() {
        let boot: Boot =
            serde_json::from_str(r#"{"state": "", "steps": [], "instanceId": "i-1", "node": "a"}"#).unwrap();
        let line = "role/i-1 on `ip-10-0-0-5.ec2.internal` (10.0.0.5), as `a`: 503 (gave up at attempt 9, after 3.0s)";
        assert_eq!(boot.common_part(line), "role/INSTANCE on `HOST` (HOST), as `HOST`: 503");
    }
}
