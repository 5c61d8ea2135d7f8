//! What one document says. Every format is read into this.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::channel::ChannelSection;
use super::cluster::ClusterSection;
use super::disk::Disk;
use super::field::{Entries, Entry, Field, Located, Merge};
use super::file::{Directory, File, Link};
use super::hook::Hooks;
use super::image::ImageUse;
use super::kernel::Kernel;
use super::kubelet::{KubeletSection, NodeName};
use super::metadata::Metadata;
use super::network::{FetchSettings, Network};
use super::proxy::Proxy;
use super::pull::Pull;
use super::report::Reporter;
use super::secrets::{Decrypt, Kms};
use super::services::{Environment, Resolver};
use super::settings::Containerd;
use super::source::Resource;
use super::trust::TrustAnchor;
use super::unit::Unit;
use super::user::{Group, User};
use super::value::Opaque;
use super::vars::Vars;
use super::written::Pending;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "nodeboot document", description = "The configuration of a node, or one layer of it.")]
pub struct Layer {
    pub api_version: ApiVersion,
    pub kind: DocumentKind,
    /// What the configuration is called in a node's history and status. `pack` fills it in.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub metadata: Field<Metadata>,
    /// Values for `{{ vars.NAME }}` and `if`, by name.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub vars: Field<Vars>,
    /// Native, EKS NodeConfig or Ignition documents. They merge in order, with this document on top.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub include: Field<Entries<Resource>>,
    /// A signed object that names the current revision, which goes on top of this document. `pack --channel` sets this.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub channel: Field<ChannelSection>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub cluster: Field<ClusterSection>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub kms: Field<Kms>,
    /// Patterns for ciphertexts on the image or in `files`. The plaintext lands beside each, less `.enc`.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub decrypt: Field<Entries<Decrypt>>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub files: Field<Entries<File>>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub directories: Field<Entries<Directory>>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub links: Field<Entries<Link>>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub units: Field<Entries<Unit>>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub users: Field<Entries<User>>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub groups: Field<Entries<Group>>,
    /// Mounted before any file is written, and on every later boot.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub disks: Field<Entries<Disk>>,
    /// In force before the pre hooks, and on every later boot.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub kernel: Field<Kernel>,
    /// Certificate authorities, added to the distribution's store before containerd starts.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub trust: Field<Entries<TrustAnchor>>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub kubelet: Field<KubeletSection>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub containerd: Field<Containerd>,
    /// Container images, pulled beside the pre hooks and the wait for the cluster.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub images: Field<Entries<Pull>>,
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub hooks: Field<Hooks>,
    /// Used by the agent, and passed to hooks, containerd and kubelet.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub proxy: Field<Proxy>,
    /// Where the verdict is sent. Those in the user data are told even when nothing else can be loaded.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub report: Field<Entries<Reporter>>,
    /// The deadlines of the agent's own requests.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub fetch: Field<FetchSettings>,
    /// What the Node is called. The default is `privateDnsName` on EKS, and the host name elsewhere.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub node_name: Field<NodeName>,
    /// Variables for systemd services, by the service's name. Those under `default` reach every service, and hooks.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub environment: Field<Environment>,
    /// Settings for systemd-resolved.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub resolver: Field<Resolver>,
    #[serde(skip)]
    pub image: ImageUse,
    #[serde(skip)]
    pub pending: Pending,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub enum ApiVersion {
    #[default]
    #[serde(rename = "nodeboot/v1")]
    V1,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub enum DocumentKind {
    #[default]
    Node,
}

impl Layer {
    pub fn network(&self) -> Network {
        Network { proxy: self.proxy.clone(), fetch: self.fetch.clone() }
    }

    /// Each of `trust`, as the file that it becomes.
    pub fn authorities(&self) -> Entries<File> {
        self.trust.entries().iter().map(|entry| Located::new(entry.file(), &entry.place)).collect()
    }

    pub fn inline_passwords<'a>(&'a self, vars: Option<&'a Vars>) -> impl Iterator<Item = &'a Located<Opaque>> {
        let registries = self.containerd.get().and_then(|containerd| containerd.registries.get());
        registries.into_iter().flat_map(move |registries| registries.inline_passwords(vars))
    }

    /// `disks`, and the one that EKS's formats describe field by field, unless a layer has one of its name.
    pub fn all_disks(&self) -> Entries<Disk> {
        let listed = self.disks.entries();
        let is_replaced = listed.iter().any(|disk| disk.name == ImageUse::DISK);
        let local = if is_replaced { None } else { self.image.local_disk() };
        local.into_iter().chain(listed.iter().cloned()).collect()
    }
}

/// Files, directories and links share their paths, so a later one of any kind displaces an inherited one.
pub(super) fn make_way<'a>(layers: impl DoubleEndedIterator<Item = &'a mut Layer>) {
    // The paths that later layers have, by kind.
    let mut files = HashSet::new();
    let mut directories = HashSet::new();
    let mut links = HashSet::new();
    // The folders that later layers skip with all their archives.
    let mut skipped = HashSet::new();
    // What the last turn found. It joins the sets in the next, so the lowest layer's paths are never hashed.
    let mut found = LayerPaths::default();
    for layer in layers.rev() {
        files.extend(found.files);
        directories.extend(found.directories);
        links.extend(found.links);
        skipped.extend(found.skipped);
        let skips = layer.directories.entries().iter().filter(|entry| entry.skip && entry.source.get().is_none());
        found = LayerPaths {
            skipped: skips.map(|entry| entry.path.to_string()).collect(),
            files: displace(&mut layer.files, |file| file.path.as_str(), &[&directories, &links]),
            directories: displace(
                &mut layer.directories,
                |directory| directory.path.as_str(),
                &[&files, &links, &skipped],
            ),
            links: displace(&mut layer.links, |link| link.path.as_str(), &[&files, &directories]),
        };
    }
}

/// The paths of one layer, by the sets of `make_way` that they join.
#[derive(Default)]
struct LayerPaths {
    files: Vec<String>,
    directories: Vec<String>,
    links: Vec<String>,
    skipped: Vec<String>,
}

/// Drops each entry whose path is in one of the sets `by`. Gives the paths that the list had, less the skipped ones.
fn displace<T: Entry>(list: &mut Field<Entries<T>>, path: fn(&T) -> &str, by: &[&HashSet<String>]) -> Vec<String> {
    let listed = list.entries().iter().filter(|entry| !entry.is_skipped()).map(|entry| path(entry).into()).collect();
    if let Some(entries) = list.get_mut() {
        entries.retain(|entry| !by.iter().any(|paths| paths.contains(path(entry))));
    }
    listed
}

impl Merge for Layer {
    fn merge(&mut self, mut later: Self) {
        make_way([&mut *self, &mut later].into_iter());
        let Self {
            api_version: _,
            kind: _,
            include: _,
            channel: _,
            pending: _,
            metadata,
            vars,
            cluster,
            kms,
            decrypt,
            files,
            directories,
            links,
            units,
            users,
            groups,
            disks,
            kernel,
            trust,
            kubelet,
            containerd,
            images,
            hooks,
            proxy,
            report,
            fetch,
            node_name,
            environment,
            resolver,
            image,
        } = later;
        self.metadata.merge(metadata);
        self.vars.merge(vars);
        self.cluster.merge(cluster);
        self.kms.merge(kms);
        self.decrypt.merge(decrypt);
        self.files.merge(files);
        self.directories.merge(directories);
        self.links.merge(links);
        self.units.merge(units);
        self.users.merge(users);
        self.groups.merge(groups);
        if matches!(disks, Field::Null) || disks.entries().iter().any(|disk| disk.name == ImageUse::DISK) {
            self.image.storage = Field::Unset;
        }
        self.disks.merge(disks);
        self.kernel.merge(kernel);
        self.trust.merge(trust);
        self.kubelet.merge(kubelet);
        self.containerd.merge(containerd);
        self.images.merge(images);
        self.hooks.merge(hooks);
        self.proxy.merge(proxy);
        self.report.merge(report);
        self.fetch.merge(fetch);
        self.node_name.replace(node_name);
        self.environment.merge(environment);
        self.resolver.merge(resolver);
        self.image.merge(image);
    }
}
