//! The standard `AWS_*` settings.

use std::collections::HashMap;
use std::sync::Arc;

use crate::config::spec::Network;

pub const FIPS: &str = "AWS_USE_FIPS_ENDPOINT";
pub const DUAL_STACK: &str = "AWS_USE_DUALSTACK_ENDPOINT";

/// What a document says, which comes before the process's environment.
#[derive(Clone, Default)]
pub struct AwsSettings(Arc<HashMap<String, String>>);

impl AwsSettings {
    pub fn of(network: &Network) -> Self {
        let Some(fetch) = network.fetch.get() else { return Self::default() };
        let variables = fetch.variables.iter().map(|(name, value)| (name.clone(), value.expose_text().into()));
        let switches = [(FIPS, &fetch.fips), (DUAL_STACK, &fetch.dual_stack)];
        let switches = switches.into_iter().filter_map(|(name, on)| Some((name.into(), on.get()?.to_string())));
        Self(Arc::new(variables.chain(switches).collect()))
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(name).filter(|value| !value.is_empty()).cloned().or_else(|| variable(name))
    }

    pub fn switch(&self, name: &str) -> Option<bool> {
        self.get(name).map(|value| value.eq_ignore_ascii_case("true"))
    }
}

/// From the environment alone. An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
