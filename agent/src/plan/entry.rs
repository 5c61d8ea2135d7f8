//! A plan, and its two printed forms.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::problem::Place;

pub struct Plan(pub(super) Vec<Entry>);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    Create,
    Update,
    Unchanged,
    /// Something is there, and could not be compared.
    Unknown,
    /// A setting or a command, which is not compared with the root.
    Apply,
}

#[derive(Serialize)]
pub struct Entry {
    pub kind: &'static str,
    pub name: String,
    pub action: Action,
    /// The document that the entry came from.
    pub layer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub details: Vec<String>,
    /// A unified diff of the contents, without its file names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl Entry {
    pub fn new(kind: &'static str, name: impl ToString, place: &Place) -> Self {
        Self {
            kind,
            name: name.to_string(),
            action: Action::Apply,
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

    pub fn note_change(&mut self, detail: String) {
        self.action = Action::Update;
        self.details.push(detail);
    }

    /// `None` if they could not be compared.
    pub fn note_contents(&mut self, are_equal: Option<bool>) {
        match (self.action, are_equal) {
            (Action::Unchanged, Some(false)) => self.action = Action::Update,
            (Action::Unchanged, None) => self.action = Action::Unknown,
            _ => {}
        }
    }
}

/// A path under the working directory, from there; anything else as it is.
pub fn nearby(origin: &str) -> String {
    let (path, here) = (std::path::Path::new(origin), std::env::current_dir().unwrap_or_default());
    path.strip_prefix(here).map_or_else(|_| origin.into(), |inside| inside.display().to_string())
}

impl Plan {
    pub fn json(&self) -> Value {
        let summary = json!({
            "create": self.count(Action::Create),
            "update": self.count(Action::Update),
            "unchanged": self.count(Action::Unchanged),
            "unknown": self.count(Action::Unknown),
        });
        json!({"version": 1, "entries": self.0, "summary": summary})
    }

    fn count(&self, action: Action) -> usize {
        self.0.iter().filter(|entry| entry.action == action).count()
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|entry| entry.fmt(f))?;
        let [create, update, unchanged, unknown] =
            [Action::Create, Action::Update, Action::Unchanged, Action::Unknown].map(|action| self.count(action));
        write!(f, "\n{create} to create, {update} to change, {unchanged} unchanged")?;
        if unknown > 0 {
            write!(f, ", {unknown} not compared")?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, name, action, layer, line, details, diff } = self;
        let sign = match action {
            Action::Create => '+',
            Action::Update => '~',
            Action::Unchanged => '=',
            Action::Unknown => '?',
            Action::Apply => '*',
        };
        let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join(", ")) };
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        writeln!(f, "{}", harmless(&format!("{sign} {kind} {name}{details}  [{layer}{line}]")))?;
        diff.iter()
            .flat_map(|diff| diff.split_terminator('\n'))
            .try_for_each(|line| writeln!(f, "    {}", harmless(line)))
    }
}

/// Contents must not be able to steer the terminal, and so hide part of the plan.
fn harmless(text: &str) -> String {
    let shown = |c: char| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.into() };
    text.chars().map(shown).collect()
}

/// `text` less the user and password of each URL in it.
pub fn without_passwords(text: &str) -> String {
    let mut pieces = text.split("://");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |cleaned, piece| {
        let authority = piece.split(|c: char| c.is_whitespace() || "/\"".contains(c)).next().unwrap_or_default();
        match authority.rfind('@').and_then(|at| piece.get(at..)) {
            Some(rest) => format!("{cleaned}://[secret]{rest}"),
            None => format!("{cleaned}://{piece}"),
        }
    })
}
