//! Many boots → counts, causes and times.

use std::cmp::Reverse;
use std::net::IpAddr;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// As much of a status document as is needed, from any version of the agent.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Boot {
    state: String,
    instance_id: Option<String>,
    steps: Vec<Step>,
    error: Option<Failure>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    name: String,
    state: String,
    duration_ms: Option<u64>,
}

#[derive(Deserialize)]
struct Failure {
    step: String,
    message: String,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    pub nodes: usize,
    pub succeeded: usize,
    pub failed: usize,
    /// Those that wait in a warm pool.
    pub running: usize,
    /// The commonest first.
    pub failures: Vec<Cause>,
    /// Of the boots that succeeded.
    pub steps: Vec<Times>,
    pub total: Option<Times>,
    /// The keys of objects that are not status documents.
    pub ignored: Vec<String>,
}

#[derive(Serialize)]
pub struct Cause {
    pub step: String,
    pub cause: String,
    pub instances: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Times {
    pub name: String,
    pub nodes: usize,
    pub median_ms: u64,
    pub p90_ms: u64,
    pub max_ms: u64,
}

impl Fleet {
    /// Each object's key, and its boot if it is a status document.
    pub fn of(objects: impl Iterator<Item = (String, Option<Boot>)>) -> Self {
        let mut fleet = Self::default();
        let mut causes: IndexMap<(String, String), Vec<String>> = IndexMap::new();
        let (mut steps, mut totals) = (IndexMap::<String, Vec<u64>>::new(), Vec::new());
        for (key, boot) in objects {
            let Some(boot) = boot else {
                fleet.ignored.push(key);
                continue;
            };
            fleet.nodes += 1;
            match boot.state.as_str() {
                "succeeded" => {
                    fleet.succeeded += 1;
                    let mut total = 0_u64;
                    for step in
                        boot.steps.into_iter().filter(|step| step.state == "succeeded" && step.name != WARM_POOL)
                    {
                        total = total.saturating_add(step.duration_ms.unwrap_or_default());
                        steps.entry(step.name).or_default().extend(step.duration_ms);
                    }
                    totals.push(total);
                }
                "failed" => {
                    fleet.failed += 1;
                    let instance = boot.instance_id.filter(|id| !id.is_empty()).unwrap_or(key);
                    let cause = boot.error.map(|error| (error.step, common_part(&error.message, &instance)));
                    causes.entry(cause.unwrap_or_default()).or_default().push(instance);
                }
                _ => fleet.running += 1,
            }
        }
        fleet.failures =
            causes.into_iter().map(|((step, cause), instances)| Cause { step, cause, instances }).collect();
        fleet.failures.sort_by_key(|cause| Reverse(cause.instances.len()));
        fleet.steps = steps.into_iter().filter_map(|(name, times)| Times::of(name, times)).collect();
        fleet.total = Times::of("total".into(), totals);
        fleet
    }
}

/// Time in a warm pool is not time spent booting.
const WARM_POOL: &str = "pool";

impl Times {
    fn of(name: String, mut times: Vec<u64>) -> Option<Self> {
        times.sort_unstable();
        let rank = |percent: usize| times.get((times.len() * percent).div_ceil(100).checked_sub(1)?).copied();
        Some(Self { name, nodes: times.len(), median_ms: rank(50)?, p90_ms: rank(90)?, max_ms: rank(100)? })
    }
}

/// The first line, without what differs from one node to the next.
fn common_part(message: &str, instance: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    let line = line.split(" (gave up at attempt").next().unwrap_or_default().replace(instance, "INSTANCE");
    let general = |word: &str| {
        let name = word.trim_matches(|c: char| !c.is_alphanumeric());
        let is_host = ["ip-", "i-"].iter().any(|start| name.starts_with(start)) && name.contains(char::is_numeric);
        if is_host || name.parse::<IpAddr>().is_ok() { word.replace(name, "HOST") } else { word.into() }
    };
    line.split(' ').map(general).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_lose_what_is_particular_to_a_node() {
        let message = "role/i-1 on `ip-10-0-0-5.ec2.internal` (10.0.0.5): 503 (gave up at attempt 9, after 3.0s)\nlog";
        assert_eq!(common_part(message, "i-1"), "role/INSTANCE on `HOST` (HOST): 503");
    }

    #[test]
    fn times_are_taken_by_nearest_rank() {
        let times = Times::of(String::new(), (1..=20).rev().collect()).unwrap();
        assert_eq!((times.median_ms, times.p90_ms, times.max_ms), (10, 18, 20));
        assert!(Times::of(String::new(), Vec::new()).is_none());
    }
}
