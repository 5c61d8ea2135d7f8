//! What containerd refuses or passes over in its configuration.

use toml::{Table, Value};

use super::layout::{CRI, ContainerdConfig};
use crate::base::problem::{Place, Problem, Problems, Severity};
use crate::config::spec::{Merge, TomlSettings};
use crate::desired::kube::{NodeInputs, Version};

/// Version 1 of the layout named each plugin by the last word alone.
const PLUGINS: [&str; 15] = [
    CRI,
    "io.containerd.gc.v1.scheduler",
    "io.containerd.internal.v1.opt",
    "io.containerd.internal.v1.restart",
    "io.containerd.metadata.v1.bolt",
    "io.containerd.monitor.v1.cgroups",
    "io.containerd.runtime.v1.linux",
    "io.containerd.runtime.v2.task",
    "io.containerd.service.v1.diff-service",
    "io.containerd.snapshotter.v1.aufs",
    "io.containerd.snapshotter.v1.btrfs",
    "io.containerd.snapshotter.v1.devmapper",
    "io.containerd.snapshotter.v1.native",
    "io.containerd.snapshotter.v1.overlayfs",
    "io.containerd.snapshotter.v1.zfs",
];
const MIRRORS: &str = "registry.mirrors";
pub const PLUGIN_LISTS: [&str; 2] = ["disabled_plugins", "required_plugins"];

pub fn is_version_1(table: &Table) -> bool {
    table.get("version").and_then(Value::as_integer) == Some(1)
}

/// The same settings, with each plugin under the name that versions 2 and 3 of the layout demand.
pub fn with_long_names(mut table: Table) -> Table {
    let long = |short: &str| PLUGINS.into_iter().find(|name| name.rsplit('.').next() == Some(short));
    if let Some(plugins) = table.get_mut("plugins").and_then(Value::as_table_mut) {
        let mut all = TomlSettings::default();
        let (short, others): (Table, Table) =
            std::mem::take(plugins).into_iter().partition(|(name, _)| long(name).is_some());
        let renamed = short.into_iter().filter_map(|(name, settings)| Some((long(&name)?.to_owned(), settings)));
        for part in [renamed.collect(), others] {
            all.merge(TomlSettings(part));
        }
        *plugins = all.0;
    }
    let lists = table.iter_mut().filter(|(key, _)| PLUGIN_LISTS.contains(&key.as_str()));
    for name in lists.filter_map(|(_, list)| list.as_array_mut()).flatten() {
        if let Some(long) = name.as_str().and_then(long) {
            *name = long.into();
        }
    }
    table
}

/// CRI does not load with both a folder of registries and the older settings, so the user's choice of the latter wins.
pub fn make_way_for_mirrors(
    node: &NodeInputs,
    user_settings: &Table,
    config: &mut ContainerdConfig,
    problems: &mut Problems,
) {
    let names_folder = config.registry_in(user_settings).is_some_and(|registry| registry.contains_key("config_path"));
    if names_folder {
        return;
    }
    let Some(older) = older_registry_setting(node, config) else { return };
    // To leave it out is not enough: containerd 2.2 has a default.
    config.set_images("registry.config_path", "");
    if let Some(file) = node.spec.files.iter().find(|file| file.path.as_str().starts_with("/etc/containerd/certs.d/")) {
        let advice = "move those settings to containerd.registries";
        problems.shortfall(&file.place, format!("containerd reads nothing in certs.d beside {older}; {advice}"));
    }
}

