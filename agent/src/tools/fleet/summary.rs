//! Many boots → counts, causes and times.

use std::cmp::Reverse;
use std::hash::Hash;
use std::time::SystemTime;

use indexmap::IndexMap;
use serde::Serialize;

use super::boot::{ReportedBoot, ReportedFinding, Since, WARM_POOL};
use crate::base::quote::is_fatal;

/// Which nodes to count, and what to expect of them.
pub struct Question {
    pub since: Option<Since>,
    pub name: Option<String>,
    pub expect: Option<String>,
}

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
    pub degraded: Vec<InstanceGroup>,
    /// By their causes. Such a node is still what it was, and counts as its boot does.
    pub failed_applies: Vec<InstanceGroup>,
    /// The oldest first.
    pub unfinished: Vec<Unfinished>,
    pub warnings: Vec<InstanceGroup>,
    /// By their configurations' names and revisions.
    pub revisions: Vec<InstanceGroup>,
    /// With `--expect`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected: Option<Expected>,
    /// By the digest of all documents, in which the nodes of one revision may differ.
    pub configurations: Vec<InstanceGroup>,
    pub agent_versions: Vec<InstanceGroup>,
    /// Of the boots that succeeded.
    pub launch: Vec<Times>,
    pub steps: Vec<Times>,
    pub total: Option<Times>,
    /// Left out: runs with `--root`.
    pub rehearsals: usize,
    /// Left out: boots from before `--since`.
    pub earlier: usize,
    /// Left out: nodes with another name than `--name`.
    pub others: usize,
    /// The keys of reports that are about another instance than they name.
    pub misplaced: Vec<String>,
    /// The keys of objects that are not status documents.
    pub ignored: Vec<String>,
}

#[derive(Serialize)]
pub struct FailureGroup {
    pub step: String,
    pub cause: String,
    pub instances: Vec<String>,
    /// The rest of the message, which is a hook's or kubelet's last lines: one example for each way that they end.
    pub outputs: Vec<InstanceGroup>,
    /// What `doctor` found on them.
    pub diagnoses: Vec<InstanceGroup>,
}

#[derive(Serialize)]
pub struct Expected {
    pub revision: String,
    /// The nodes that have another.
    pub lacking: Vec<String>,
}

#[derive(Serialize)]
pub struct InstanceGroup {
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
    pub step: Option<String>,
    /// Its hook or its wait, and the last error.
    pub doing: Option<String>,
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

struct ReportedNode {
    /// The instance's ID, or else the key of the report's object.
    instance: String,
    boot: ReportedBoot,
}

impl Fleet {
    /// Each object's key, and its boot if it is a status document.
    pub fn of(objects: impl Iterator<Item = (String, Option<ReportedBoot>)>, question: &Question) -> Self {
        let Question { since, name, expect } = question;
        let now = SystemTime::now();
        let mut fleet = Self::default();
        let mut nodes = Vec::<ReportedNode>::new();
        for (key, boot) in objects {
            match boot {
                None => fleet.ignored.push(key),
                Some(boot) if boot.rehearsal => fleet.rehearsals += 1,
                Some(boot) if boot.is_misplaced_at(&key) => fleet.misplaced.push(key),
                Some(boot) if name.is_some() && boot.config_name != *name => fleet.others += 1,
                Some(boot) if since.is_some_and(|since| !boot.began_since(since)) => fleet.earlier += 1,
                Some(boot) => {
                    let instance = boot.instance_id.clone().filter(|id| !id.is_empty()).unwrap_or(key);
                    nodes.push(ReportedNode { instance, boot });
                }
            }
        }
        for node in &mut nodes {
            node.boot.fail_if_overdue(now);
        }
        let in_state = |state: &'static str| nodes.iter().filter(move |node| node.boot.state == state);
        let grouped_by = |text: fn(&ReportedBoot) -> &Option<String>| {
            groups(nodes.iter().map(|node| (text(&node.boot).clone().unwrap_or_else(|| "unknown".into()), node)))
        };
        let warnings = nodes.iter().flat_map(|node| {
            let texts: indexmap::IndexSet<_> =
                node.boot.warnings.iter().map(|text| node.boot.common_part(text)).collect();
            texts.into_iter().map(move |text| (text, node))
        });
        let succeeded = in_state("succeeded").count();
        let failed = in_state("failed").count();
        let (launch, steps, total) = times(in_state("succeeded").map(|node| &node.boot));
        Self {
            nodes: nodes.len(),
            succeeded,
            failed,
            running: nodes.len() - succeeded - failed,
            failures: causes(in_state("failed")),
            degraded: groups(
                nodes
                    .iter()
                    .flat_map(|node| node.boot.degraded.iter().map(move |degraded| (degraded.name.clone(), node))),
            ),
            failed_applies: groups(nodes.iter().filter_map(|node| Some((failed_apply(&node.boot)?, node)))),
            unfinished: unfinished(&nodes),
            warnings: groups(warnings),
            revisions: groups(nodes.iter().map(|node| (name_and_revision(&node.boot), node))),
            expected: expect.clone().map(|revision| Expected::of(revision, &nodes)),
            configurations: grouped_by(|boot| &boot.config_digest),
            agent_versions: grouped_by(|boot| &boot.agent_version),
            launch,
            steps,
            total,
            ..fleet
        }
    }

