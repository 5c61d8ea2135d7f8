//! containerd's configuration.

mod eks;
mod layout;
mod registries;
mod rules;
mod unit;

pub use eks::{SOCI_SOCKET, has_other_root, uses_soci};
use layout::{ContainerdConfig, Layout};
use toml::Table;

use super::{HEADER, NodeInputs, Version, path, runtime_spec};
use crate::base::problem::{Place, Problems};
use crate::config::spec::{File, Mode, Opaque, TomlSettings};

pub const SOCKET: &str = "/run/containerd/containerd.sock";
const CNI_PLUGINS: &str = "/opt/cni/bin";

pub fn files(node: &NodeInputs, problems: &mut Problems) -> Vec<File> {
    let mut files = if node.is_eks() { eks::files(node, problems) } else { self_managed(node, problems) };
    files.extend(unit::dropin(node, problems));
    if runtime_spec::is_used(node) {
        files.push(runtime_spec::file(node));
    }
    files.extend(registries::files(node));
    files
}

/// The image knows where its own programs, plugins and pause image are, so its settings stay.
fn self_managed(node: &NodeInputs, problems: &mut Problems) -> Vec<File> {
    let original = original_text(node);
    let inherited = inherited_text(node).map(|text| inherit(text, problems)).unwrap_or_default();
    let layout = choose_layout(node, Layout::of(&inherited), problems);
    let mut config = ContainerdConfig::new(layout);
    set_runtime(node, "runc", &mut config);
    if Layout::of(&inherited).is_none_or(|theirs| theirs == layout) {
        config.merge(inherited);
    } else {
        let message = "the image's settings for plugins are left out, since containerd.config is in another version's \
                       layout; repeat there those that you need";
        problems.warn(&Place::whole(path::CONTAINERD_CONFIG), message);
        config.merge(inherited.into_iter().filter(|(key, _)| key != "version" && key != "plugins").collect());
    }
    // Debian's file names a folder of its own.
    let names_folder =
        config.runtime().is_some_and(|all| all.get("cni").is_some_and(|cni| cni.get("bin_dir").is_some()));
    if names_folder && node.delivers_into(CNI_PLUGINS) {
        config.set_runtime("cni.bin_dir", CNI_PLUGINS);
    }
    let configured = node.kubelet.config.values.get("cgroupDriver").and_then(|driver| driver.as_str());
    let uses_systemd = node.kubelet.flag("cgroup-driver").or(configured) != Some("cgroupfs");
    config.set_runtime("containerd.runtimes.runc.options.SystemdCgroup", uses_systemd);
    config.merge(user_settings(node));
    // containerd refuses this folder beside mirrors that are listed in the file.
    if config.registry().is_none() {
        config.set_images("registry.config_path", registries::FOLDER);
    }
    let kept = original.map(|text| File::generated(path::IMAGE_CONTAINERD_CONFIG, text));
    kept.into_iter().chain([config_file(node, config, problems)]).map(hide_logins).collect()
}

/// The file that the image's containerd would have read.
fn inherited_text<'a>(node: &NodeInputs<'a>) -> Option<&'a str> {
    if let Some(flatcars) = node.image.text(path::FLATCAR_CONTAINERD_CONFIG)
        && unit::reads_flatcars_file(node)
    {
        return Some(flatcars);
    }
    original_text(node)
}

/// The image's config.toml, or the copy of it that was kept when the agent replaced it.
fn original_text<'a>(node: &NodeInputs<'a>) -> Option<&'a str> {
    let current = node.image.text(path::CONTAINERD_CONFIG).filter(|text| !text.starts_with(HEADER));
    current.or(node.image.text(path::IMAGE_CONTAINERD_CONFIG))
}

/// Registry logins stand in tables under `registry.configs`, and the image may have kept its file private for that.
fn hide_logins(file: File) -> File {
    let text = String::from_utf8_lossy(file.content.as_ref().map_or(&[][..], Opaque::expose));
    let has_logins = text.contains("registry.configs") || text.contains("registry.auths");
    File { mode: has_logins.then_some(Mode(0o600)), ..file }
}

