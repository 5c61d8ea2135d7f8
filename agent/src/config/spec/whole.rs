//! The merged layers → one spec, with facts filled in and the rules that span layers checked.

use std::collections::HashMap;

use super::cluster::{Auth, Certificate, Cluster};
use super::containerd_settings;
use super::disk::{Disk, check_disks};
use super::effect::{Deferred, deferred};
use super::facts::FactSource;
use super::field::{Entries, Field, Located};
use super::file::{Directory, File, Link};
use super::hook::Hooks;
use super::image::ImageUse;
use super::kernel::Kernel;
use super::kubelet::{Kubelet, NodeName, Readiness};
use super::kubelet_settings::{self, Setup, defaults};
use super::layer::Layer;
use super::metadata::Metadata;
use super::network::Network;
use super::pull::Pull;
use super::report::Reporter;
use super::secrets::{Decrypt, Kms};
use super::services::{Environment, Resolver};
use super::settings::Containerd;
use super::template::{fill, fill_source, record_problems};
use super::unit::Unit;
use super::user::{Group, User};
use super::value::NodePath;
use super::vars::{Scope, SecretFilling, Vars};
use super::version::Version;
use crate::base::error::{Error, Result};
use crate::base::problem::{Place, Problem, Problems};

/// All that a node is to be. One exists only if no error was found.
#[derive(Clone, Debug)]
pub struct Spec {
    pub metadata: Metadata,
    pub cluster: Option<Located<Cluster>>,
    /// A secret's source is filled in, and its `kms` has the document's settings.
    pub vars: Vars,
    pub kms: Kms,
    pub decrypt: Entries<Decrypt>,
    /// With the files of `units` among them. Contents marked `template` are filled in when they are fetched.
    pub files: Entries<File>,
    pub directories: Entries<Directory>,
    pub links: Entries<Link>,
    pub units: Entries<Unit>,
    pub users: Entries<User>,
    pub groups: Entries<Group>,
    pub disks: Entries<Disk>,
    pub kernel: Kernel,
    /// Present with a `cluster` or a `kubelet` section.
    pub kubelet: Option<Kubelet>,
    pub containerd: Containerd,
    pub images: Entries<Pull>,
    /// `None` leaves it to the user's flag, or to the host name.
    pub node_name: Option<NodeName>,
    pub environment: Environment,
    pub resolver: Resolver,
    pub image: ImageUse,
    pub hooks: Hooks,
    pub network: Network,
    pub report: Entries<Reporter>,
    pub deferred: Deferred,
    /// What the documents ask for, and the node will not have.
    pub shortfalls: Vec<Problem>,
}

/// Whether other layers may still come, and supply what is missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Whole,
    Partial,
}

