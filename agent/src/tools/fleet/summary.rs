//! Many boots → counts, causes and times.

use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexMap;
use serde::Serialize;

use super::boot::{Boot, Since};

/// Time in a warm pool is not time spent booting.
const WARM_POOL: &str = "pool";

/// In each list of groups, the commonest comes first.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fleet {
    pub nodes: usize,
    pub succeeded: usize,
    pub failed: usize,
    /// Those that wait in a warm pool, and those that are `unfinished`.
    pub running: usize,
    pub failures: Vec<FailureGroup>,
    /// By what is wrong with them. Such a node has come up.
    pub degraded: Vec<Group>,
    /// By their causes. Such a node is still what it was, and counts as its boot does.
    pub failed_applies: Vec<Group>,
    /// The oldest first.
    pub unfinished: Vec<Unfinished>,
    pub warnings: Vec<Group>,
    pub configurations: Vec<Group>,
    pub agent_versions: Vec<Group>,
    /// Of the boots that succeeded.
    pub steps: Vec<Times>,
    pub total: Option<Times>,
    /// Left out: runs with `--root`.
    pub rehearsals: usize,
    /// Left out: boots from before `--since`.
    pub earlier: usize,
    /// The keys of objects that are not status documents.
    pub ignored: Vec<String>,
}

#[derive(Serialize)]
pub struct FailureGroup {
    pub step: String,
    pub cause: String,
    pub instances: Vec<String>,
    /// The rest of the message, which is a hook's or kubelet's last lines: one example for each way that they end.
    pub outputs: Vec<Group>,
}

#[derive(Serialize)]
pub struct Group {
    pub text: String,
    pub instances: Vec<String>,
    /// How many of them failed.
    pub failed: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unfinished {
    pub instance: String,
    pub started_at: Option<String>,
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

/// A boot, and its instance's ID or else its object's key.
type Node = (String, Boot);

impl Fleet {
    /// Each object's key, and its boot if it is a status document.
    pub fn of(objects: impl Iterator<Item = (String, Option<Boot>)>, since: Option<Since>) -> Self {
        let (mut fleet, mut nodes) = (Self::default(), Vec::<Node>::new());
        for (key, boot) in objects {
            match boot {
                None => fleet.ignored.push(key),
                Some(boot) if boot.rehearsal => fleet.rehearsals += 1,
                Some(boot) if since.is_some_and(|since| !boot.began_since(since)) => fleet.earlier += 1,
                Some(boot) => nodes.push((boot.instance_id.clone().filter(|id| !id.is_empty()).unwrap_or(key), boot)),
            }
        }
        let that = |state: &'static str| nodes.iter().filter(move |(_, boot)| boot.state == state);
        let by = |text: fn(&Boot) -> &Option<String>| {
            groups(nodes.iter().map(|node| (text(&node.1).clone().unwrap_or_else(|| "unknown".into()), node)))
        };
        let warnings = nodes.iter().flat_map(|node| {
            let texts: indexmap::IndexSet<_> = node.1.warnings.iter().map(|text| node.1.common_part(text)).collect();
            texts.into_iter().map(move |text| (text, node))
        });
        let (succeeded, failed) = (that("succeeded").count(), that("failed").count());
        let (steps, total) = times(that("succeeded").map(|(_, boot)| boot));
        Self {
            nodes: nodes.len(),
            succeeded,
            failed,
            running: nodes.len() - succeeded - failed,
            failures: causes(that("failed")),
            degraded: groups(
                nodes.iter().flat_map(|node| node.1.degraded.iter().map(move |own| (own.name.clone(), node))),
            ),
            failed_applies: groups(nodes.iter().filter_map(|node| Some((failed_apply(&node.1)?, node)))),
            unfinished: unfinished(&nodes),
            warnings: groups(warnings),
            configurations: by(|boot| &boot.config_digest),
            agent_versions: by(|boot| &boot.agent_version),
            steps,
            total,
            ..fleet
        }
    }
}

/// The commonest first.
fn gather<K: Hash + Eq, T>(items: impl Iterator<Item = (K, T)>) -> impl Iterator<Item = (K, Vec<T>)> {
    let mut all = IndexMap::<K, Vec<T>>::new();
    items.for_each(|(key, item)| all.entry(key).or_default().push(item));
    all.sort_by_key(|_, items| Reverse(items.len()));
    all.into_iter()
}

fn groups<'a>(nodes: impl Iterator<Item = (String, &'a Node)>) -> Vec<Group> {
    gather(nodes).map(|(text, nodes)| Group::of(text, &nodes)).collect()
}

