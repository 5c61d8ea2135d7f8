//! The documents of a node that has been configured.

use super::{Base, State};
use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::base::warn::warn_of;
use crate::config::spec::{Scheme, Source, TypicalFacts};
use crate::desired::given::Documents;
use crate::host::Root;
use crate::remote::aws::Aws;
use crate::remote::load::{Config, Input, Loader};

impl Documents {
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
