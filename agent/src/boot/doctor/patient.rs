//! What the checks know of the node, and what each can come to.

use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::base::paths;
use crate::boot::state::State;
use crate::config::format;
use crate::config::spec::Network;
use crate::desired::kube::Membership;
use crate::desired::model::Startup;
use crate::host::Root;
use crate::remote::aws::Aws;
use crate::remote::load::ParsedUserData;

/// For one request or connection.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// For what a check can do without.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(2);

/// What was found, if the check has passed.
pub type CheckResult = Result<String, NotPassed>;

pub enum NotPassed {
    /// With the remedy.
    Failed(String),
    /// Why it could not be tried.
    Skipped(String),
}

pub struct Patient {
    pub root: Root,
    /// Makes each request once, with no retry.
    pub aws: Aws,
    /// Whether the node has a state, or what is wrong with it.
    pub is_configured: Result<bool>,
    /// From the node's state. On a node without a state, it has only the user data's proxy.
    pub startup: Startup,
    pub deadline: Instant,
}

impl Patient {
    pub fn new(root: &Root, aws: &Aws, deadline: Instant) -> Self {
        let state = State::read(root);
        let is_configured = state.as_ref().map(Option::is_some).map_err(Error::clone);
        let stored = state.ok().flatten().and_then(|state| state.applied.startup);
        let startup = stored.unwrap_or_else(|| Startup { network: network_of_user_data(aws), ..Startup::default() });
        let aws = aws.with(&startup.network).unwrap_or_else(|_| aws.clone()).once_within(REQUEST_TIMEOUT);
        Self { root: root.clone(), aws, is_configured, startup, deadline }
    }

    pub fn cluster(&self) -> Result<&Membership, NotPassed> {
        self.startup.membership.as_ref().ok_or_else(|| match self.is_configured {
            Ok(true) => skipped("no cluster is configured"),
            _ => skipped("the node has no state that names its cluster"),
        })
    }

    /// The boot has not got as far as kubelet, so nothing that comes with it is to be expected.
    pub fn is_held(&self) -> bool {
        self.root.exists(paths::HOLD) || self.root.exists(paths::LOADING)
    }

    pub fn require_live(&self) -> Result<(), NotPassed> {
        if self.root.is_live() { Ok(()) } else { Err(skipped("nothing runs in a folder")) }
    }

    pub fn require_kubelet_released(&self) -> Result<(), NotPassed> {
        self.require_live()?;
        if self.is_held() { Err(skipped("the boot has not got as far as kubelet")) } else { Ok(()) }
    }
}

fn network_of_user_data(aws: &Aws) -> Network {
    let config = ParsedUserData::user_data(&aws.once_within(SHORT_TIMEOUT)).unwrap_or_default();
    format::fallback(config.inputs.iter().map(|input| input.document.as_ref())).network()
}

pub fn failed(why: impl ToString) -> NotPassed {
    NotPassed::Failed(why.to_string())
}

pub fn skipped(why: impl ToString) -> NotPassed {
    NotPassed::Skipped(why.to_string())
}

impl From<Error> for NotPassed {
    fn from(error: Error) -> Self {
        failed(error)
    }
}
