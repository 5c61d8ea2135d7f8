//! Documents → their layers, merged → a spec.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::problem::{Place, Problem, Problems};
use crate::base::warn::warn_of;
use crate::config::spec::{Extent, FactSource, Field, Hooks, Layer, Merge, Source, Spec, merge_all};
use crate::desired::given::{Documents, nodeadm};
use crate::desired::model::{Audience, Startup};
use crate::host::Root;
use crate::remote::load::{Loaded, Loader, Seen, merge_vars};

pub struct Merged {
    pub layer: Layer,
    /// As in `Loaded`.
    pub as_written: Vec<Layer>,
    pub problems: Problems,
    /// Every document that is included, both as written and as filled in.
    pub included: Vec<Source>,
    /// Covers every document.
    pub digest: String,
    pub count: usize,
    pub secrecy: Secrecy,
    pub documents: Vec<Seen>,
    awaits_call: bool,
    /// Those of the user data around the documents, which its reader has logged.
    shortfalls: Vec<Problem>,
}

pub struct Configuration {
    pub spec: Spec,
    pub documents: Vec<Seen>,
    pub digest: String,
    pub secrecy: Secrecy,
    /// Its `cluster` section is put off until a script calls bootstrap.sh.
    pub awaits_call: bool,
}

/// Which documents hold what, by their origins. Entries count that are overridden, or that an `if` leaves out.
#[derive(Default)]
pub struct Secrecy {
    /// `Layer::secret_contents`.
    pub secrets: BTreeSet<Arc<str>>,
    /// `Layer::credentials`.
    pub credentials: BTreeSet<Arc<str>>,
    /// `Layer::may_have_unmarked_secret`. An Ignition config is merged with its children, so it may be any of them.
    pub is_ignition_secret: bool,
}

impl Secrecy {
    fn of<'a>(layers: impl Iterator<Item = &'a Layer>) -> Self {
        let mut all = Self::default();
        for layer in layers {
            all.secrets.extend(layer.secret_contents().into_iter().map(|place| place.origin));
            all.credentials.extend(layer.credentials().into_iter().map(|place| place.origin));
            all.is_ignition_secret |= layer.may_have_unmarked_secret();
        }
        all
    }
}

impl Merged {
    /// `known` gets what can be told on the way, so that even a failure can be acted on.
    pub fn load(loader: &Loader, documents: &Documents, facts: &dyn FactSource, known: &mut Audience) -> Result<Self> {
        let read = loader.read(documents.inputs())?;
        let network = read.network();
        let mut early = Startup::default();
        // A hook that was only half understood is not safe to run.
        if !read.problems.has_errors() && read.layers.iter().any(|layer| layer.hooks.get().is_some()) {
            early = hooks_before_includes(&read, facts)?;
        }
        *known = Audience::from(&Startup { environment: network.environment(), network, ..early });
        for metadata in read.layers.iter().filter_map(|layer| layer.metadata.get()) {
            known.metadata.merge(metadata.clone());
        }

        let loaded = loader.follow(read)?;
        let digest = loaded.digest();
        let count = loaded.layers.len();
        let Loaded { layers, as_written, mut problems, mut included, documents: seen, .. } = loaded;
        included.extend(layers.iter().flat_map(|layer| layer.include.entries()).map(|include| include.source.clone()));
        let secrecy = Secrecy::of(layers.iter().chain(&as_written));
        let mut layer = merge_all(layers);
        layer.image.is_edited_by_scripts = Field::of(documents.scripts_edit_settings.then_some(()), &Place::default());
        if let Some(hooks) = layer.hooks.get() {
            hooks.check_reboots(documents.unfinished_script.as_ref(), &mut problems);
        }
        known.metadata = layer.metadata.clone().or_default();
        known.reporters = layer.reporters();
        Ok(Self {
            layer,
            as_written,
            problems,
            included,
            digest,
            count,
            secrecy,
            documents: seen,
            awaits_call: documents.awaits_call,
            shortfalls: documents.shortfalls.clone(),
        })
    }

    /// Warnings are logged.
    pub fn check(self, mut extent: Extent, root: &Root, facts: &dyn FactSource) -> Result<Configuration> {
        let Self { mut layer, mut problems, documents, digest, secrecy, mut awaits_call, shortfalls, .. } = self;
        let cluster_place = layer.cluster.located().map(|cluster| &cluster.place);
        let kubelet_place = layer.kubelet.located().map(|kubelet| &kubelet.place);
        if let Some(place) = cluster_place.or(kubelet_place)
            && nodeadm::owns_kubelet(root)
        {
            let message = "nodeadm owns kubelet on this image; to hand it to nodeboot, install the package and enable \
                           nodeboot.service, or disable nodeadm-config.service and nodeadm-run.service";
            return Err(Error::config(place, message));
        }
        // Until the call comes, what depends on the cluster is neither missing nor of any use.
        awaits_call &= layer.cluster.get().is_none_or(|cluster| cluster.name.is_unset() && cluster.auth.is_unset());
        if awaits_call {
            extent = Extent::Partial;
            awaits_call = std::mem::replace(&mut layer.cluster, Field::Unset).get().is_some();
        }
        let mut spec = Spec::new(layer, extent, facts, &mut problems)?;
        spec.shortfalls.extend(shortfalls);
        warn_of(problems.iter());
        Ok(Configuration { spec, documents, digest, secrecy, awaits_call })
    }
}

/// If an include cannot be loaded, the failure hooks run with only the vars of the documents that were given.
fn hooks_before_includes(read: &Loaded, facts: &dyn FactSource) -> Result<Startup> {
    let is_written = read.layers.iter().any(|layer| layer.pending.written.is_some());
    let chosen = if is_written {
        Some(read.chooser(facts, Extent::Whole).choose(&read.layers, &mut Problems::default())?)
    } else {
        None
    };
    let layers = chosen.as_ref().unwrap_or(&read.layers);
    let mut hooks = Hooks::default();
    for layer_hooks in layers.iter().filter_map(|layer| layer.hooks.get()) {
        hooks.merge(layer_hooks.clone());
    }
    Ok(Startup::with_hooks(&hooks, &merge_vars(layers.iter())))
}