    pub fn is_well(&self) -> bool {
        let is_as_expected =
            self.expected.as_ref().is_none_or(|expected| expected.lacking.is_empty() && self.nodes > 0);
        self.failed == 0 && self.degraded.is_empty() && is_as_expected
    }
}

impl Expected {
    /// A node that is still booting has the revision only once it is up.
    fn of(revision: String, nodes: &[ReportedNode]) -> Self {
        let lacks_it = |boot: &ReportedBoot| boot.is_unfinished() || boot.revision().as_ref() != Some(&revision);
        let lacking = nodes.iter().filter(|node| lacks_it(&node.boot)).map(|node| node.instance.clone()).collect();
        Self { revision, lacking }
    }
}

fn name_and_revision(boot: &ReportedBoot) -> String {
    let revision = boot.revision().unwrap_or_else(|| "unknown".into());
    boot.config_name.as_ref().map_or(revision.clone(), |name| format!("{name} {revision}"))
}

/// The commonest first.
fn group_by_key<K: Hash + Eq, T>(items: impl Iterator<Item = (K, T)>) -> impl Iterator<Item = (K, Vec<T>)> {
    let mut all = IndexMap::<K, Vec<T>>::new();
    for (key, item) in items {
        all.entry(key).or_default().push(item);
    }
    all.sort_by_key(|_, items| Reverse(items.len()));
    all.into_iter()
}

fn groups<'a>(nodes: impl Iterator<Item = (String, &'a ReportedNode)>) -> Vec<InstanceGroup> {
    group_by_key(nodes).map(|(text, nodes)| InstanceGroup::of(text, &nodes)).collect()
}

impl InstanceGroup {
    fn of(text: String, nodes: &[&ReportedNode]) -> Self {
        let failed = nodes.iter().filter(|node| node.boot.state == "failed").count();
        Self { text, instances: nodes.iter().map(|node| node.instance.clone()).collect(), failed }
    }
}

