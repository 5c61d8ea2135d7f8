//! A node's revisions and its failed attempts, as one list.

use serde::Serialize;

use crate::base::error::{Context, Error, Result};
use crate::boot::report::printable;
use crate::boot::state::{Attempts, State};
use crate::host::Root;

#[derive(Serialize)]
pub struct History {
    /// The oldest first.
    revisions: Vec<HistoryRow>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HistoryRow {
    number: u32,
    name: Option<String>,
    revision: Option<String>,
    applied_at: Option<String>,
    /// `current`, `superseded` or `failed`.
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl History {
    pub fn read(root: &Root) -> Result<Self> {
        let state = State::read(root).context(|| "the history is for root to read".into())?;
        let state = state.ok_or_else(|| {
            Error::failed("this node has not been configured, so it has no history; see `nodeboot status`")
        })?;
        let taken = state.revisions().map(|revision| HistoryRow {
            number: revision.number,
            name: revision.name.clone(),
            revision: Some(revision.revision.clone()),
            applied_at: revision.applied_at.clone(),
            state: if revision.number == state.current.number { "current" } else { "superseded" },
            error: None,
        });
        let failed = Attempts::read(root, state.instance_id.as_deref()).failed.into_iter().map(|attempt| HistoryRow {
            number: attempt.number,
            name: attempt.name,
            revision: attempt.revision,
            applied_at: attempt.at,
            state: "failed",
            error: Some(attempt.error),
        });
        let mut revisions = Vec::from_iter(taken.chain(failed));
        revisions.sort_by_key(|entry| entry.number);
        Ok(Self { revisions })
    }

    pub fn to_text(&self) -> String {
        let cell = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".into());
        let row = |entry: &HistoryRow| {
            let cause = entry.error.as_ref().and_then(|error| error.lines().next()).map(|line| format!(": {line}"));
            let state = format!("{}{}", entry.state, cause.unwrap_or_default());
            [entry.number.to_string(), cell(&entry.name), cell(&entry.revision), cell(&entry.applied_at), state]
        };
        let header = ["NUMBER", "NAME", "REVISION", "APPLIED", "STATE"].map(String::from);
        let rows = Vec::from_iter([header].into_iter().chain(self.revisions.iter().map(row)));
        let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(String::len).max().unwrap_or(0);
        let line = |row: &[String; 5]| {
            let cells = row.iter().enumerate().map(|(column, text)| format!("{text:<0$}  ", width(column)));
            format!("{}\n", String::from_iter(cells).trim_end())
        };
        printable(&String::from_iter(rows.iter().map(line)))
    }
}
