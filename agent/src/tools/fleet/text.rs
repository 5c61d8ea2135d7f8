//! A fleet's summary for a terminal.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use super::summary::{Expected, FailureGroup, Fleet, InstanceGroup};
use crate::base::quote::is_fatal;
use crate::boot::report::{duration, printable};

/// How much of each kind is shown. `--json` has it all.
const INSTANCES: usize = 3;
const OUTPUTS: usize = 3;
const OUTPUT_LINES: usize = 5;
const ROWS: usize = 10;

impl Fleet {
    pub fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::to_value(self).unwrap_or_default())
    }

    /// Any node can write these texts, and none may steer the reader's terminal.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        match self.write(&mut text) {
            Ok(()) => printable(&text),
            Err(_) => String::new(),
        }
    }

    fn write(&self, out: &mut String) -> fmt::Result {
        write!(out, "{} of {} nodes came up, {} failed", self.succeeded, self.nodes, self.failed)?;
        let unfinished = self.unfinished.len();
        let degraded = BTreeSet::from_iter(self.degraded.iter().flat_map(|group| &group.instances)).len();
        for (count, what) in
            [(degraded, "degraded"), (unfinished, "unfinished"), (self.running - unfinished, "waiting in a warm pool")]
        {
            if count > 0 {
                write!(out, ", {count} {what}")?;
            }
        }
        match self.failed_applies.iter().map(|group| group.instances.len()).sum() {
            0 => writeln!(out)?,
            1 => writeln!(out, "; 1 failed apply")?,
            count => writeln!(out, "; {count} failed applies")?,
        }
        if let Some(Expected { revision, lacking }) = &self.expected {
            write!(out, "{} of {} run revision {revision}", self.nodes - lacking.len(), self.nodes)?;
            if lacking.is_empty() { writeln!(out)? } else { writeln!(out, "; not {}", first_few(lacking))? }
        }
        for failure in &self.failures {
            write_failure(out, failure)?;
        }
        write_section(out, "Degraded", &self.degraded, |group| {
            format!("{:>5}  {}: {}", group.instances.len(), group.text, first_few(&group.instances))
        })?;
        write_section(out, "Failed applies", &self.failed_applies, |group| {
            format!("{:>5}  {}", group.instances.len(), group.text)
        })?;
        write_section(out, "Began, and have not finished", &self.unfinished, |node| {
            let since = node.started_at.as_deref().unwrap_or("an unknown time");
            let standing = node.step.iter().chain(&node.doing).filter(|part| !part.is_empty());
            format!("{}, since {since}{}", node.instance, String::from_iter(standing.map(|part| format!(": {part}"))))
        })?;
        write_section(out, "Warnings", &self.warnings, |group| {
            format!("{:>5}  {}", group.instances.len(), group.text)
        })?;
        let share = |group: &InstanceGroup, name: &str| {
            let failed = if group.failed > 0 { format!(", {} failed", group.failed) } else { String::new() };
            format!("{:>5}  {name}{failed}", group.instances.len())
        };
        write_section(out, "Revisions", &self.revisions, |group| share(group, &group.text))?;
        write_section(out, "Agent versions", &self.agent_versions, |group| share(group, &group.text))?;
        if let Some(total) = &self.total {
            writeln!(out, "\n{:<12}{:>7}{:>10}{:>10}{:>10}", "step", "nodes", "median", "90%", "slowest")?;
            for times in self.launch.iter().chain(&self.steps).chain([total]) {
                let [median, p90, max] = [times.median_ms, times.p90_ms, times.max_ms].map(duration);
                writeln!(out, "{:<12}{:>7}{median:>10}{p90:>10}{max:>10}", one_line(&times.name), times.nodes)?;
            }
        }
        for (count, what) in [
            (self.rehearsals, "Rehearsals with --root"),
            (self.earlier, "Boots before --since"),
            (self.others, "Nodes of other names"),
        ] {
            if count > 0 {
                writeln!(out, "\n{what}, left out: {count}")?;
            }
        }
        match self.ignored.as_slice() {
            [] => Ok(()),
            all @ [first, ..] => writeln!(out, "\nNot status documents: {}, such as {}", all.len(), one_line(first)),
        }
    }
}

fn write_failure(out: &mut String, failure: &FailureGroup) -> fmt::Result {
    let FailureGroup { step, cause, instances, outputs, diagnoses } = failure;
    writeln!(out, "\n{} failed in {}: {cause}", instances.len(), one_line(step))?;
    if outputs.iter().map(|output| output.instances.len()).sum::<usize>() < instances.len() {
        writeln!(out, "  {}", first_few(instances))?;
    }
    for output in outputs.iter().take(OUTPUTS) {
        writeln!(out, "  {}", first_few(&output.instances))?;
        let before_the_end = output.text.lines().count().saturating_sub(OUTPUT_LINES);
        let skipped = output.text.lines().position(is_fatal).unwrap_or(before_the_end);
        for line in output.text.lines().skip(skipped).take(OUTPUT_LINES) {
            writeln!(out, "    | {}", line.trim_start())?;
        }
    }
    write_rest(out, outputs.len(), OUTPUTS)?;
    for found in diagnoses.iter().take(ROWS) {
        writeln!(out, "  diagnosis of {}: {}", found.instances.len(), one_line(&found.text))?;
    }
    write_rest(out, diagnoses.len(), ROWS)
}

fn write_section<T>(out: &mut String, title: &str, all: &[T], row: impl Fn(&T) -> String) -> fmt::Result {
    if !all.is_empty() {
        writeln!(out, "\n{title}:")?;
    }
    for item in all.iter().take(ROWS) {
        writeln!(out, "  {}", one_line(&row(item)))?;
    }
    write_rest(out, all.len(), ROWS)
}

fn write_rest(out: &mut String, count: usize, shown: usize) -> fmt::Result {
    if count > shown { writeln!(out, "  and {} more, which --json lists", count - shown) } else { Ok(()) }
}

fn first_few(instances: &[String]) -> String {
    let (shown, rest) = instances.split_at(INSTANCES.min(instances.len()));
    let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
    one_line(&(shown.join(", ") + &more))
}

fn one_line(text: &str) -> String {
    text.replace('\n', " ")
}
