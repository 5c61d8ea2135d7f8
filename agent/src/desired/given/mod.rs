//! The documents that make up a node's configuration.

mod agents;
pub mod call;
mod ignition;
pub mod nodeadm;

use crate::base::digest::digest;
use crate::base::error::Result;
use crate::base::problem::Place;
use crate::config::format::delivery::Delivery;
use crate::config::spec::Source;
use crate::host::Root;
use crate::remote::load::call::unfinished_script;
use crate::remote::load::{Config, Input};

#[derive(Clone, Default)]
pub struct Documents {
    pub base: Vec<Input>,
    /// What `apply --config` has put on top.
    pub layer: Vec<Input>,
    /// A script in the user data has yet to call bootstrap.sh.
    pub awaits_call: bool,
    /// The script that a hook's reboot would cut short.
    pub unfinished_script: Option<Place>,
    /// Ignition has applied a part of the user data, which is therefore not among these.
    pub follows_ignition: bool,
    /// What a loader beside them fetches.
    pub agents: Vec<Source>,
    /// What the agent only carries for cloud-init.
    pub deliveries: Vec<Delivery>,
}

impl Documents {
    /// A call of bootstrap.sh comes first, so that a stub beside it has the last word.
    pub fn new(config: &Config, call: Option<Input>, root: &Root) -> Result<Self> {
        let (given, follows_ignition) =
            ignition::settle(call.into_iter().chain(config.inputs.clone()).collect(), root)?;
        Ok(Self {
            base: nodeadm::with_dropins(given, root)?,
            follows_ignition,
            unfinished_script: unfinished_script(config),
            agents: agents::sources(config),
            deliveries: Delivery::all(&config.for_cloud_init)?,
            ..Self::default()
        })
    }

    pub fn of_user_data(config: &Config, root: &Root, instance: Option<&str>) -> Result<Self> {
        let awaits_call = call::is_awaited(config, root, instance);
        Ok(Self { awaits_call, ..Self::new(config, call::recorded(root, instance)?, root)? })
    }

    /// Identifies the base, whatever its wrapping. `None` if it is empty.
    pub fn digest(&self) -> Option<String> {
        (!self.base.is_empty()).then(|| digest(self.base.iter().map(|input| &input.digest)))
    }

    pub fn all(&self) -> Vec<Input> {
        [&self.base[..], &self.layer].concat()
    }
}