impl Group {
    fn of(text: String, nodes: &[&Node]) -> Self {
        let failed = nodes.iter().filter(|(_, boot)| boot.state == "failed").count();
        Self { text, instances: nodes.iter().map(|(instance, _)| instance.clone()).collect(), failed }
    }
}

fn causes<'a>(failed: impl Iterator<Item = &'a Node>) -> Vec<FailureGroup> {
    /// The step, the message's first line, and its others.
    fn parts((_, boot): &Node) -> (&str, &str, &str) {
        let (step, message) = boot.error.as_ref().map_or(("", ""), |error| (&error.step, &error.message));
        let (first, rest) = message.split_once('\n').unwrap_or((message, ""));
        (step, first, rest.trim_end())
    }
    let cause = |((step, cause), nodes): ((&str, String), Vec<&Node>)| {
        // Times, process IDs and ports differ where the cause does not.
        let ending = |node: &Node| {
            Some(node.1.common_part(parts(node).2.lines().last()?).replace(|c: char| c.is_ascii_digit(), ""))
        };
        let endings = gather(nodes.iter().filter_map(|node| Some((ending(node)?, *node))));
        let outputs = endings.filter_map(|(_, nodes)| Some(Group::of(parts(nodes.first()?).2.into(), &nodes)));
        let instances = nodes.iter().map(|(instance, _)| instance.clone()).collect();
        FailureGroup { step: step.into(), cause, instances, outputs: outputs.collect() }
    };
    gather(failed.map(|node| ((parts(node).0, node.1.common_part(parts(node).1)), node))).map(cause).collect()
}

fn failed_apply(boot: &Boot) -> Option<String> {
    let apply = boot.last_apply.as_ref().filter(|apply| apply.state == "failed")?;
    Some(boot.common_part(apply.error.as_deref().and_then(|error| error.lines().next()).unwrap_or_default()))
}

fn unfinished(nodes: &[Node]) -> Vec<Unfinished> {
    let is_warm = |boot: &Boot| boot.steps.iter().any(|step| step.name == WARM_POOL && step.state == "running");
    let open = nodes.iter().filter(|(_, boot)| !matches!(&*boot.state, "succeeded" | "failed") && !is_warm(boot));
    let named =
        |(instance, boot): &Node| Unfinished { instance: instance.clone(), started_at: boot.started_at.clone() };
    let mut all = Vec::from_iter(open.map(named));
    all.sort_by(|a, b| a.started_at.cmp(&b.started_at));
    all
}

/// Of each step, and of whole boots.
fn times<'a>(boots: impl Iterator<Item = &'a Boot>) -> (Vec<Times>, Option<Times>) {
    let (mut steps, mut totals) = (IndexMap::<&str, Vec<u64>>::new(), Vec::new());
    for boot in boots {
        let mut total = 0_u64;
        for step in boot.steps.iter().filter(|step| step.state == "succeeded" && step.name != WARM_POOL) {
            total = total.saturating_add(step.duration_ms.unwrap_or_default());
            steps.entry(&step.name).or_default().extend(step.duration_ms);
        }
        totals.push(total);
    }
    (steps.into_iter().filter_map(|(name, times)| Times::of(name, times)).collect(), Times::of("total", totals))
}

impl Times {
    fn of(name: &str, mut times: Vec<u64>) -> Option<Self> {
        times.sort_unstable();
        let rank = |percent: usize| times.get((times.len() * percent).div_ceil(100).checked_sub(1)?).copied();
        Some(Self {
            name: name.into(),
            nodes: times.len(),
            median_ms: rank(50)?,
            p90_ms: rank(90)?,
            max_ms: rank(100)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_taken_by_nearest_rank() {
        let times = Times::of("", (1..=20).rev().collect()).unwrap();
        assert_eq!((times.median_ms, times.p90_ms, times.max_ms), (10, 18, 20));
        assert!(Times::of("", Vec::new()).is_none());
    }
}
