//! All that one run of the agent has in hand. A step is given the parts that it needs.

use super::coordinator::Coordinator;
use super::machine::{Machine, Target};
use super::progress::Progress;
use super::pulls::Pulls;
use super::records::Records;
use crate::base::error::Result;
use crate::boot::state::Verdict;
use crate::desired::model::Startup;

pub struct Run {
    pub machine: Machine,
    pub coordinator: Coordinator,
    pub progress: Progress,
    pub records: Records,
    /// As much as is known so far, so that even a failure to load can be acted on.
    pub startup: Startup,
    pub pulls: Pulls,
    /// The user data has scripts or other parts for cloud-init.
    pub has_scripts: bool,
    /// This boot's failure has been reported, and this is one more try.
    pub is_retry: bool,
}

/// How the steps ended, short of failing.
pub enum Ending {
    Done,
    /// Another process has done this work, or is to do it.
    Joined(Verdict),
}

impl Run {
    pub fn new(target: &Target, is_unit: bool) -> Result<Self> {
        let machine = Machine::new(target)?;
        let mut progress = Progress::new(&machine.store, is_unit);
        progress.status.rehearsal = !machine.root.is_live();
        Ok(Self {
            coordinator: Coordinator::new(&machine, is_unit),
            progress,
            records: Records::new(&machine.store),
            startup: Startup::default(),
            pulls: Pulls::default(),
            has_scripts: false,
            is_retry: false,
            machine,
        })
    }
}