/// What containerd would refuse or ignore in `config`. What a later script is likely to mend is only a warning.
pub fn refusals(node: &NodeInputs, config: &ContainerdConfig, place: &Place) -> Vec<Problem> {
    let table = config.table();
    // A whole file for bootstrap.sh is no native document either.
    let is_native = node.spec.containerd.is_native() && !node.spec.image.has_al2_layout();
    let ignored =
        |message: String| Problem { severity: Severity::of_ignored(is_native), ..Problem::error(place, message) };
    if is_version_1(table) {
        let message =
            "under `version = 1`, containerd ignores the plugins' settings that the agent adds; remove that line";
        return vec![ignored(message.into())];
    }
    let is_containerd_1 = node.image.containerd_version.is_some_and(|version| version < Version(2, 0));
    let error_in_containerd_1 = if is_containerd_1 { Problem::error } else { Problem::warning };
    let mut found = Vec::new();
    let folder = config.registry().and_then(|registry| registry.get("config_path")?.as_str());
    if let Some(older) = older_registry_setting(node, config)
        && folder.is_some_and(|path| !path.is_empty())
    {
        let message = format!("containerd's CRI does not load with registry.config_path beside {older}; keep one");
        found.push(if older == MIRRORS {
            Problem::error(place, message)
        } else {
            error_in_containerd_1(place, message)
        });
    }
    let is_short = |name: &&str| name.split('.').count() < 4;
    let misnamed = |name: &str| {
        format!(
            "`{}` is not a containerd plugin; write its whole name in quotes, such as \"{CRI}\"",
            name.escape_debug()
        )
    };
    let sections = table.get("plugins").and_then(Value::as_table).into_iter().flat_map(Table::keys);
    for name in sections.map(String::as_str).filter(is_short) {
        found.push(if is_containerd_1 { Problem::error(place, misnamed(name)) } else { ignored(misnamed(name)) });
    }
    let listed = |key: &str| table.get(key).and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str);
    let in_lists = PLUGIN_LISTS.into_iter().flat_map(listed).filter(is_short);
    found.extend(in_lists.map(|name| Problem::error(place, misnamed(name))));
    let cri = |key: &str| table.get("plugins")?.get(CRI)?.get(key);
    let runtimes = config.runtime().and_then(|runtime| runtime.get("containerd"));
    let default = runtimes.and_then(|all| all.get("default_runtime_name")?.as_str());
    let default_settings = default.and_then(|name| runtimes?.get("runtimes")?.get(name));
    let runs_v2 =
        default_settings.and_then(|settings| settings.get("runtime_type")?.as_str()) == Some("io.containerd.runc.v2");
    if cri("systemd_cgroup").and_then(Value::as_bool) == Some(true) && runs_v2 {
        let message = "containerd 1 refuses systemd_cgroup with runc; remove it, as SystemdCgroup is set for you";
        found.push(error_in_containerd_1(place, message.into()));
    }
    if let Some(name) = default
        && default_settings.is_none()
    {
        let name = name.escape_debug();
        let message =
            format!("containerd's CRI does not load while its default runtime, `{name}`, is not in `runtimes`");
        let has_imports = table.get("imports").and_then(Value::as_array).is_some_and(|all| !all.is_empty());
        let may_be_added = has_imports || node.spec.has_open_settings() || node.spec.hooks.pre.get().is_some();
        if may_be_added {
            found.push(Problem::warning(place, format!("{message}; add it, unless a script or an import does")));
        } else {
            found.push(Problem::error(place, format!("{message}; add it")));
        }
    }
    let is_version_3 = table.get("version").and_then(Value::as_integer) >= Some(3);
    for key in ["sandbox_image", "registry", "containerd", "cni"] {
        if is_version_3 && cri(key).is_some() {
            let advice = "move it under \"io.containerd.cri.v1.images\" or \"io.containerd.cri.v1.runtime\"";
            found.push(ignored(format!("under version 3, containerd ignores `{key}` in \"{CRI}\"; {advice}")));
        }
    }
    found
}

pub fn older_registry_setting(node: &NodeInputs, config: &ContainerdConfig) -> Option<&'static str> {
    let table = |key: &str| config.registry()?.get(key)?.as_table().filter(|table| !table.is_empty());
    let has_tls = table("configs").is_some_and(|hosts| hosts.values().any(|host| host.get("tls").is_some()));
    // containerd 2 has no such setting, and passes over it.
    let reads_tls = node.image.containerd_version < Some(Version(2, 0));
    if table("mirrors").is_some() {
        Some(MIRRORS)
    } else if has_tls && reads_tls {
        Some("registry.configs.HOST.tls")
    } else {
        None
    }
}