/// Docker's package of containerd comes with the CRI plugin switched off.
fn inherit(text: &str, problems: &mut Problems) -> Table {
    let parsed = text.parse::<TomlSettings>().unwrap_or_else(|why| {
        problems.warn(&Place::whole(path::CONTAINERD_CONFIG), format!("{why}; the image's settings are left out"));
        TomlSettings::default()
    });
    // Version 1 names its plugins in a way that later versions refuse.
    let mut table = parsed.0;
    if table.get("version").and_then(toml::Value::as_integer).is_none_or(|version| version < 2) {
        let plugins = table.get("plugins").and_then(toml::Value::as_table).into_iter().flat_map(Table::keys);
        let names = Vec::from_iter(plugins.map(|name| name.escape_debug().to_string())).join(", ");
        if !names.is_empty() {
            let message = format!(
                "the image's settings for the plugins {names} are left out, since the file has no `version = 2`; \
                 repeat those that you need in containerd.config"
            );
            problems.warn(&Place::whole(path::CONTAINERD_CONFIG), message);
        }
        table.retain(|key, _| !["version", "plugins"].contains(&key) && !rules::PLUGIN_LISTS.contains(&key));
    }
    if let Some(disabled) = table.get_mut("disabled_plugins").and_then(toml::Value::as_array_mut) {
        disabled.retain(|plugin| !plugin.as_str().is_some_and(|name| name.split('.').any(|part| part == "cri")));
    }
    table
}

/// The user's settings decide, then the image's. Version 2 works with a containerd of unknown version.
fn choose_layout(node: &NodeInputs, inherited: Option<Layout>, problems: &mut Problems) -> Layout {
    let reads_v3 = node.image.containerd_version.map(|version| version >= Version(2, 0));
    let user_config = node.spec.containerd.config.located();
    let users_choice = user_config.and_then(|config| Some((Layout::of(&user_settings(node))?, &config.place)));
    if let Some((Layout::V3, place)) = users_choice
        && reads_v3 == Some(false)
    {
        let message = "containerd.config is in the layout of version 3, which this image's containerd 1 cannot read; \
                       put the settings under plugins.\"io.containerd.grpc.v1.cri\"";
        problems.error(place, message);
    }
    let default = if reads_v3 == Some(true) { Layout::V3 } else { Layout::V2 };
    users_choice.map(|(layout, _)| layout).or(inherited).unwrap_or(default)
}

fn set_runtime(node: &NodeInputs, name: &str, config: &mut ContainerdConfig) {
    config.set_runtime("containerd.default_runtime_name", name);
    config.set_runtime(&format!("containerd.runtimes.{name}.runtime_type"), "io.containerd.runc.v2");
    config.set_runtime(&format!("containerd.runtimes.{name}.options.SystemdCgroup"), true);
    if runtime_spec::is_used(node) {
        config.set_runtime(&format!("containerd.runtimes.{name}.base_runtime_spec"), runtime_spec::PATH);
    }
}

fn user_settings(node: &NodeInputs) -> Table {
    let settings = node.spec.containerd.config.get().map(|settings| settings.0.clone()).unwrap_or_default();
    // Long names mean version 2, which would cost the settings of an image that is in version 3.
    let image_text = if node.is_eks() { None } else { inherited_text(node) };
    let image_layout = image_text.and_then(|text| Layout::of(&text.parse().ok()?));
    if image_layout == Some(Layout::V3) || rules::is_version_1(&settings) {
        settings
    } else {
        rules::with_long_names(settings)
    }
}

fn config_file(node: &NodeInputs, mut config: ContainerdConfig, problems: &mut Problems) -> File {
    rules::make_way_for_mirrors(node, &user_settings(node), &mut config, problems);
    registries::configure(node, &mut config, problems);
    let place = node.spec.containerd.config.located().map_or(&node.cluster.place, |settings| &settings.place);
    registries::keep_one_folder(node, &mut config, place, problems);
    registries::mend_logins(node, &mut config, place, problems);
    problems.extend(rules::refusals(node, &config, place));
    let file = File::generated(path::CONTAINERD_CONFIG, format!("{HEADER}{}", config.text()));
    File { secret: registries::have_a_login(node), ..file }
}
