//! The documents that make up a node's configuration.

use crate::aws::Aws;
use crate::digest::digest;
use crate::error::{Error, Result};
use crate::format::delivery::Delivery;
use crate::host::Root;
use crate::load::{Config, Input, Loader, agents, call, ignition, nodeadm};
use crate::problem::Place;
use crate::spec::{Scheme, Source, TypicalFacts};
use crate::state::{Base, State};
use crate::warn::warn_of;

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
            unfinished_script: call::unfinished_script(config),
            agents: agents::sources(config),
            deliveries: Delivery::all(&config.for_cloud_init)?,
            ..Self::default()
        })
    }

    pub fn of_user_data(config: &Config, root: &Root, instance: Option<&str>) -> Result<Self> {
        let awaits_call = call::is_awaited(config, root, instance);
        Ok(Self { awaits_call, ..Self::new(config, call::recorded(root, instance)?, root)? })
    }

    /// Those of a configured node as they are now, with `config` in the place of its layer.
    pub fn of_node(state: &State, config: Option<&str>, aws: &Aws, root: &Root) -> Result<Self> {
        let mut documents = match &state.base {
            Base::UserData => Self::of_user_data(&Config::user_data(aws)?, root, state.instance_id.as_deref())?,
            Base::Uri(path) if path.starts_with('/') && !std::path::Path::new(path).exists() => {
                let advice = "put it back, or name another with `nodeboot run --config URI`";
                return Err(Error::failed(format!("this node was configured from {path}, which is gone; {advice}")));
            }
            Base::Uri(uri) => Self::new(&Config::open(uri, aws)?, None, root)?,
            Base::Unknown => {
                return Err(Error::failed(
                    "this node was configured from a document that cannot be found again; \
                     name it with `nodeboot run --config URI`, after which `apply` reads it there",
                ));
            }
        };
        if documents.base.is_empty() && state.base == Base::UserData {
            return Err(Error::failed("the user data no longer has anything for nodeboot; put it back"));
        }
        documents.layer = match config {
            Some(uri) if base_of(uri) == state.base => Vec::new(),
            Some(uri) => layer(uri, aws)?,
            None if state.base == Base::UserData && state.user_data != documents.digest() => Vec::new(),
            None => state.layer.iter().map(Input::from).collect(),
        };
        Ok(documents)
    }

    /// Identifies the base, whatever its wrapping. `None` if it is empty.
    pub fn digest(&self) -> Option<String> {
        (!self.base.is_empty()).then(|| digest(self.base.iter().map(|input| &input.digest)))
    }

    pub fn all(&self) -> Vec<Input> {
        [&self.base[..], &self.layer].concat()
    }
}

/// Where a `--config` can be found again. A URL that holds a credential is not kept.
pub fn base_of(uri: &str) -> Base {
    let source = Source::new(uri);
    match std::path::absolute(uri).ok().filter(|path| path.exists() || source.scheme() == Scheme::Relative) {
        Some(path) if uri != "-" && path.is_file() && !path.starts_with("/dev") => {
            Base::Uri(path.display().to_string())
        }
        None if source.to_string() == uri => Base::Uri(uri.into()),
        _ => Base::Unknown,
    }
}

/// It is kept in the state as it is, and so may hold no secret.
fn layer(uri: &str, aws: &Aws) -> Result<Vec<Input>> {
    let config = Config::open(uri, aws)?;
    warn_of(&config.warnings);
    if let Some(part) = config.for_cloud_init.first() {
        return Err(Error::config(
            &Place::whole(part.origin.clone()),
            "this is for cloud-init, and `apply` cannot run it; make it a hook",
        ));
    }
    let loader = Loader::new(aws, &TypicalFacts).offline();
    let read = loader.read(config.inputs.clone())?;
    let mut places: Vec<_> =
        read.documents.iter().filter(|seen| seen.is_secret).map(|seen| Place::whole(seen.origin.as_str())).collect();
    let keys = config.inputs.iter().filter(|input| input.document.text.contains("PRIVATE KEY-----"));
    places.extend(read.layers.iter().flat_map(|layer| layer.inline_secrets()));
    places.extend(keys.map(|input| Place::whole(input.document.origin.clone())));
    // A document in a data URL is a part of the layer's own text.
    let below = loader.follow(read).unwrap_or_default();
    let included = below.layers.iter().chain(&below.as_written).flat_map(|layer| layer.inline_secrets());
    places.extend(included.filter(|place| place.origin.starts_with("data:")));
    match places.first() {
        Some(place) => Err(Error::config(
            place,
            "a layer is kept on the node's disk, so it may hold no inline secret; seal it with `nodeboot seal`, or name a source",
        )),
        None => Ok(config.inputs),
    }
}
