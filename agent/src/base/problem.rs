//! What is wrong with a configuration, and where.
//!
//! A message never quotes its line: the line may hold a secret.

use std::fmt;
use std::sync::Arc;

use crate::base::limits;

/// A position in a document. Lines and columns count from 1; 0 means the whole document.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub origin: Arc<str>,
    pub line: u32,
    pub column: u32,
}

impl Place {
    pub fn whole(origin: impl Into<Arc<str>>) -> Self {
        Self::at(origin, 0, 0)
    }

    pub fn at(origin: impl Into<Arc<str>>, line: u32, column: u32) -> Self {
        Self { origin: origin.into(), line, column }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.origin),
            line => write!(f, "{}:{line}:{}", self.origin, self.column),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    /// It looks wrong, but may be what the user meant.
    Warning,
    /// The node will lack something that was asked for. It is shown as a warning, and makes the node degraded.
    Shortfall,
    Error,
}

impl Severity {
    /// For a setting that has no effect. Only a native document is refused for one, since the programs that
    /// the other formats were made for accept it.
    pub fn of_ignored(is_native: bool) -> Self {
        if is_native { Self::Error } else { Self::Shortfall }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Problem {
    pub severity: Severity,
    pub place: Place,
    /// What is wrong, then what to do about it.
    pub message: String,
}

impl Problem {
    pub fn error(place: &Place, message: impl Into<String>) -> Self {
        Self { severity: Severity::Error, place: place.clone(), message: message.into() }
    }

    pub fn warning(place: &Place, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(place, message) }
    }

    pub fn shortfall(place: &Place, message: impl Into<String>) -> Self {
        Self { severity: Severity::Shortfall, ..Self::error(place, message) }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn is_shortfall(&self) -> bool {
        self.severity == Severity::Shortfall
    }

    /// Without its severity, for a log that states that itself.
    pub fn text(&self) -> String {
        format!("{}: {}", self.place, self.message)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Warning | Severity::Shortfall => "warning: ",
            Severity::Error => "",
        };
        write!(f, "{}: {severity}{}", self.place, self.message)
    }
}

/// Everything found so far, so that a user learns of all of it at once.
#[derive(Clone, Debug, Default)]
pub struct Problems(indexmap::IndexSet<Problem>);

impl Problems {
    pub fn push(&mut self, problem: Problem) {
        self.0.insert(problem);
    }

    pub fn error(&mut self, place: &Place, message: impl Into<String>) {
        self.push(Problem::error(place, message));
    }

    pub fn warn(&mut self, place: &Place, message: impl Into<String>) {
        self.push(Problem::warning(place, message));
    }

    pub fn shortfall(&mut self, place: &Place, message: impl Into<String>) {
        self.push(Problem::shortfall(place, message));
    }

    /// See `Severity::of_ignored`.
    pub fn ignored(&mut self, place: &Place, is_native: bool, message: impl Into<String>) {
        self.push(Problem { severity: Severity::of_ignored(is_native), ..Problem::error(place, message) });
    }

    pub fn shortfalls(&self) -> Vec<Problem> {
        self.iter().filter(|problem| problem.is_shortfall()).take(limits::PROBLEMS).cloned().collect()
    }

    /// The value of a check that passed; a failed one becomes an error at `place`.
    pub fn check<T>(&mut self, place: &Place, checked: Result<T, String>) -> Option<T> {
        checked.map_err(|message| self.error(place, message)).ok()
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(Problem::is_error)
    }

    /// In reading order: documents as they were met, then by position.
    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        let origins: indexmap::IndexSet<_> = self.0.iter().map(|p| &p.place.origin).collect();
        let mut sorted: Vec<_> = self.0.iter().collect();
        sorted.sort_by_key(|p| (origins.get_index_of(&p.place.origin), p.place.line, p.place.column));
        sorted.into_iter()
    }

    /// As many as a person will read, and how many more there are. Warnings never crowd out an error.
    pub fn shown(&self) -> (Vec<&Problem>, usize) {
        // One line is left to say that there are more.
        let room = if self.0.len() > limits::PROBLEMS { limits::PROBLEMS - 1 } else { limits::PROBLEMS };
        let mut all: Vec<_> = self.iter().enumerate().collect();
        all.sort_by_key(|(_, problem)| !problem.is_error());
        all.truncate(room);
        all.sort_by_key(|(order, _)| *order);
        (all.into_iter().map(|(_, problem)| problem).collect(), self.0.len().saturating_sub(room))
    }
}

impl Extend<Problem> for Problems {
    fn extend<I: IntoIterator<Item = Problem>>(&mut self, problems: I) {
        self.0.extend(problems);
    }
}

impl IntoIterator for Problems {
    type Item = Problem;
    type IntoIter = indexmap::set::IntoIter<Problem>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self([problem].into())
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, more) = self.shown();
        let mut lines: Vec<String> = shown.into_iter().map(Problem::to_string).collect();
        if more > 0 {
            lines.push(format!("and {more} more"));
        }
        f.write_str(&lines.join("\n"))
    }
}

/// The end of a sentence about an unknown name: the nearest known one, or else all of them.
pub fn suggest(name: &str, known: &[&str]) -> String {
    let name = name.chars().take(100).collect::<String>().to_lowercase();
    let likeness = |candidate: &str| strsim::jaro_winkler(&name, &candidate.to_lowercase());
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest {
        Some(nearest) if likeness(nearest) >= 0.8 => format!("did you mean `{nearest}`?"),
        _ => format!("expected one of: {}", known.join(", ")),
    }
}

/// Whether an unknown name is too like a known one to be a new one: it differs only in case and separators, or by one letter.
pub fn is_slip_for(name: &str, known: &str) -> bool {
    let letters = |name: &str| name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase();
    let digits = |name: &str| name.chars().filter(char::is_ascii_digit).collect::<String>();
    if name.len() > 2 * known.len() || digits(name) != digits(known) {
        return false;
    }
    let allowed_edits = if known.len() > 4 { 1 } else { 0 };
    strsim::osa_distance(&letters(name), &letters(known)) <= allowed_edits
}
