//! What the command line asks of a rollout.

use std::str::FromStr;
use std::time::Duration;

use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::remote::aws::Tag;
use crate::remote::aws::run_command::{LONGEST_EXECUTION, TAGS};

pub struct RolloutOptions {
    pub tags: Vec<Tag>,
    pub canaries: usize,
    pub batch: Batch,
    /// For one node.
    pub timeout: Duration,
    pub is_for_new_nodes: bool,
    pub is_back: bool,
    pub is_dry_run: bool,
}

#[derive(Clone, Copy)]
pub enum Batch {
    Nodes(usize),
    Percent(usize),
}

impl RolloutOptions {
    pub(super) fn check(&self) -> Result<()> {
        let (option, why) = if self.tags.len() > TAGS {
            ("--tag", format!("Run Command selects by at most {TAGS} tags; leave some out"))
        } else if self.timeout > LONGEST_EXECUTION {
            ("--timeout", "Run Command gives a node at most 48h; shorten it".into())
        } else {
            return Ok(());
        };
        Err(Error::config(&Place::whole(option), why))
    }
}

impl Batch {
    /// How many nodes that is, in a fleet of so many.
    pub(super) fn of(self, fleet: usize) -> usize {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(percent) => (fleet * percent / 100).max(1),
        }
    }
}

impl FromStr for Batch {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.strip_suffix('%').map(str::parse), text.parse()) {
            (Some(Ok(percent @ 1..=100)), _) => Ok(Self::Percent(percent)),
            (None, Ok(count @ 1..=1_000_000)) => Ok(Self::Nodes(count)),
            _ => Err("write a number of nodes, such as 5, or a percentage from 1% to 100%"),
        }
    }
}
