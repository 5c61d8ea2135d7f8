//! A fleet's summary for a terminal.

use std::fmt;

use super::Fleet;
use crate::report::duration;

const INSTANCES_SHOWN: usize = 3;

impl Fleet {
    pub fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::to_value(self).unwrap_or_default())
    }
}

impl fmt::Display for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} nodes came up, {} failed", self.succeeded, self.nodes, self.failed)?;
        if self.running > 0 {
            write!(f, ", {} waiting in a warm pool", self.running)?;
        }
        writeln!(f)?;
        for failure in &self.failures {
            let count = failure.instances.len();
            writeln!(f, "\n{count} failed in {}: {}", plain(&failure.step), plain(&failure.cause))?;
            let shown: Vec<_> = failure.instances.iter().take(INSTANCES_SHOWN).map(|id| plain(id)).collect();
            let more = if count > shown.len() { format!(" and {} more", count - shown.len()) } else { String::new() };
            writeln!(f, "  {}{more}", shown.join(", "))?;
        }
        if let Some(total) = &self.total {
            writeln!(f, "\n{:<12}{:>7}{:>10}{:>10}{:>10}", "step", "nodes", "median", "90%", "slowest")?;
            for times in self.steps.iter().chain([total]) {
                let [median, p90, max] = [times.median_ms, times.p90_ms, times.max_ms].map(duration);
                writeln!(f, "{:<12}{:>7}{median:>10}{p90:>10}{max:>10}", plain(&times.name), times.nodes)?;
            }
        }
        match self.ignored.as_slice() {
            [] => Ok(()),
            all @ [first, ..] => writeln!(f, "\nNot status documents: {}, such as {}", all.len(), plain(first)),
        }
    }
}

/// Any node can write these texts, and none may steer the reader's terminal.
fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}
