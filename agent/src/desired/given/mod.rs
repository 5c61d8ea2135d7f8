//! The documents that make up a node's configuration.

pub mod agents;
pub mod call;
mod ignition;
mod location;
pub mod nodeadm;
mod part;
pub mod stub;

pub use location::DocumentLocation;
pub use part::{Part, Role};

use crate::base::digest::digest;
use crate::base::error::{Error, Result};
use crate::base::problem::{Place, Problem};
use crate::config::format::delivery::Delivery;
use crate::config::spec::Source;
use crate::config::userdata;
use crate::host::Root;
use crate::remote::aws::Aws;
use crate::remote::load::call::unfinished_script;
use crate::remote::load::{Input, ParsedUserData};

#[derive(Clone, Default)]
pub struct Documents {
    /// In the order that they merge.
    pub parts: Vec<Part>,
    /// Identifies the base as it was read, whatever its wrapping. `None` if it is empty.
    pub digest: Option<String>,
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
    /// The parts beside them that cloud-init will skip.
    pub shortfalls: Vec<Problem>,
    /// See `ImageUse::is_edited_by_scripts`.
    pub scripts_edit_settings: bool,
}

impl Documents {
    /// A call of bootstrap.sh comes first, so that a stub beside it has the last word.
    pub fn new(config: &ParsedUserData, location: &DocumentLocation, call: Option<Input>, root: &Root) -> Result<Self> {
        let given = call.into_iter().chain(config.inputs.clone()).collect();
        let (given, follows_ignition) = ignition::drop_applied_parts(given, root)?;
        let inputs = nodeadm::with_dropins(given, root)?;
        Ok(Self {
            digest: (!inputs.is_empty()).then(|| digest(inputs.iter().map(|input| &input.digest))),
            parts: Part::all(inputs, Role::Base, location),
            follows_ignition,
            unfinished_script: unfinished_script(config),
            agents: agents::sources(config),
            deliveries: Delivery::all(&config.for_cloud_init)?,
            awaits_call: false,
            shortfalls: shortfalls(config, root),
            scripts_edit_settings: config.edits_settings(),
        })
    }

    pub fn of_user_data(config: &ParsedUserData, root: &Root, instance: Option<&str>) -> Result<Self> {
        let awaits_call = call::is_awaited(config, root, instance);
        let call = call::recorded(root, instance)?;
        Ok(Self { awaits_call, ..Self::new(config, &DocumentLocation::UserData, call, root)? })
    }

    /// Reads them as they are now.
    pub fn read(location: &DocumentLocation, aws: &Aws, root: &Root, instance: Option<&str>) -> Result<Self> {
        match location {
            DocumentLocation::UserData => Self::of_user_data(&ParsedUserData::user_data(aws)?, root, instance),
            DocumentLocation::Uri(path) if location.is_gone() => Err(Error::failed(format!(
                "this node was configured from {path}, which is gone; put it back, or name another with `nodeboot run --config URI`"
            ))),
            DocumentLocation::Uri(uri) => Self::new(&ParsedUserData::open(uri, aws)?, location, None, root),
            DocumentLocation::Unknown => Err(Error::failed(
                "this node was configured from a document that cannot be found again; \
                 name it with `nodeboot run --config URI`, after which `apply` reads it there",
            )),
        }
    }

    pub fn inputs(&self) -> Vec<Input> {
        self.parts.iter().map(|part| part.input.clone()).collect()
    }

    /// Adds what `apply` has been given: a stub, a layer or both.
    pub fn with(mut self, given: Vec<Part>) -> Self {
        let (stub, layer): (Vec<_>, Vec<_>) = given.into_iter().partition(|part| part.role == Role::Stub);
        if !stub.is_empty() {
            self.parts = stub::replace(self.parts, stub);
        }
        self.parts.extend(layer);
        self
    }
}

/// Amazon Linux 2's cloud-init runs a script that lacks its `#!` line all the same.
fn shortfalls(config: &ParsedUserData, root: &Root) -> Vec<Problem> {
    let mut all = Vec::from_iter(config.warnings.iter().filter(|warning| warning.is_shortfall()).cloned());
    let is_amazon_linux_2 = || root.text("/etc/os-release").is_ok_and(|text| text.contains("amazon_linux:2\""));
    all.retain(|problem| !(problem.message.ends_with(userdata::NO_SHEBANG) && is_amazon_linux_2()));
    all
}
