//! What one run leaves for the next. These are stored formats: a later release must read them all.

use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::host::store::to_json;
use crate::host::write::Ledger;
use crate::host::{Root, Staging, Store, paths};
use crate::kube::Membership;
use crate::load::Loaded;
use crate::spec::{
    Directory, Entries, File, Hooks, Kubelet, Link, Merge, Network, Readiness, Reporter, Spec, Timeout, Unit, Wait,
};

const VERSION: u32 = 1;

/// It exists only once the write step is complete, and belongs to one instance.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct State {
    pub instance_id: Option<String>,
    /// The digest of the documents that were given, without their includes.
    pub input: String,
    /// The same, of the user data at that time.
    pub user_data: Option<String>,
    pub config_digest: String,
    /// `None` where it would hold a secret. The configuration is then loaded on each boot.
    pub startup: Option<Startup>,
    /// What happens once for an instance, and has: `pre/NAME` and `post/NAME` for hooks, and `Once`.
    #[serde(default)]
    pub done: BTreeSet<String>,
}

/// Entries of `State::done`.
pub(super) mod once {
    pub const UNITS: &str = "units";
    pub const LATE_UNITS: &str = "late-units";
    pub const CLOUD_INIT: &str = "cloud-init";
    /// Only until the instance leaves the pool.
    pub const WARM: &str = "warm";
}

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

/// What lives under /run. A file with no source is restored from its copy in `paths::COPIES`.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Volatile {
    pub files: Vec<File>,
    pub directories: Vec<Directory>,
    pub links: Vec<Link>,
}

/// What has happened since the machine last started.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Session {
    has_begun: bool,
    input: Option<String>,
    /// The files under /run are in place.
    pub has_files: bool,
    /// Files were written that a running containerd or kubelet has not read.
    pub has_new_config: bool,
    /// Hooks with `when: boot`.
    pub done: BTreeSet<String>,
    pub verdict: Option<Verdict>,
    /// The verdict is only that the node waits in a warm pool.
    pub is_warm: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Verdict {
    pub exit_status: u8,
    pub text: String,
}

impl State {
    pub fn new(instance_id: Option<String>, input: String, user_data: Option<String>) -> Self {
        Self { instance_id, input, user_data, config_digest: String::new(), startup: None, done: BTreeSet::new() }
    }

    pub fn read(root: &Root) -> Result<Option<Self>> {
        read(root, paths::STATE)
    }

    pub fn record(&mut self, done: &str, store: &Store) -> Result<()> {
        self.done.insert(done.into());
        store.put_durably(paths::STATE, &encode(self)?)
    }

    pub fn unrecord(&mut self, done: &str, store: &Store) -> Result<()> {
        self.done.remove(done);
        store.put_durably(paths::STATE, &encode(self)?)
    }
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
            spec.units.iter().partition(|unit| unit.name == super::kubelet::UNIT);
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
            environment: spec.eks.shared_variables().chain(crate::net::proxy_environment(&spec.network)).collect(),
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

impl Volatile {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.directories.is_empty() && self.links.is_empty()
    }
}

impl Session {
    pub fn read(root: &Root) -> Result<Self> {
        // In a folder it can outlive a power cut, and nothing in it is worth a failure.
        Ok(read(root, paths::SESSION).unwrap_or_default().unwrap_or_default())
    }

    pub fn about(input: Option<String>) -> Self {
        Self { has_begun: true, input, ..Self::default() }
    }

    pub fn is_new(&self) -> bool {
        !self.has_begun
    }

    pub fn is_about(&self, input: &Option<String>) -> bool {
        self.has_begun && self.input == *input
    }

    pub fn save(&self, store: &Store) -> Result<()> {
        store.put(paths::SESSION, &encode(self)?).map(drop)
    }
}

pub(super) fn read_ledger(root: &Root) -> Result<Ledger> {
    Ok(read(root, paths::LEDGER)?.unwrap_or_default())
}

pub(super) fn read_secret_paths(root: &Root) -> Result<BTreeSet<String>> {
    #[derive(Default, Deserialize)]
    struct Secrets {
        secrets: BTreeSet<String>,
    }
    Ok(read::<Secrets>(root, paths::LEDGER)?.unwrap_or_default().secrets)
}

/// Removes the secrets that the agent wrote, then all its records. Gives the secrets' paths.
pub fn forget(root: &Root) -> Result<Vec<String>> {
    let store = Store::open(root)?;
    let _lock = store.lock(paths::WORK_LOCK)?;
    // First, so that a `clean` that is cut short does not leave a node that is taken for prepared.
    store.remove(paths::STATE)?;
    let mut removed = Vec::new();
    for path in read_secret_paths(root)? {
        if root.inspect(&root.resolve_entry(&path)?)?.is_some_and(|found| found.is_file()) && store.remove(&path)? {
            removed.push(path);
        }
    }
    Staging::sweep(root)?;
    store.remove(paths::STATE_DIRECTORY)?;
    store.remove(paths::RUN_DIRECTORY)?;
    // An image may be taken at any moment from now.
    crate::host::flush_everything(root);
    Ok(removed)
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

pub(super) fn encode(record: &impl Serialize) -> Result<Vec<u8>> {
    to_json(&Versioned { version: VERSION, record })
}

fn read<T: DeserializeOwned>(root: &Root, path: &str) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Version {
        version: u32,
    }
    let Some(bytes) = root.read(path)? else { return Ok(None) };
    let damaged = |error| Error::failed(format!("{path} is damaged ({error}); remove it to start afresh"));
    match serde_json::from_slice::<Version>(&bytes).map_err(damaged)?.version {
        VERSION => serde_json::from_slice(&bytes).map(Some).map_err(damaged),
        other => Err(Error::failed(format!(
            "{path} has format version {other}, and this nodeboot reads {VERSION}; upgrade nodeboot, or remove the file"
        ))),
    }
}
