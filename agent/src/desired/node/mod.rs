//! Gathers what kubelet's and containerd's files depend on, from AWS and from the image. It changes nothing.

mod addresses;
mod hardware;
mod image;
mod lookup;
mod overlay;
mod unit;

pub use image::agent_path;
pub use lookup::{Discovered, discover};

use crate::base::error::{Error, Result};
use crate::base::problem::Problems;
use crate::base::warn::warn_of;
use crate::config::spec::{Auth, Authority, Spec};
use crate::desired::kube::{self, Configured, Membership};
use crate::desired::task::Task;
use crate::host::Root;
use overlay::Overlay;

/// Fails with every problem at once. Warnings are logged.
pub fn configure(spec: &Spec, found: &Discovered, root: &Root) -> Result<Configured> {
    let mut configured = configure_cluster(spec, found, root)?;
    configured.files.extend(kube::systemd_files(spec));
    configured.files.extend(kube::proxy_dropins(spec, found.details.as_ref()));
    if spec.resolver.is_given() {
        configured.tasks.push(Task::restart_resolver());
    }
    Ok(configured)
}

fn configure_cluster(spec: &Spec, found: &Discovered, root: &Root) -> Result<Configured> {
    let Some(details) = &found.details else { return Ok(kube::without_cluster(spec)) };
    let overlay = Overlay::new(spec, root);
    let mut problems = Problems::default();
    warn_of_missing_credentials(spec, &overlay, &mut problems);
    let image = image::survey(spec, &overlay, &found.given)?;
    let configured = kube::configure(spec, details, &image, &mut problems);
    if problems.has_errors() {
        return Err(Error::Config(problems));
    }
    warn_of(problems.iter());
    Ok(configured)
}

/// The Node's name. Ask once the pre hooks have run: one of them may set the host name.
pub fn name(membership: &Membership) -> Result<String> {
    if let Some(name) = &membership.node_name {
        return Ok(name.clone());
    }
    host_name()
}

pub fn host_name() -> Result<String> {
    Ok(Root::new(None)?.text("/proc/sys/kernel/hostname")?.trim().to_lowercase())
}

pub fn authority(cluster: &Membership, root: &Root) -> Result<Vec<u8>> {
    root.read(cluster.ca_file.as_str())?.ok_or_else(|| {
        Error::failed(format!(
            "the cluster's CA file {} does not exist; deliver it in `files`, or correct cluster.caFile",
            cluster.ca_file
        ))
    })
}

fn warn_of_missing_credentials(spec: &Spec, overlay: &Overlay, problems: &mut Problems) {
    let Some(cluster) = &spec.cluster else { return };
    let mut files = match &cluster.auth {
        Auth::Command => return,
        Auth::Eks => Vec::new(),
        Auth::BootstrapToken { token_file } => vec![("auth.tokenFile", token_file)],
        Auth::ClientCertificate { cert_file, key_file } => {
            vec![("auth.certFile", cert_file), ("auth.keyFile", key_file)]
        }
    };
    if let Some(Authority::File(ca_file)) = &cluster.authority {
        files.push(("caFile", ca_file));
    }
    for (field, path) in files.into_iter().filter(|(_, path)| !overlay.has(path.as_str())) {
        let message = format!(
            "cluster.{field} names {path}, which is neither on the image nor delivered; \
             add it to `files`, unless a pre hook makes it"
        );
        problems.warn(&cluster.place, message);
    }
}
