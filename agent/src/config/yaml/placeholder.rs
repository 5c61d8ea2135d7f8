//! Finds what a template engine should have filled in.

use crate::base::document::Document;
use crate::base::problem::{Place, Problem};

const LONGEST_NAME: usize = 197;

/// A placeholder inside `{…}`, or on a line of its own, breaks the syntax: name it as the cause.
pub(super) fn explain_syntax(document: &Document, problem: Problem) -> Problem {
    let failed_at = problem.place.line.saturating_sub(document.lines_before) as usize;
    // The parser notices a stray line only when it meets the next one.
    let nearby = document.text.lines().zip(1..).take(failed_at).filter(|(line, _)| !line.trim().is_empty());
    let suspects: Vec<_> = nearby.collect();
    suspects
        .iter()
        .rev()
        .take(2)
        .find_map(|(line, number)| {
            let found = first_placeholder(line)?;
            let before = line.split(found).next()?;
            let is_cause = *number == failed_at || line.trim() == found;
            is_cause.then(|| unfilled(&document.place(*number, before.chars().count() + 1), found))
        })
        .unwrap_or(problem)
}

pub fn first_placeholder(text: &str) -> Option<&str> {
    let mut starts = text.match_indices(['$', '%']).map(|(start, _)| start);
    starts.find_map(|start| {
        let name = text.get(start + 1..)?.strip_prefix('{')?;
        // `${{ … }}` is another program's.
        if name.starts_with('{') {
            return None;
        }
        let length =
            name.bytes().take(LONGEST_NAME + 1).take_while(|byte| *byte != b'\n').position(|byte| byte == b'}')?;
        text.get(start..start + "${}".len() + length)
    })
}

pub fn unfilled(place: &Place, found: &str) -> Problem {
    unfilled_as(place, &format!("`{found}` is"))
}

/// In a value that may be a secret, of which no part is quoted.
pub(super) fn unfilled_in_secret(place: &Place) -> Problem {
    unfilled_as(place, "this value has")
}

fn unfilled_as(place: &Place, subject: &str) -> Problem {
    let message = format!(
        "{subject} an unfilled placeholder: the template was passed on as it is. \
         In Terraform, render it with templatefile(PATH, VARIABLES) instead of file(PATH)"
    );
    Problem::error(place, message)
}
