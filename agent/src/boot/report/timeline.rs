//! A status drawn for a person: where the boot's time went.

use std::fmt::Write;

use super::printable::printable;
use super::status::{LastApply, Outcome, Status, Stretch, duration};

const BAR_WIDTH: u64 = 32;

pub fn timeline(status: &Status) -> String {
    let instance = status.instance_id.as_deref().unwrap_or("this node");
    let mut text = format!("{instance}, started {}\n", status.started_at);
    if let Some(revision) = &status.config_revision {
        let _ = writeln!(text, "{} at revision {revision}", status.config_name.as_deref().unwrap_or("a configuration"));
    }
    text += "\n";
    let hook_names = status.steps.iter().flat_map(|step| &step.hooks).map(|hook| hook.name.chars().count() + 2);
    let width = hook_names.max().unwrap_or(0).max(7);
    let launch_ms: u64 = status.launch.iter().fold(0, |sum, stretch| stretch.duration_ms.saturating_add(sum));
    let total_ms = launch_ms.saturating_add(status.duration_ms);
    let mut row = |name: &str, state: Outcome, start_ms: u64, duration_ms: u64, detail: &str| {
        let (took, bar) = match state {
            Outcome::Pending | Outcome::Skipped => (String::new(), " ".repeat(BAR_WIDTH as usize)),
            _ => (duration(duration_ms), bar(start_ms, duration_ms, total_ms)),
        };
        let line =
            format!("{name:<width$}  {state:<9} {took:>8}  |{bar}|  {}", detail.lines().next().unwrap_or_default());
        let _ = writeln!(text, "{}", line.trim_end());
    };
    let mut start_ms = 0;
    for Stretch { name, duration_ms } in &status.launch {
        row(name, Outcome::Succeeded, start_ms, *duration_ms, "");
        start_ms = start_ms.saturating_add(*duration_ms);
    }
    for step in &status.steps {
        row(
            &step.name.to_string(),
            step.state,
            launch_ms.saturating_add(step.start_ms),
            step.duration_ms,
            &step.detail,
        );
        for hook in &step.hooks {
            row(
                &format!("  {}", hook.name),
                hook.state,
                launch_ms.saturating_add(hook.start_ms),
                hook.duration_ms,
                &hook.detail,
            );
        }
    }
    let retrying = status.error.as_ref().is_some_and(|failure| failure.retrying);
    let outlook = if retrying { "nodeboot.service goes on trying\n" } else { "" };
    let warnings: String = status.warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
    let degraded: String =
        status.degraded.iter().map(|entry| format!("degraded: {}: {}\n", entry.name, entry.reason)).collect();
    let diagnosis: String =
        status.diagnosis.iter().map(|finding| format!("diagnosis: {}: {}\n", finding.name, finding.detail)).collect();
    printable(&format!("{text}\n{warnings}{degraded}{diagnosis}{}\n{outlook}{}", status.verdict(), last_apply(status)))
}

fn last_apply(status: &Status) -> String {
    let Some(LastApply { state, revision, error, finished_at }) = &status.last_apply else { return String::new() };
    let with =
        |before: &str, text: &Option<String>| text.as_ref().map(|text| format!("{before}{text}")).unwrap_or_default();
    format!("the last apply{}: {state}{}{}\n", with(", of ", revision), with(" at ", finished_at), with(": ", error))
}

/// At least one cell wide, however short the step.
fn bar(start_ms: u64, duration_ms: u64, total_ms: u64) -> String {
    let cell = |ms: u64| ms.saturating_mul(BAR_WIDTH) / total_ms.max(1);
    let first = cell(start_ms).min(BAR_WIDTH - 1);
    let end = cell(start_ms.saturating_add(duration_ms)).max(first + 1);
    (0..BAR_WIDTH).map(|index| if (first..end).contains(&index) { '█' } else { ' ' }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_shows_when_and_for_how_long() {
        assert_eq!(bar(250, 500, 1000), format!("{0}{1}{0}", " ".repeat(8), "█".repeat(16)));
        assert_eq!(bar(1000, 0, 1000), format!("{}█", " ".repeat(31)));
        assert_eq!(bar(0, 0, 0), format!("█{}", " ".repeat(31)));
    }
}
