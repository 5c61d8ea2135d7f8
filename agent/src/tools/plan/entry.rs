//! A plan, and its two printed forms.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::base::error::Error;
use crate::base::problem::Place;
use crate::write::changes;

pub struct Plan {
    pub(super) entries: Vec<PlanEntry>,
    /// Why it would not be carried out.
    pub refusal: Option<Error>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Sign {
    Create,
    Update,
    Unchanged,
    /// Something is there, and could not be compared.
    Unknown,
    Remove,
    Conflict,
    /// A setting that will be put in force, or a command that will run.
    Apply,
}

impl From<changes::Action> for Sign {
    fn from(action: changes::Action) -> Self {
        match action {
            changes::Action::Create => Self::Create,
            changes::Action::Update => Self::Update,
            changes::Action::Keep => Self::Unchanged,
            changes::Action::Remove => Self::Remove,
            changes::Action::Conflict => Self::Conflict,
            changes::Action::Unknown => Self::Unknown,
        }
    }
}

#[derive(Serialize)]
pub struct PlanEntry {
    pub kind: &'static str,
    pub name: String,
    pub action: Sign,
    /// The document that the entry came from.
    pub layer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub details: Vec<String>,
    /// A unified diff of the contents, without its file names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl PlanEntry {
    pub fn new(kind: &'static str, name: impl ToString, place: &Place) -> Self {
        Self {
            kind,
            name: name.to_string(),
            action: Sign::Apply,
            layer: nearby(&place.origin),
            line: Some(place.line).filter(|line| *line > 0),
            details: Vec::new(),
            diff: None,
        }
    }

    pub fn with(mut self, details: impl IntoIterator<Item = Option<String>>) -> Self {
        self.details.extend(details.into_iter().flatten());
        self
    }

    /// A step that has been carried out is only named.
    pub fn due_if(self, is_due: bool) -> Self {
        if is_due { self } else { Self { action: Sign::Unchanged, diff: None, ..self } }
    }
}

/// A path under the working directory, from there; anything else as it is.
pub fn nearby(origin: &str) -> String {
    let path = std::path::Path::new(origin);
    let here = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(here).map_or_else(|_| origin.into(), |inside| inside.display().to_string())
}

impl Plan {
    pub fn json(&self) -> Value {
        let summary = json!({
            "create": self.count(Sign::Create),
            "update": self.count(Sign::Update),
            "unchanged": self.count(Sign::Unchanged),
            "unknown": self.count(Sign::Unknown),
            "remove": self.count(Sign::Remove),
            "conflict": self.count(Sign::Conflict),
        });
        json!({"version": 1, "entries": self.entries, "summary": summary})
    }

    pub fn has_changes(&self) -> bool {
        self.count(Sign::Unchanged) < self.entries.len()
    }

    fn count(&self, action: Sign) -> usize {
        self.entries.iter().filter(|entry| entry.action == action).count()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for entry in &self.entries {
            entry.fmt(f)?;
        }
        let [create, update, unchanged] = [Sign::Create, Sign::Update, Sign::Unchanged].map(|sign| self.count(sign));
        write!(f, "\n{create} to create, {update} to change, {unchanged} unchanged")?;
        for (sign, words) in
            [(Sign::Remove, "to remove"), (Sign::Conflict, "in conflict"), (Sign::Unknown, "not compared")]
        {
            if let count @ 1.. = self.count(sign) {
                write!(f, ", {count} {words}")?;
            }
        }
        writeln!(f)
    }
}

impl fmt::Display for PlanEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, action, layer, line, details, diff } = self;
        let sign = match action {
            Sign::Create => '+',
            Sign::Update => '~',
            Sign::Unchanged => '=',
            Sign::Unknown => '?',
            Sign::Remove => '-',
            Sign::Conflict => '!',
            Sign::Apply => '*',
        };
        let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        writeln!(f, "{}", escape_controls(&format!("{sign} {kind} {name}{details}  [{layer}{line}]")))?;
        if let Some(diff) = diff {
            for line in diff.split_terminator('\n') {
                writeln!(f, "    {}", escape_controls(line))?;
            }
        }
        Ok(())
    }
}

/// Contents must not be able to steer the terminal, and so hide part of the plan.
fn escape_controls(text: &str) -> String {
    let shown = |c: char| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.into() };
    text.chars().map(shown).collect()
}
