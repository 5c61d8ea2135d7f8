//! A folder on the workstation → objects in S3, and the stub that pins them.

mod agents;
mod artifact;
mod bundle;
mod channel;
mod destination;
mod exposure;
mod keys;
mod loader;
mod progress;
mod stub;
mod upload;
mod whole;

use std::path::{Path, PathBuf};

pub use agents::agents_of_release;
pub use destination::{CONTENT_FOLDER, Destination};
pub use keys::SealingKey;
pub use loader::Provisioner;

use crate::base::error::{Context, Error, Result};
use crate::base::limits::USER_DATA_BYTES;
use crate::base::problem::{Place, Problems};
use crate::config::spec::{Assignment, Designation, Extent, Layer};
use crate::remote::aws::Aws;
use crate::remote::channel::Pin;
use crate::remote::load::{self, Checked, ParsedUserData, check_ciphertext, is_ciphertext, local_path};
use artifact::Artifact;
use bundle::Bundle;
use keys::Keyring;

pub struct PackOptions {
    pub to: Destination,
    pub name: Option<Designation>,
    pub revision: Option<Designation>,
    pub default_key: Option<String>,
    pub channel: Option<Designation>,
    /// For the channel. The first of them signs.
    pub signing_keys: Vec<String>,
    pub extent: Extent,
    pub set: Vec<Assignment>,
    /// With any, the user data has a loader.
    pub agents: Vec<PathBuf>,
    pub provisioner: Provisioner,
    pub is_dry_run: bool,
    pub profile: Option<String>,
}

/// Gives the user data. Nothing is uploaded until the whole configuration has passed its checks.
pub fn pack(file: &str, options: &PackOptions) -> Result<String> {
    let aws = Aws::on_workstation(options.profile.clone(), None);
    let (mut config, bytes) = ParsedUserData::open_local_with_bytes(file)?;
    if !config.for_cloud_init.is_empty() {
        return whole::pack(file, &bytes, &config, &aws, options);
    }
    if config.inputs.is_empty() {
        return Err(Error::config(&Place::whole(file), "there is nothing in it to pack; check the path"));
    }
    config.set(&options.set);
    let inputs = config.inputs.clone();
    let Checked { mut problems, mut merged, as_written, .. } = load::check_config(config, &aws, options.extent)?;
    if problems.has_errors() {
        return Err(Error::Config(problems));
    }
    load::keep_fixed_reporters(&mut merged, &as_written);
    let mut bundle = Bundle::of_inputs(inputs, &load::fixed_vars(&as_written), &aws, &mut problems)?;
    bundle.mark_secret_files(&merged);
    let kms = merged.kms.clone().or_default();
    check_sources(&bundle, &merged, &mut problems);
    for section in bundle.layers().filter_map(|layer| layer.channel.located()) {
        problems.error(&section.place, "only a stub has a `channel`; pack the node's own document, with --channel");
    }
    if kms.key.get().is_none() && options.default_key.is_none() {
        exposure::check(&bundle, &merged, &mut problems)?;
    }
    let agents = agents::read(&options.agents, &mut problems);
    let settings = stub::settings(&merged, &mut problems)?;
    if problems.has_errors() {
        return Err(Error::Config(problems));
    }
    problems.iter().for_each(|warning| tracing::info!("{warning}"));

    let publisher = channel::publisher(&aws, options)?;
    let written = merged.metadata.clone().or_default();
    let name = options.name.clone().or(written.name.into_value()).or_else(|| name_of_file(file));
    let to = &options.to.of_group(name.as_ref());
    let mut keyring = Keyring::new(&aws, to, name.as_ref(), kms, options);
    let mut artifacts = Vec::new();
    for layer in bundle.layers_mut() {
        layer.try_edit_sources(|file| {
            artifact::detach(file, &merged, to, &mut keyring).map(|detached| artifacts.extend(detached))
        })?;
    }
    let text = bundle.text()?;
    let key = keyring.common_key()?;
    let document = match key {
        Some(key) => Artifact::sealed("the document", text.as_bytes(), key)?,
        None => Artifact::of_bytes(text.as_bytes())?,
    };
    let revision = options.revision.clone().or(written.revision.into_value());
    let revision = revision.unwrap_or_else(|| Designation::of_hash(&document.sha256.to_string()));
    let data_key = key.map(|key| key.header.to_base64()).transpose().context(|| "cannot write the stub".into())?;
    let pin = Pin { name, revision, source: to.source(&document.sha256), sha256: document.sha256.clone(), data_key };
    // A channel's user data must be the same for every revision.
    let (mut user_data, revision) = match &publisher {
        Some(publisher) => (stub::following(&publisher.section(), pin.name.as_ref(), &settings), None),
        None => (stub::pinning(&pin, &settings), Some(&pin.revision)),
    };
    if !agents.is_empty() {
        let designations = (pin.name.as_ref(), revision);
        user_data = loader::user_data(&user_data, &agents, to, &merged, designations, options.provisioner)?;
    }
    if user_data.len() > USER_DATA_BYTES {
        return Err(Error::config(&Place::whole("the stub"), stub::TOO_LARGE));
    }
    artifacts.extend(agents.into_values());
    upload::upload(&aws, to, &artifacts, &document, options.is_dry_run)?;
    if let Some(publisher) = &publisher {
        channel::publish(publisher, &pin, options.is_dry_run)?;
    }
    Ok(user_data)
}

fn name_of_file(file: &str) -> Option<Designation> {
    Designation::like(Path::new(file).file_stem()?.to_str()?)
}

/// What `validate` lets pass, since it may serve a node that has the folder.
fn check_sources(bundle: &Bundle, merged: &Layer, problems: &mut Problems) {
    for file in bundle.layers().flat_map(Layer::sources).filter(|file| !file.skip) {
        let path = &file.path;
        if local_path(&file).is_some_and(|local| local.to_string_lossy().contains("{{")) {
            let advice = "list each with an `if`, or upload them and name them by URL";
            problems.error(&file.place, format!("{path}: a local source cannot be chosen by a fact; {advice}"));
        }
        if is_ciphertext(&file, merged)
            && let Some(bytes) = artifact::inline(&file)
        {
            problems
                .check(&file.place, check_ciphertext(bytes.expose(), &file).map_err(|why| format!("{path}: {why}")));
        }
    }
}
