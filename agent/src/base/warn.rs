//! What is worth telling, but not worth failing for.

use crate::base::error::Result;
use crate::base::problem::Problem;

pub trait OrWarn {
    fn or_warn(self);
}

impl OrWarn for Result<()> {
    fn or_warn(self) {
        if let Err(error) = self {
            tracing::warn!("{error}");
        }
    }
}

pub fn warn_of<'a>(problems: impl IntoIterator<Item = &'a Problem>) {
    problems.into_iter().for_each(|problem| tracing::warn!("{}", problem.text()));
}
