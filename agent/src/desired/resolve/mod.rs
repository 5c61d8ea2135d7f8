//! Documents → a spec → what the node should be. It fetches and looks, and changes nothing.

pub mod authorities;
mod contents;
mod homes;
mod issued_kubeconfig;
mod means;
mod merged;
mod restored;
mod vars;

pub use homes::withdraw_ssh_keys;
pub use means::{Means, Opening};
pub use merged::{Configuration, Merged, Secrecy};
pub use restored::restored;
pub use vars::environment_of;

use crate::base::error::Result;
use crate::base::parallel::both;
use crate::config::spec::Spec;
use crate::desired::disks::units;
use crate::desired::kube::Configured;
use crate::desired::model::{Desired, Fetched, Item, Recipe, recipes};
use crate::desired::node;
use crate::desired::unit_links::unit_links;
use crate::host::Root;

/// `image` is the root as `Rules::image` gives it.
pub fn desired(spec: &Spec, means: &Means, image: &Root) -> Result<Desired> {
    let on_image = contents::ciphertexts_on_image(spec, image)?;
    contents::check_patterns(spec, &on_image, means)?;
    let recipes = recipes(spec, &on_image);
    let opener = vars::Opener::new(means.aws, means.copies);
    let fetch = || contents::fetch(&recipes, &opener, means);
    let discover = || node::discover(spec, means.aws);
    let configure = || node::configure(spec, &discover()?, image);
    let (fetched, configured) = match &spec.cluster {
        // There is nothing to look up, and so nothing to overlap.
        None => (fetch()?, configure()),
        Some(_) if recipes.iter().any(|recipe| recipe.file.is_archive()) => {
            let (fetched, discovered) = both(fetch, discover);
            let fetched = fetched?;
            let mut with_members = spec.clone();
            // An archive may bring kubelet itself, or its certificates.
            let members = recipes.iter().zip(&fetched).flat_map(|(recipe, fetched)| recipe.members_as_files(fetched));
            with_members.files.splice(0..0, members);
            (fetched, discovered.and_then(|discovered| node::configure(&with_members, &discovered, image)))
        }
        Some(_) => {
            let (fetched, configured) = both(fetch, configure);
            (fetched?, configured)
        }
    };
    let is_unopened_archive = |(recipe, fetched): (&Recipe, &Fetched)| {
        recipe.file.is_archive() && fetched.members.is_none() && image.exists(recipe.file.path.as_str())
    };
    let is_partial = configured.is_err() || recipes.iter().zip(&fetched).any(is_unopened_archive);
    let mut configured = match configured {
        Ok(configured) => configured,
        Err(error) if means.is_workstation => {
            tracing::warn!("kubelet's and containerd's files are left out: {error}");
            Configured::default()
        }
        Err(error) => return Err(error),
    };
    configured.files.extend(spec.kernel.files());
    if !spec.disks.is_empty() {
        let is_taken = |path: &str| spec.files.iter().any(|file| file.path.as_str() == path);
        configured.files.extend(units::files(&spec.disks(), &node::agent_path(image), is_taken));
    }
    let files = recipes.iter().zip(fetched).map(|(recipe, fetched)| (&*recipe.file, &recipe.place, fetched));
    let mut desired = Desired { is_partial, ..Desired::new(spec, files.collect(), configured)? };
    opener.complete(&mut desired, &spec.vars, means)?;
    desired.startup.opened = opener.values();
    if !spec.disks.is_empty() {
        let (path, target) = units::link();
        desired.items.push(Item::generated_link(path, target));
    }
    desired.items.extend(authorities::anchors(image, &desired.items)?);
    desired.items.extend(issued_kubeconfig::mended(image, &desired.items)?);
    desired.items.extend(unit_links(image, &spec.units, &desired.items)?);
    homes::add_ssh_keys(image, &spec.users, &mut desired.items)?;
    homes::warn_of_new_folders(image, &spec.users, &desired.items)?;
    Ok(desired)
}

/// Only the files, folders, links and commands that the documents list. Nothing is generated, so nothing is looked up.
pub fn listed(spec: &Spec, means: &Means, image: &Root) -> Result<Desired> {
    let recipes = recipes(spec, &contents::ciphertexts_on_image(spec, image)?);
    let fetched = contents::fetch(&recipes, &vars::Opener::new(means.aws, means.copies), means)?;
    let files = recipes.iter().zip(fetched).map(|(recipe, fetched)| (&*recipe.file, &recipe.place, fetched));
    Desired::new(spec, files.collect(), Configured::default())
}
