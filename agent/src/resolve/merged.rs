//! Documents → their layers, merged → a spec.

use super::documents::Documents;
use crate::aws::Aws;
use crate::desired::Startup;
use crate::error::{Error, Result};
use crate::host::Root;
use crate::load::{Loaded, Loader, Seen, nodeadm};
use crate::problem::Problems;
use crate::spec::{Extent, FactSource, Field, Hooks, Layer, Merge, Source, Spec};

pub struct Merged {
    pub layer: Layer,
    pub problems: Problems,
    /// Every document that is included, both as written and as filled in.
    pub included: Vec<Source>,
    /// Covers every document.
    pub digest: String,
    pub count: usize,
    documents: Vec<Seen>,
    awaits_call: bool,
}

pub struct Configuration {
    pub spec: Spec,
    pub documents: Vec<Seen>,
    pub digest: String,
    /// Its `cluster` section is put off until a script calls bootstrap.sh.
    pub awaits_call: bool,
}

impl Merged {
    /// `known` gets what can be told on the way, so that even a failure can be acted on.
    pub fn load(documents: &Documents, aws: &Aws, facts: &dyn FactSource, known: &mut Startup) -> Result<Self> {
        let loader = Loader::new(aws, facts);
        let read = loader.read(documents.all())?;
        let (network, mut hooks) = (read.network(), Hooks::default());
        // A hook that was only half understood is not safe to run.
        for own in read.layers.iter().filter(|_| !read.problems.has_errors()).filter_map(|layer| layer.hooks.get()) {
            hooks.merge(own.clone());
        }
        *known = Startup { environment: network.environment(), network, ..Startup::with_hooks(&hooks) };

        let loaded = loader.follow(read)?;
        let (digest, count) = (loaded.digest(), loaded.layers.len());
        let Loaded { layers, problems, mut included, documents: seen, .. } = loaded;
        included.extend(layers.iter().flat_map(|layer| layer.include.entries()).map(|include| include.source.clone()));
        let layer = Loaded::merge(layers);
        known.report = layer.report.clone().or_default();
        Ok(Self { layer, problems, included, digest, count, documents: seen, awaits_call: documents.awaits_call })
    }

    /// Warnings are logged.
    pub fn check(self, mut extent: Extent, root: &Root, facts: &dyn FactSource) -> Result<Configuration> {
        let Self { mut layer, mut problems, documents, digest, mut awaits_call, .. } = self;
        let place = layer
            .cluster
            .located()
            .map(|cluster| &cluster.place)
            .or(layer.kubelet.located().map(|kubelet| &kubelet.place));
        if let Some(place) = place.filter(|_| nodeadm::owns_kubelet(root)) {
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
        let spec = Spec::new(layer, extent, facts, &mut problems)?;
        problems.iter().for_each(|warning| tracing::warn!("{}", warning.text()));
        Ok(Configuration { spec, documents, digest, awaits_call })
    }
}