impl Spec {
    /// Fails with all of `problems`, earlier ones too, if any is an error. Otherwise the warnings stay there.
    pub fn new(mut merged: Layer, extent: Extent, facts: &dyn FactSource, problems: &mut Problems) -> Result<Self> {
        let is_layer = extent == Extent::Partial;
        // A value that was refused would be reported again as missing.
        let extent = if problems.has_errors() { Extent::Partial } else { extent };
        let mut missing = Problems::default();
        let network = merged.network();
        let disks = merged.all_disks();
        let deferred = deferred(&merged);
        merged.try_edit_sources(|file| fill_and_check_source(file, facts, problems))?;
        let authorities = merged.authorities();
        let report = merged.reporters();
        let kms = merged.kms.clone().or_default();
        if let Some(vars) = merged.vars.get_mut() {
            vars.inherit(&kms);
        }
        let has_cluster = merged.cluster.get().is_some();
        if !has_cluster {
            check_without_cluster(&merged, facts, &mut missing);
        }
        let authority = merged.cluster.get().and_then(|cluster| cluster.certificate_authority.located());
        if let Some(authority) = authority
            && facts.is_typical()
            && !authority.has_pem()
        {
            problems.warn(&authority.place, Certificate::NOT_PEM);
        }
        let has_command = merged.kubelet.get().is_some_and(|kubelet| kubelet.run.get().is_some());
        let cluster = merged.cluster.into_located().and_then(|section| {
            let place = section.place.clone();
            Some(Located { value: Cluster::new(section, has_command, problems, &mut missing)?, place })
        });
        let default_readiness = if has_cluster && !has_command { Readiness::Registered } else { Readiness::Healthy };
        let kubelet_section = merged.kubelet.into_value().or_else(|| has_cluster.then(Default::default));
        let kubelet = kubelet_section.map(|section| {
            let ready = section.ready.get().copied().unwrap_or(default_readiness);
            Kubelet::new(section, ready, facts, problems)
        });
        let mut spec = Self {
            metadata: merged.metadata.or_default(),
            cluster,
            vars: merged.vars.or_default(),
            kms,
            decrypt: merged.decrypt.or_default(),
            files: merged.files.or_default(),
            directories: merged.directories.or_default(),
            links: merged.links.or_default(),
            units: merged.units.or_default(),
            users: merged.users.or_default(),
            groups: merged.groups.or_default(),
            disks,
            kernel: merged.kernel.or_default(),
            kubelet: kubelet.transpose()?,
            containerd: merged.containerd.or_default(),
            images: Pull::fill_all(merged.images.or_default(), facts, problems)?,
            node_name: merged.node_name.into_value(),
            environment: merged.environment.or_default(),
            resolver: merged.resolver.or_default(),
            image: merged.image,
            hooks: merged.hooks.or_default(),
            network,
            report,
            deferred,
            shortfalls: Vec::new(),
        };
        spec.files.extend(authorities);
        spec.try_templates(facts, problems)?;
        for unit in &spec.units {
            if problems.check(&unit.place, unit.check_names()).is_some() {
                spec.files.extend(unit.files(&unit.place));
            }
        }
        for user in &spec.users {
            problems.check(&user.place, user.check());
        }
        for group in &spec.groups {
            problems.check(&group.place, group.check());
        }
        let is_named_by_flag = spec.kubelet.as_ref().is_some_and(|kubelet| kubelet.flag("hostname-override").is_some());
        if is_named_by_flag {
            spec.node_name = None;
        } else if spec.node_name.is_none() && spec.is_eks() {
            spec.node_name = Some(NodeName::PrivateDnsName);
        }
        // A node is checked later, once its kubelet's version and its defaults are known.
        if facts.is_typical() {
            spec.check_kubelet(is_layer, problems);
        }
        containerd_settings::check(&spec.containerd, problems);
        check_disks(&spec.disks, problems);
        spec.environment.check(problems);
        spec.resolver.check(problems);
        if let Some(registries) = spec.containerd.registries.get() {
            registries.check(problems, &mut missing);
        }
        spec.check_outside_eks(&mut missing);
        spec.check_paths(problems);
        if extent == Extent::Whole {
            problems.extend(missing);
        }
        spec.shortfalls = problems.shortfalls();
        if problems.has_errors() { Err(Error::Config(problems.clone())) } else { Ok(spec) }
    }

    pub fn disks(&self) -> Vec<Disk> {
        self.disks.iter().map(|disk| disk.value.clone()).collect()
    }

