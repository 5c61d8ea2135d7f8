//! One command of Run Command, from sending it to its last result.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

use crate::base::error::Result;
use crate::base::warn::OrWarn;
use crate::remote::aws::run_command::{Invocation, NAMED_NODES, ShellCommand, Summary};
use crate::remote::aws::{Aws, Life, Selection};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// After this long without news, it is time to ask who is being waited for.
const LULL: Duration = Duration::from_secs(1);
/// How far Run Command's lists may be behind.
const LAG: Duration = Duration::from_secs(30);

/// A node may be missing from the result. `absent` are known to be out of reach, and are not waited for.
pub fn run(aws: &Aws, command: &ShellCommand<'_>, absent: &BTreeSet<String>) -> Result<Vec<Invocation>> {
    let Some(id) = aws.send_command(command)? else { return run_singly(aws, command, absent) };
    let summary = await_end(aws, &id, command.execution + LAG, absent)?;
    if summary.as_ref().is_none_or(|summary| !summary.is_over()) {
        aws.cancel_command(&id).or_warn();
    }
    let invocations = await_results(aws, &id, summary.as_ref().map_or(0, |summary| summary.completed_count))?;
    if invocations.is_empty()
        && let Some(summary) = summary
    {
        tracing::warn!("the command {id} has reached no node: {}", summary.status_details);
    }
    Ok(invocations)
}

/// One instance that has gone is enough for Run Command to refuse a list.
fn run_singly(aws: &Aws, command: &ShellCommand<'_>, absent: &BTreeSet<String>) -> Result<Vec<Invocation>> {
    let Selection::Named(ids @ [_, _, ..]) = command.nodes else { return Ok(Vec::new()) };
    let mut all = Vec::new();
    for id in ids.chunks(1) {
        all.extend(run(aws, &ShellCommand { nodes: Selection::Named(id), ..*command }, absent)?);
        if command.stops_at_an_error && all.iter().any(Invocation::has_failed) {
            break;
        }
    }
    Ok(all)
}

/// The last summary. It gives up once no node has ended for the time `patience`.
fn await_end(aws: &Aws, id: &str, patience: Duration, absent: &BTreeSet<String>) -> Result<Option<Summary>> {
    let mut last_news = Instant::now();
    let mut lull = LULL;
    let mut completed = 0;
    let mut pauses = pauses();
    loop {
        sleep(pauses.next().unwrap_or(LONGEST_PAUSE));
        let summary = aws.command_summary(id)?;
        if let Some(latest) = &summary {
            if latest.completed_count > completed {
                last_news = Instant::now();
                lull = LULL;
                completed = latest.completed_count;
                tracing::info!("  {completed} of {} have ended", latest.target_count);
            }
            if latest.is_over() && latest.unfinished() == 0 {
                return Ok(summary);
            }
            if last_news.elapsed() >= lull {
                lull = last_news.elapsed() * 2;
                if awaits_nobody(aws, id, latest, absent)? {
                    return Ok(summary);
                }
            }
        }
        if last_news.elapsed() > patience {
            return Ok(summary);
        }
    }
}

/// Run Command itself waits for a node that is out of reach or terminated until the whole command has expired.
fn awaits_nobody(aws: &Aws, id: &str, summary: &Summary, absent: &BTreeSet<String>) -> Result<bool> {
    let is_near_its_end = (1..=absent.len() + NAMED_NODES).contains(&summary.unfinished());
    if !summary.is_over() && !is_near_its_end {
        return Ok(false);
    }
    let unfinished = aws.unfinished_nodes(id)?;
    let is_list_behind = !summary.is_over() && unfinished.len() < summary.unfinished();
    let awaited = Vec::from_iter(unfinished.difference(absent).cloned());
    if is_list_behind || awaited.len() > NAMED_NODES {
        return Ok(false);
    }
    Ok(awaited.is_empty()
        || aws.instances(Selection::Named(&awaited))?.iter().all(|instance| instance.life != Life::Running))
}

/// Asks until the list has caught up with the `completed` that the summary has counted.
fn await_results(aws: &Aws, id: &str, completed: usize) -> Result<Vec<Invocation>> {
    let started = Instant::now();
    let mut pauses = pauses();
    loop {
        let is_last_try = started.elapsed() > LAG;
        let invocations = aws.invocations(id)?;
        if is_last_try || invocations.iter().filter(|invocation| invocation.is_over()).count() >= completed {
            return Ok(invocations);
        }
        sleep(pauses.next().unwrap_or(LONGEST_PAUSE));
    }
}

fn pauses() -> impl Iterator<Item = Duration> {
    let policy = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
    policy.with_factor(1.4).without_max_times().build()
}
