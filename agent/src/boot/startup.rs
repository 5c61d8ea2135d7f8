//! The part of the configuration that every boot needs. It is stored in the state, so a later release must read it.

use serde::{Deserialize, Serialize};

use super::volatile::Volatile;
use crate::kube::Membership;
use crate::load::Loaded;
use crate::spec::{Entries, Hooks, Kubelet, Merge, Network, Readiness, Reporter, Spec, Timeout, Unit, Wait};

/// All that the steps after `write` need, so that a reboot can do without the configuration.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Startup {
    pub hooks: Hooks,
    /// Added to each command's environment.
    pub environment: Vec<(String, String)>,
    pub network: Network,
    pub report: Entries<Reporter>,
    pub units: UnitOrders,
    pub wait: Wait,
    pub membership: Option<Membership>,
    pub kubelet: KubeletOrders,
    pub volatile: Volatile,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct UnitOrders {
    pub start: Vec<String>,
    /// Those with a new file or drop-in, which may be running without it.
    pub restart: Vec<String>,
    pub stop: Vec<String>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct KubeletOrders {
    /// `None` leaves it to the image.
    pub start: Option<bool>,
    pub ready: Readiness,
    pub timeout: Timeout,
    pub health_url: Option<String>,
}

impl Startup {
    /// What can be taken from the given documents before their includes are loaded.
    pub fn from_stub(read: &Loaded) -> Self {
        let network = read.network();
        let mut startup = Self { environment: crate::net::proxy_environment(&network), network, ..Self::default() };
        // A hook that was only half understood is not safe to run.
        if !read.problems.has_errors() {
            read.layers
                .iter()
                .filter_map(|layer| layer.hooks.get())
                .for_each(|hooks| startup.hooks.merge(hooks.clone()));
        }
        startup
    }

    pub fn new(spec: &Spec) -> Self {
        let (kubelet_unit, units): (Vec<_>, Vec<_>) =
            spec.units.iter().partition(|unit| unit.name == "kubelet.service");
        let names = |wanted: fn(&Unit) -> bool| {
            units.iter().filter(|unit| wanted(unit)).map(|unit| unit.name.clone()).collect()
        };
        let asked = kubelet_unit
            .first()
            .and_then(|unit| if unit.is_masked() { Some(false) } else { unit.start.or(unit.enabled.filter(|on| *on)) });
        let mut kubelet = KubeletOrders { start: asked, ..KubeletOrders::default() };
        if let Some(Kubelet { ready, timeout, .. }) = spec.kubelet {
            kubelet = KubeletOrders { start: asked.or(Some(true)), ready, timeout, health_url: None };
        }
        Self {
            hooks: spec.hooks.clone(),
            environment: spec.environment.shared().chain(crate::net::proxy_environment(&spec.network)).collect(),
            network: spec.network.clone(),
            report: spec.report.clone(),
            units: UnitOrders {
                start: names(|unit| unit.is_started() && !unit.has_files()),
                restart: names(|unit| unit.is_started() && unit.has_files()),
                stop: names(Unit::is_stopped),
            },
            wait: spec.cluster.as_ref().map(|cluster| cluster.wait.clone()).unwrap_or_default(),
            kubelet,
            ..Self::default()
        }
    }
}

impl Default for KubeletOrders {
    fn default() -> Self {
        Self { start: None, ready: Readiness::Healthy, timeout: Kubelet::TIMEOUT, health_url: None }
    }
}