    pub fn is_eks(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| matches!(cluster.auth, Auth::Eks))
    }

    /// Whether a script, a hook or a delivered file may change kubelet's or containerd's settings before they start.
    pub fn has_open_settings(&self) -> bool {
        let has_config_flag =
            |kubelet: &Kubelet| ["config", "config-dir"].iter().any(|name| kubelet.flag(name).is_some());
        let paths = self.files.iter().map(|file| &file.path).chain(self.links.iter().map(|link| &link.path));
        let archives = self.directories.iter().filter(|entry| entry.source.get().is_some()).map(|entry| &entry.path);
        let scripts = self.hooks.pre.entries().iter().map(|hook| hook.run.as_str());
        self.image.is_edited_by_scripts.get().is_some()
            || self.hooks.pre.entries().iter().any(|hook| hook.source.get().is_some())
            || self.kubelet.as_ref().is_some_and(has_config_flag)
            || paths.chain(archives).map(NodePath::as_str).chain(scripts).any(ImageUse::bears_on_settings)
    }

    /// Checks kubelet's settings away from any node. Without a cluster, EKS is assumed: a NodeConfig will bring it.
    fn check_kubelet(&self, is_layer: bool, problems: &mut Problems) {
        let Some(kubelet) = self.kubelet.as_ref().filter(|kubelet| kubelet.run.is_none()) else { return };
        let is_eks = self.cluster.is_none() || self.is_eks();
        let stated = self.files.iter().find(|file| file.path.as_str() == "/etc/eks/kubelet-version.txt");
        let version = stated.and_then(|file| Version::find(&file.content.as_ref()?.expose_text()));
        let setup = Setup {
            kubelet,
            kernel: &self.kernel,
            minor: version.map(|Version(_, minor)| minor),
            defaults: &|minor| if is_eks { defaults::on_eks(kubelet, Some(minor)) } else { Default::default() },
            reserves_by_type: is_eks,
            is_open: is_layer || self.cluster.is_none() || self.has_open_settings(),
            place: &kubelet.config_place,
        };
        kubelet_settings::check(&setup, problems);
    }

    /// Tries the templates that stand in the documents. Any unknown var in them has been reported already.
    fn try_templates(&self, facts: &dyn FactSource, problems: &mut Problems) -> Result<()> {
        let scope = Scope::new(facts, &self.vars).partial(true).with(SecretFilling::Example);
        let files = self.files.iter().filter(|file| file.template && !file.is_secret());
        let contents = files.filter_map(|file| Some((file.content.as_ref()?, &file.place)));
        let hooks = self.hooks.lists().into_iter().flatten();
        let variables = hooks.flat_map(|hook| hook.env.values().map(|value| (value, &hook.place)));
        for (text, place) in contents.chain(variables) {
            record_problems(fill(&text.expose_text(), place, &scope), problems)?;
        }
        Ok(())
    }

    fn check_outside_eks(&self, missing: &mut Problems) {
        if self.cluster.is_none() || self.is_eks() {
            return;
        }
        let pods = self.kubelet.as_ref().and_then(|kubelet| kubelet.max_pods_expression.as_ref());
        let pull = self.containerd.fast_image_pull.located().filter(|is_on| is_on.value);
        let given = [
            pods.map(|pods| ("kubelet.maxPodsExpression", &pods.place)),
            pull.map(|pull| ("containerd.fastImagePull", &pull.place)),
        ];
        for (field, place) in given.into_iter().flatten() {
            missing.error(place, format!("{field} has no effect outside EKS; remove it"));
        }
    }

    /// No path may be named twice, or lie below a file or a link.
    fn check_paths(&self, problems: &mut Problems) {
        let files = self.files.iter().map(|file| (file.path.as_str(), "file", &file.place));
        let directories = self.directories.iter().map(|entry| (entry.path.as_str(), "directory", &entry.place));
        let links = self.links.iter().map(|link| (link.path.as_str(), "link", &link.place));
        let all = files.chain(directories).chain(links);
        let mut named: HashMap<&str, (&str, &Place)> = HashMap::new();
        for (path, kind, place) in all.clone() {
            let earlier = named.insert(path, (kind, place));
            // Several archives may share a folder.
            if let Some((other, at)) = earlier
                && (kind != "directory" || other != "directory")
            {
                problems.error(place, format!("{path} is also the {other} at {at}; keep one"));
            }
        }
        for (path, _, place) in all {
            for parent in path.rmatch_indices('/').filter_map(|(end, _)| path.get(..end)) {
                if let Some((kind @ ("file" | "link"), at)) = named.get(parent) {
                    problems.error(place, format!("{path} lies below {parent}, which is the {kind} at {at}; move one"));
                }
            }
        }
    }
}

fn fill_and_check_source(file: &mut File, facts: &dyn FactSource, problems: &mut Problems) -> Result<()> {
    if let Field::Set(source) = &mut file.source
        && let Some(filled) = record_problems(fill_source(source, &source.place, facts), problems)?
    {
        problems.check(&source.place, filled.locate());
        source.value = filled;
    }
    Ok(())
}

fn check_without_cluster(merged: &Layer, facts: &dyn FactSource, missing: &mut Problems) {
    let mut unused = |place: &Place, what: &str| {
        let message =
            format!("without a `cluster`, the agent writes no configuration for {what}; add one, or remove that");
        // Away from a node, a NodeConfig may yet bring the cluster. The image's drop-ins hold settings for that case.
        if facts.is_typical() || place.origin.starts_with(ImageUse::NODEADM_DROPINS) {
            missing.warn(place, message);
        } else {
            missing.error(place, message);
        }
    };
    if let Some(containerd) = merged.containerd.located().filter(|containerd| containerd.has_settings()) {
        unused(&containerd.place, "containerd, so this section has no effect");
    }
    let Some(kubelet) = merged.kubelet.located() else { return };
    let has_settings = kubelet.given_settings().next().is_some() || kubelet.max_pods_expression.get().is_some();
    if kubelet.run.get().is_none() && has_settings {
        unused(&kubelet.place, "kubelet, so its labels, taints, flags and config have no effect");
    }
    if let Some(ready) = kubelet.ready.located().filter(|ready| ready.value > Readiness::Healthy) {
        missing.error(&ready.place, "kubelet.ready needs a `cluster` to ask about the Node; add one, or use `healthy`");
    }
}
