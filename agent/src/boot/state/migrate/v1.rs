//! The state as the first release wrote it. Its settings are in the document's own form, which never changes.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::v2::{self, StoredStartup};
use crate::base::digest::digest;
use crate::base::error::Result;
use crate::config::spec::{
    Directory, Entries, FetchSettings, Field, File, Hooks, Link, Opaque, Proxy, ProxyReach, Reporter,
};
use crate::config::spec::{Variables, Wait};
use crate::desired::given::DocumentLocation;
use crate::desired::kube::{self, Identity};
use crate::desired::model::{self as desired, Author, Command, KubeletOrders, Restore, UnitOrders};
use crate::desired::task::{Stage, Task, Work};
use crate::host::Root;
use crate::write::manifest::{Addition, Look, Manifest, PriorState, Record};

/// What version 1 had in the place of a manifest.
pub const LEDGER: &str = "/var/lib/nodeboot/ledger.json";
/// Version 1 kept no list of what it generated. Nothing else writes these, and they must go when their setting does.
const GENERATED: [&str; 5] = [
    "/etc/systemd/system/containerd.service.d/20-nodeboot-proxy.conf",
    "/etc/systemd/system/kubelet.service.d/20-nodeboot-proxy.conf",
    "/etc/systemd/system/kubelet.service.d/90-nodeboot-flags.conf",
    "/etc/systemd/system/containerd.service.d/10-soci-snapshotter.conf",
    "/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf",
];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub instance_id: Option<String>,
    pub input: String,
    pub user_data: Option<String>,
    pub config_digest: String,
    pub startup: Option<Startup>,
    #[serde(default)]
    pub done: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Startup {
    hooks: Hooks,
    environment: Vec<(String, String)>,
    network: Network,
    report: Entries<Reporter>,
    units: UnitOrders,
    wait: Wait,
    membership: Option<Membership>,
    kubelet: KubeletOrders,
    volatile: Volatile,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Network {
    proxy: Field<Proxy>,
    fetch: Field<FetchSettings>,
    reach: ProxyReach,
    authorities: Vec<Opaque>,
    variables: Variables,
}

#[derive(Deserialize)]
struct Membership {
    #[serde(flatten)]
    cluster: kube::Membership,
    #[serde(default)]
    preparation: Preparation,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preparation {
    restarts_resolver: bool,
    mounts_bpf: bool,
    before_containerd: Vec<Vec<String>>,
    after_containerd: Vec<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Volatile {
    files: Vec<File>,
    directories: Vec<Directory>,
    links: Vec<Link>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Ledger {
    claimed: BTreeSet<String>,
    secrets: BTreeSet<String>,
    appended: BTreeMap<String, Vec<Addition>>,
}

impl From<State> for v2::State {
    fn from(old: State) -> Self {
        let startup = old.startup.map(desired::Startup::from);
        Self {
            // After `run --config` it had forgotten the user data's hooks, which `apply` would then run again.
            base: if old.user_data.as_ref() == Some(&old.input) {
                DocumentLocation::UserData
            } else {
                DocumentLocation::Unknown
            },
            instance_id: old.instance_id,
            input: old.input,
            user_data: old.user_data,
            config_digest: old.config_digest,
            digests: startup.as_ref().map(desired::Startup::digests).unwrap_or_default(),
            startup: startup.map_or(StoredStartup::NotKept, |startup| StoredStartup::Plain(startup.into())),
            done: old.done,
            ..Self::default()
        }
    }
}

impl From<Startup> for desired::Startup {
    fn from(old: Startup) -> Self {
        let Network { mut proxy, mut fetch, reach, authorities, variables } = old.network;
        if let Some(proxy) = proxy.get_mut() {
            proxy.reach = reach;
        }
        if let Some(fetch) = fetch.get_mut() {
            fetch.authorities = authorities;
            fetch.variables = variables;
        }
        Self {
            environment: old.environment,
            network: crate::config::spec::Network { proxy, fetch },
            report: old.report,
            units: old.units,
            tasks: old.membership.as_ref().map(Membership::tasks).unwrap_or_default(),
            wait: old.membership.is_some().then(|| Command::wait(&old.wait)),
            membership: old.membership.map(|membership| membership.cluster),
            kubelet: old.kubelet,
            volatile: old.volatile.into(),
            ..Self::with_hooks(&old.hooks, &Default::default())
        }
    }
}

impl Membership {
    fn tasks(&self) -> Vec<Task> {
        let Preparation { restarts_resolver, mounts_bpf, before_containerd, after_containerd } = &self.preparation;
        let mut tasks = Vec::new();
        if *restarts_resolver {
            tasks.push(Task::restart_resolver());
        }
        if matches!(self.cluster.identity, Identity::Eks { .. }) {
            tasks.push(Task::new(Stage::BeforeContainerd, Work::Mark(Task::NODEADM_MARKER.into())));
        }
        if *mounts_bpf {
            tasks.push(Task::mount_bpf());
        }
        for (stage, all) in [(Stage::BeforeContainerd, before_containerd), (Stage::AfterContainerd, after_containerd)] {
            tasks.extend(all.iter().map(|words| Task::new(stage, Work::Run(words.clone()))));
        }
        tasks
    }
}

impl From<Volatile> for Vec<desired::Volatile> {
    fn from(Volatile { files, directories, links }: Volatile) -> Self {
        let directories = directories.into_iter().map(|Directory { path, mode, owner, .. }| desired::Volatile {
            path,
            mode,
            owner,
            restore: Restore::Directory,
            origin: None,
        });
        let files = files.into_iter().map(|file| {
            let restore = match file.keeps_contents().then(|| digest([file.path.as_str()])) {
                Some(copy) if !file.encrypted => Restore::Copy(copy),
                copy => Restore::secret(&file, copy),
            };
            desired::Volatile { path: file.path, mode: file.mode, owner: file.owner, restore, origin: None }
        });
        let links = links.into_iter().map(|Link { path, target, hard, owner, .. }| {
            let restore = if hard { Restore::HardLink(target) } else { Restore::Symlink(target) };
            desired::Volatile { path, mode: None, owner, restore, origin: None }
        });
        directories.chain(files).chain(links).collect()
    }
}

/// A damaged ledger counts as none.
pub fn manifest(root: &Root) -> Result<Option<Manifest>> {
    let ledger = root.read(LEDGER)?.and_then(|bytes| serde_json::from_slice::<Ledger>(&bytes).ok());
    Ok(ledger.map(|ledger| ledger.into_manifest(root)))
}

impl Ledger {
    fn into_manifest(self, root: &Root) -> Manifest {
        let mut paths: BTreeMap<String, Record> = BTreeMap::new();
        for path in self.claimed {
            let wanted =
                root.resolve_entry(&path).is_ok_and(|at| at.is_dir() && !at.is_symlink()).then(Look::directory);
            paths.insert(path, Record { wanted, ..Record::default() });
        }
        for (path, additions) in self.appended {
            paths.insert(path, Record { before: PriorState::Same, additions, ..Record::default() });
        }
        for path in GENERATED.into_iter().filter(|path| root.exists(path)) {
            paths.entry(path.into()).or_default().author = Author::Agent;
        }
        for path in self.secrets {
            paths.entry(path).or_default().is_secret = true;
        }
        Manifest { paths, ..Manifest::default() }
    }
}
