//! A cloud-config, a script or MIME of them goes to S3 byte for byte, for `nodeboot deliver`.

use super::artifact::Artifact;
use super::keys::Keyring;
use super::{PackOptions, name_of_file, upload};
use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::config::format::delivery::Delivery;
use crate::config::spec::Kms;
use crate::config::userdata::delivery::{FOLDER, is_call};
use crate::remote::aws::Aws;
use crate::remote::load::ParsedUserData;
use crate::tools::search::Search;

/// `config` is `bytes`, taken apart.
pub fn pack(file: &str, bytes: &[u8], config: &ParsedUserData, aws: &Aws, options: &PackOptions) -> Result<String> {
    if let Some(why) = objection(bytes, config, options)? {
        return Err(Error::config(&Place::whole(file), why));
    }
    config.warnings.iter().for_each(|warning| tracing::info!("{warning}"));
    let name = options.name.clone().or_else(|| name_of_file(file));
    let to = options.to.of_group(name.as_ref());
    let (artifact, key) = match Keyring::new(aws, &to, name.as_ref(), Kms::default(), options).common_key()? {
        None => {
            tracing::warn!("it goes to S3 as it is; if it holds a token or a password, seal it with --key");
            (Artifact::of_bytes(bytes)?, None)
        }
        Some(key) => (Artifact::sealed(FOLDER, bytes, key)?, Some(key.header.key.clone())),
    };
    upload::upload(aws, &to, &[], &artifact, options.is_dry_run)?;
    Ok(Delivery { source: to.source(&artifact.sha256), sha256: artifact.sha256, key }.stub())
}

fn objection(bytes: &[u8], config: &ParsedUserData, options: &PackOptions) -> Result<Option<String>> {
    let why = if !config.inputs.is_empty() {
        "it has parts for cloud-init and parts for nodeboot, which cannot share an object; make cloud-init's a hook, \
         or pack each kind by itself, and put the parts of both stubs in one MIME user data"
    } else if config.for_cloud_init.iter().any(|part| is_call(&part.text)) {
        "it is a stub already; use it as the user data"
    } else if !options.agents.is_empty() {
        "--agent cannot carry a cloud-config or a script, because cloud-init reads its includes before it runs the \
         loader; bake the agent into the image, or make this a pre hook of a nodeboot document"
    } else if options.revision.is_some() {
        "it goes to cloud-init unchanged, and is no revision of a node, so leave out --revision"
    } else if options.channel.is_some() {
        "it goes to cloud-init, which runs it only once, so no rollout could change it; leave out --channel"
    } else if !options.set.is_empty() {
        "it goes to cloud-init unchanged, so --set has nothing to fill; leave that out"
    } else if options.default_key.is_none() {
        let found = Search::new()?.in_bytes(bytes);
        return Ok(found.map(|found| format!("it holds {found}; pass --key, so that it is sealed")));
    } else {
        return Ok(None);
    };
    Ok(Some(why.into()))
}
