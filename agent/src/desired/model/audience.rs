//! Who hears how a run ends. It is known bit by bit, so that even a failure to load can be told.

use super::startup::{Command, Startup};
use crate::config::spec::{Entries, Metadata, Network, Reporter};
use crate::desired::kube::Membership;

#[derive(Clone, Default)]
pub struct Audience {
    pub failure_hooks: Vec<Command>,
    pub reporters: Entries<Reporter>,
    /// The way to the reporters.
    pub network: Network,
    /// For the failure hooks.
    pub variables: Vec<(String, String)>,
    /// Says what the Node is called.
    pub membership: Option<Membership>,
    /// What none of them may be shown.
    pub secrets: Vec<String>,
    /// What the configuration is called, while it is being loaded.
    pub metadata: Metadata,
}

impl From<&Startup> for Audience {
    fn from(startup: &Startup) -> Self {
        Self {
            failure_hooks: startup.failure.clone(),
            reporters: startup.report.clone(),
            network: startup.network.clone(),
            variables: startup.variables(),
            membership: startup.membership.clone(),
            secrets: startup.secrets().collect(),
            metadata: Metadata::default(),
        }
    }
}
