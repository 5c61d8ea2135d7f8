//! Problems for a person, each above its line with a caret.
//!
//! Standard error often ends up in a CI log. So where a file may hold a secret, only its keys are shown, and the
//! words that the message has named already.

use std::io::Write;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::base::problem::{Problem, Problems, Severity};
use crate::boot::report::printable;

/// With more problems than this, their lines would bury them.
const MOST_EXCERPTS: usize = 10;
const FILE_BYTES: u64 = 1 << 20;
/// Each way in which a document can hold a secret comes with one of these.
const SIGNS_OF_SECRETS: [&str; 14] = [
    "secret", "pass", "token", "key-", "key_", "private", "auth", "header", "webhook", "report", "env", "data:", "@",
    "?",
];

/// `prefix` starts the first line. Colour is for a terminal only, and honours `NO_COLOR`.
pub fn print(prefix: &str, problems: &Problems) {
    let (shown, _) = problems.shown();
    let text = if shown.len() <= MOST_EXCERPTS {
        let with_excerpt =
            |problem: &Problem| printable(&format!("{problem}\n")) + &excerpt(problem).unwrap_or_default();
        shown.into_iter().map(with_excerpt).collect()
    } else {
        printable(&format!("{problems}\n"))
    };
    // A closed standard error changes no verdict.
    let _ = write!(anstream::stderr(), "{prefix}{text}");
}

/// The text of a local document. Any other file may be a private key that was named by mistake.
fn read_document(path: &Path) -> Option<String> {
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > FILE_BYTES {
        return None;
    }
    let text = std::fs::read_to_string(path).ok()?;
    let is_document = text.contains("apiVersion") || text.contains("\"ignition\"");
    is_document.then_some(text)
}

/// The problem's line, with a caret under its column.
fn excerpt(Problem { severity, place, message }: &Problem) -> Option<String> {
    let text = read_document(Path::new(&*place.origin))?;
    let line = text.trim_start_matches('\u{feff}').lines().nth((place.line as usize).checked_sub(1)?)?;
    let line = line.replace(|c: char| c.is_control() && c != '\t', " ");
    let at = line.char_indices().nth((place.column as usize).saturating_sub(1)).map_or(line.len(), |(at, _)| at);
    let lower = text.to_lowercase();
    let is_harmless = !SIGNS_OF_SECRETS.iter().any(|sign| lower.contains(sign));

    let mut shown = String::new();
    let mut caret = None;
    let mut rest = line.as_str();
    while let Some(token) = first_token(rest) {
        rest = rest.split_at(token.len()).1;
        let word = token.trim_matches(['"', '\'']);
        let is_key =
            rest.strip_prefix(':').is_some_and(|after| after.is_empty() || after.starts_with(' ') || word != token);
        let is_known = (is_key && word.len() <= 32 && !word.contains("://")) || message.contains(&format!("`{word}`"));
        let is_shown = is_harmless || is_known || token.chars().all(is_separator);
        let start = shown.len();
        shown += if is_shown { token } else { "…" };
        let token_end = line.len() - rest.len();
        if caret.is_none() && token_end > at {
            caret = Some(start..shown.len());
        }
    }
    let caret = AnnotationKind::Primary.span(caret.unwrap_or(shown.len()..shown.len()));
    let snippet = Snippet::source(&shown).line_start(place.line as usize).annotation(caret);
    let level = if *severity == Severity::Error { Level::ERROR } else { Level::WARNING };
    Some(Renderer::styled().render(&[Group::with_level(level).element(snippet)]) + "\n")
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || "{}[],:-".contains(c)
}

/// A separator, a quoted text, or a word.
fn first_token(text: &str) -> Option<&str> {
    let first = text.chars().next()?;
    let mut inside = text.char_indices().skip(1);
    let end = match first {
        _ if is_separator(first) => Some(first.len_utf8()),
        '"' | '\'' => inside.find(|(at, c)| *c == first && !text.split_at(*at).0.ends_with('\\')).map(|(at, _)| at + 1),
        _ => inside.find(|(_, c)| *c != '-' && is_separator(*c)).map(|(at, _)| at),
    };
    text.get(..end.unwrap_or(text.len()))
}
