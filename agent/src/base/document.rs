//! The text of one configuration document, and where it came from.

use std::sync::Arc;

use crate::base::problem::Place;

/// Not `Debug`: the text may hold secrets.
#[derive(Clone)]
pub struct Document {
    /// What messages call it: a path, a URL, `user data, part 2`.
    pub origin: Arc<str>,
    /// With LF line ends, and without a byte order mark or heredoc indentation.
    pub text: String,
    /// Lines of the origin that come before `text`.
    pub lines_before: u32,
    /// Columns that were taken off the start of each line.
    pub indent: u32,
}

impl Document {
    pub fn new(origin: impl Into<Arc<str>>, text: impl Into<String>) -> Self {
        Self { origin: origin.into(), text: text.into(), lines_before: 0, indent: 0 }
    }

    /// The place in the origin of a line and column of `text`, both counted from 1.
    pub fn place(&self, line: usize, column: usize) -> Place {
        let shifted = |n: usize, by: u32| u32::try_from(n).unwrap_or(u32::MAX).saturating_add(by);
        Place::at(self.origin.clone(), shifted(line, self.lines_before), shifted(column, self.indent))
    }
}
