//! A folder on the workstation → objects in S3, and the stub that pins them.

mod artifact;
mod bundle;
mod destination;
mod exposure;
mod files;
#[cfg(target_os = "linux")]
pub mod install;
mod keys;
mod progress;
mod stub;
mod upload;

pub use destination::{CONTENT_FOLDER, Destination};
pub use files::{seal_files, unseal_files};

use crate::aws::Aws;
use crate::error::{Error, Result};
use crate::load::{self, Checked, Config};
use crate::problem::Place;
use artifact::Artifact;
use bundle::Bundle;
use keys::Keyring;

/// Gives the stub. Nothing is uploaded until the whole configuration has passed its checks.
pub fn pack(file: &str, to: &Destination, default_key: Option<&str>) -> Result<String> {
    let aws = Aws::on_workstation()?;
    let config = Config::open_local(file)?;
    if !config.for_cloud_init.is_empty() {
        let advice = "make it a hook, or put it beside the stub in MIME user data";
        return Err(Error::config(&Place::whole(file), format!("cloud-init cannot run a part from S3; {advice}")));
    }
    if config.inputs.is_empty() {
        return Err(Error::config(&Place::whole(file), "there is nothing in it to pack; check the path"));
    }
    let inputs = config.inputs.clone();
    let Checked { mut problems, merged, .. } = load::check_config(config, &aws)?;
    if problems.has_errors() {
        return Err(Error::Config(problems));
    }
    let mut bundle = Bundle::gather(inputs, &aws, &mut problems)?;
    exposure::check(bundle.files(), &merged, default_key, &mut problems);
    let settings = stub::settings(&merged, &mut problems)?;
    if problems.has_errors() {
        return Err(Error::Config(problems));
    }
    problems.iter().for_each(|warning| tracing::info!("{warning}"));

    let mut keyring = Keyring::new(&aws, to, merged.kms.clone().or_default(), default_key);
    let artifacts = bundle.files_mut().filter_map(|file| artifact::detach(file, &merged, to, &mut keyring).transpose());
    let artifacts = artifacts.collect::<Result<Vec<_>>>()?;
    let document = Artifact::of_bytes(bundle.text()?.as_bytes())?;
    upload::upload(&aws, to, &artifacts, &document)?;
    Ok(stub::text(to, &document, &settings))
}
