//! The two ways in which a command fails.

use std::any::Any;
use std::fmt;

use crate::base::problem::{Place, Problem, Problems};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub enum Error {
    /// The configuration or the command line is wrong: exit status 2.
    Config(Problems),
    /// The work itself failed: exit status 1.
    Failed(Cause, String),
}

/// Where a failure comes from. Code branches on this, and never on a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// The node itself, or a command of the user's.
    Node,
    /// A server, or the way to it: it may be over with no change to the node.
    Outside,
    /// The work was stopped because parallel work failed. That other failure is the one to report.
    Cancelled,
}

impl Error {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(Cause::Node, message.into())
    }

    pub fn outside(message: impl Into<String>) -> Self {
        Self::Failed(Cause::Outside, message.into())
    }

    pub fn cause(&self) -> Cause {
        match self {
            Self::Config(_) => Cause::Node,
            Self::Failed(cause, _) => *cause,
        }
    }

    pub fn config(place: &Place, message: impl Into<String>) -> Self {
        Problem::error(place, message).into()
    }

    /// Adds `more` to the message. A `Config` error then becomes `Failed`, as it has had consequences.
    pub fn followed_by(self, more: &str) -> Self {
        if more.is_empty() { self } else { Self::Failed(self.cause(), format!("{self}{more}")) }
    }

    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Config(_) => 2,
            Self::Failed(..) => 1,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Config(problems) => problems.fmt(f),
            Self::Failed(_, message) => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Config(problem.into())
    }
}

/// Turns any error into a failure that says what was being done.
pub trait Context<T> {
    fn context(self, doing: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: fmt::Display + Any> Context<T> for Result<T, E> {
    fn context(self, doing: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|inner| {
            let cause = (&inner as &dyn Any).downcast_ref().map_or(Cause::Node, Error::cause);
            Error::Failed(cause, format!("{}: {inner}", doing()))
        })
    }
}
