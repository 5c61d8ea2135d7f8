//! Documents → a spec → what the node should be. It fetches and looks, and changes nothing.

mod contents;
mod documents;
mod homes;
mod merged;
mod stored;

pub use contents::{Means, Opening};
pub use documents::{Documents, base_of};
pub use merged::{Configuration, Merged};
pub use stored::{applied_startup, restored};

use crate::desired::{Desired, recipes};
use crate::error::Result;
use crate::host::{Root, install};
use crate::kube::Configured;
use crate::node;
use crate::parallel::both;
use crate::spec::Spec;

/// `image` is the root as `Rules::image` gives it.
pub fn desired(spec: &Spec, means: &Means, image: &Root) -> Result<Desired> {
    let recipes = recipes(spec, &contents::ciphertexts_on_image(spec, image)?);
    let fetch = || contents::fetch(&recipes, means);
    let configure = || node::configure(spec, &node::discover(spec, means.aws)?, image);
    // Without a cluster there is nothing to look up, and so nothing to overlap.
    let (fetched, configured) = if spec.cluster.is_some() { both(fetch, configure) } else { (fetch(), configure()) };
    let (fetched, is_partial) = (fetched?, configured.is_err());
    let mut configured = configured.or_else(|error| match means.is_workstation {
        true => {
            tracing::warn!("kubelet's and containerd's files are left out: {error}");
            Ok(Configured::default())
        }
        false => Err(error),
    })?;
    configured.files.extend(spec.kernel.files());
    let files = recipes.iter().zip(fetched).map(|(recipe, fetched)| (&*recipe.file, &recipe.place, fetched));
    let mut desired = Desired { is_partial, ..Desired::new(spec, files.collect(), configured)? };
    desired.items.extend(install::unit_links(image, &spec.units, &desired.items)?);
    homes::add_ssh_keys(image, &spec.users, &mut desired.items)?;
    homes::warn_of_new_folders(image, &spec.users, &desired.items)?;
    Ok(desired)
}