fn causes<'a>(failed: impl Iterator<Item = &'a ReportedNode>) -> Vec<FailureGroup> {
    /// The step, the message's first line, and its others.
    fn split_failure(ReportedNode { boot, .. }: &ReportedNode) -> (&str, &str, &str) {
        let (step, message) = boot.error.as_ref().map_or(("", ""), |error| (&error.step, &error.message));
        let (first, rest) = message.split_once('\n').unwrap_or((message, ""));
        (step, first, rest.trim_end())
    }
    let cause = |((step, cause), nodes): ((&str, String), Vec<&ReportedNode>)| {
        // Times, process IDs and ports differ where the cause does not.
        let ending = |node: &ReportedNode| {
            let (_, _, output) = split_failure(node);
            let mut lines = output.lines();
            let telling = lines.clone().find(|line| is_fatal(line)).or_else(|| lines.next_back())?;
            Some(node.boot.common_part(telling).replace(|c: char| c.is_ascii_digit(), ""))
        };
        let endings = group_by_key(nodes.iter().filter_map(|node| Some((ending(node)?, *node))));
        let outputs = endings.filter_map(|(_, nodes)| {
            let (_, _, example) = split_failure(nodes.first()?);
            Some(InstanceGroup::of(example.into(), &nodes))
        });
        let instances = nodes.iter().map(|node| node.instance.clone()).collect();
        FailureGroup { step: step.into(), cause, instances, outputs: outputs.collect(), diagnoses: diagnoses(&nodes) }
    };
    let by_cause = failed.map(|node| {
        let (step, first_line, _) = split_failure(node);
        ((step, node.boot.common_part(first_line)), node)
    });
    group_by_key(by_cause).map(cause).collect()
}

/// One example for each check.
fn diagnoses(nodes: &[&ReportedNode]) -> Vec<InstanceGroup> {
    let findings =
        nodes.iter().flat_map(|node| node.boot.diagnosis.iter().map(move |finding| (&finding.name, (finding, *node))));
    let group = |(name, all): (&String, Vec<(&ReportedFinding, &ReportedNode)>)| {
        let (example, ReportedNode { boot, .. }) = all.first()?;
        let text = format!("{name}: {}", boot.common_part(example.detail.lines().next()?));
        Some(InstanceGroup::of(text, &Vec::from_iter(all.iter().map(|(_, node)| *node))))
    };
    group_by_key(findings).filter_map(group).collect()
}

fn failed_apply(boot: &ReportedBoot) -> Option<String> {
    let apply = boot.last_apply.as_ref().filter(|apply| apply.state == "failed")?;
    Some(boot.common_part(apply.error.as_deref().and_then(|error| error.lines().next()).unwrap_or_default()))
}

fn unfinished(nodes: &[ReportedNode]) -> Vec<Unfinished> {
    let named = |ReportedNode { instance, boot }: &ReportedNode| {
        let (step, doing) = boot.last_activity().unzip();
        Unfinished {
            instance: instance.clone(),
            started_at: boot.started_at.clone(),
            step: step.map(String::from),
            doing,
        }
    };
    let mut all = Vec::from_iter(nodes.iter().filter(|node| node.boot.is_unfinished()).map(named));
    all.sort_by(|a, b| a.started_at.cmp(&b.started_at));
    all
}

/// Of each part of the launch, of each step, and of all steps together.
fn times<'a>(boots: impl Iterator<Item = &'a ReportedBoot>) -> (Vec<Times>, Vec<Times>, Option<Times>) {
    let mut steps = IndexMap::<&str, Vec<u64>>::new();
    let mut totals = Vec::new();
    let mut launch = IndexMap::<&str, Vec<u64>>::new();
    for boot in boots {
        let mut total = 0_u64;
        for stretch in &boot.launch {
            launch.entry(&stretch.name).or_default().push(stretch.duration_ms);
        }
        for step in boot.steps.iter().filter(|step| step.state == "succeeded" && step.name != WARM_POOL) {
            total = total.saturating_add(step.duration_ms.unwrap_or_default());
            steps.entry(&step.name).or_default().extend(step.duration_ms);
        }
        totals.push(total);
    }
    let ranked = |all: IndexMap<&str, _>| all.into_iter().filter_map(|(name, times)| Times::of(name, times)).collect();
    (ranked(launch), ranked(steps), Times::of("total", totals))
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
