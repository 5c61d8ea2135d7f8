//! A stub that `apply` puts in the place of a node's own.

use super::part::Part;
use super::{agents, ignition};
use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::config::format::{self, nodeconfig};
use crate::config::yaml::key::Key;
use crate::remote::load::{Input, ParsedUserData};

pub fn is_packed(config: &ParsedUserData) -> bool {
    inputs_of(config).is_ok_and(|inputs| inputs.iter().any(names_a_revision))
}

/// `pack` and the Terraform module give each stub a `metadata.revision`, or a channel that has one.
fn names_a_revision(input: &Input) -> bool {
    metadata(input, "revision").or_else(|| native_field(input, "channel", "source")).is_some()
}

/// Whether it was written to be user data, and so is not just a few settings that were meant as a layer.
pub fn is_user_data(config: &ParsedUserData) -> bool {
    let is_stub = |input: &Input| input.document.text.starts_with("#!") || is_named(input);
    inputs_of(config).is_ok_and(|inputs| inputs.iter().any(is_stub))
}

/// The documents in user data that `apply` has been given, less any loader. `origin` names it.
pub fn take(config: &ParsedUserData, origin: &str) -> Result<Vec<Input>> {
    if let Some(part) = config.for_cloud_init.iter().find(|part| agents::pinned_by(part).is_empty()) {
        let message = "this is for cloud-init, and `apply` cannot run it; make it a hook";
        return Err(Error::config(&Place::whole(part.origin.clone()), message));
    }
    let inputs = inputs_of(config)?;
    let refusal = |why: &str| Error::config(&Place::whole(origin), why);
    if inputs.is_empty() {
        return Err(refusal(
            "there is nothing in it for nodeboot; give `apply` what `nodeboot pack` or the Terraform module printed",
        ));
    }
    if !is_user_data(config) {
        return Err(refusal(
            "this is no stub, since it has neither `metadata` nor the line #!/usr/bin/nodeboot; \
             to put it on top of the node's configuration, give it as --config",
        ));
    }
    Ok(inputs)
}

/// An Ignition config that carries a stub is only its wrapping.
pub fn inputs_of(config: &ParsedUserData) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for input in &config.inputs {
        match ignition::carried(&input.document, ignition::OWN_USER_DATA) {
            None => inputs.push(input.clone()),
            carried => inputs.extend(ignition::unpack_user_data(carried)?),
        }
    }
    Ok(inputs)
}

/// `new` stands where the first of those that it replaces stood, so every other document keeps its rank.
pub fn replace(parts: Vec<Part>, new: Vec<Part>) -> Vec<Part> {
    let mut parts = Vec::from_iter(parts.into_iter().flat_map(apart_from_node_configs));
    let has_node_config =
        new.iter().flat_map(|part| apart_from_node_configs(part.clone())).any(|part| is_node_config(&part));
    let name = new.iter().find_map(|part| metadata(&part.input, "name"));
    let has_that_name = |part: &Part| name.is_some() && metadata(&part.input, "name") == name;
    let is_packed = |part: &Part| names_a_revision(&part.input);
    let is_given =
        |part: &Part| !part.input.is_call && !part.input.document.origin.starts_with(nodeconfig::DROPIN_FOLDER);
    let is_given_besides_node_config = |part: &Part| is_given(part) && !is_node_config(part);

    // Documents that were written by hand beside a packed stub stay, as does the stub of another name.
    let is_replaced: &dyn Fn(&Part) -> bool = if has_node_config {
        &is_given
    } else if parts.iter().any(has_that_name) {
        &has_that_name
    } else if parts.iter().any(is_packed) {
        &is_packed
    } else {
        &is_given_besides_node_config
    };
    // EKS and Karpenter put their NodeConfig after what the user gives them.
    let position = parts.iter().position(is_replaced).or(parts.iter().position(|part| !part.input.is_call));
    let position = position.unwrap_or(parts.len());
    parts.retain(|part| !is_replaced(part));
    parts.splice(position..position, new);
    parts
}

/// One text may hold a NodeConfig and a stub, of which only one is to be replaced.
pub fn apart_from_node_configs(part: Part) -> Vec<Part> {
    if !part.input.document.text.contains("NodeConfig") || is_node_config(&part) {
        return vec![part];
    }
    let pieces = format::parts(&part.input.document);
    if !pieces.iter().any(nodeconfig::is_all_of) {
        return vec![part];
    }
    let inputs = pieces.into_iter().map(|piece| Input::new(piece, part.input.base.clone()));
    Part::all(inputs.collect(), part.role, &part.location)
}

fn is_node_config(part: &Part) -> bool {
    part.input.document.text.contains("NodeConfig") && nodeconfig::is_all_of(&part.input.document)
}

fn is_named(input: &Input) -> bool {
    metadata(input, "name").is_some() || names_a_revision(input)
}

fn metadata(input: &Input, field: &str) -> Option<String> {
    native_field(input, "metadata", field)
}

/// A field of a native document itself. The documents that it includes are not searched.
fn native_field(input: &Input, section: &str, field: &str) -> Option<String> {
    let text = &input.document.text;
    if !text.contains(section) || !text.contains("nodeboot/") {
        return None;
    }
    let key: Key = format!("{section}.{field}").parse().ok()?;
    format::parts(&input.document).iter().rev().find_map(|part| key.take(part.text.as_bytes()).ok())
}
