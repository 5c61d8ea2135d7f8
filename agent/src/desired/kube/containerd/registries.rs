//! `containerd.registries` → the files under certs.d, and the logins in containerd's configuration.

use toml::{Table, Value};

use super::layout::ContainerdConfig;
use crate::base::problem::{Place, Problems};
use crate::config::spec::{File, Located, Registry};
use crate::desired::kube::{HEADER, NodeInputs, Version};

pub const FOLDER: &str = "/etc/containerd/certs.d";
pub const EKS_FOLDERS: &str = "/etc/containerd/certs.d:/etc/docker/certs.d";
/// The one name under which containerd looks for Docker Hub's login.
const HUB: &str = "registry-1.docker.io";
/// The names that other tools take for it.
const HUB_ALIASES: [&str; 2] = ["docker.io", "index.docker.io"];

fn all<'a>(node: &NodeInputs<'a>) -> impl Iterator<Item = (&'a str, &'a Located<Registry>)> {
    node.spec.containerd.registries.get().into_iter().flat_map(|registries| registries.iter())
}

pub fn are_given(node: &NodeInputs) -> bool {
    all(node).next().is_some()
}

pub fn have_a_login(node: &NodeInputs) -> bool {
    all(node).any(|(name, registry)| registry.logins(name).next().is_some())
}

pub fn files(node: &NodeInputs) -> Vec<File> {
    let mut files = Vec::new();
    for (name, registry) in all(node) {
        if registry.ca.get().is_none() && registry.mirrors().is_empty() {
            continue;
        }
        let ca_path = format!("{FOLDER}/{name}/ca.crt");
        let ca = if registry.ca.get().is_some() { format!("ca = {}\n", Value::from(&*ca_path)) } else { String::new() };
        // The order of the tables is that of the attempts, and a TOML library need not keep it.
        let mut hosts = format!("{HEADER}{ca}");
        for mirror in indexmap::IndexSet::<_>::from_iter(registry.mirrors()) {
            let root = if mirror.has_api_root() { "override_path = true\n" } else { "" };
            let url = Value::from(mirror.to_string());
            hosts += &format!("\n[host.{url}]\ncapabilities = [\"pull\", \"resolve\"]\n{root}{ca}");
        }
        files.push(File::generated(format!("{FOLDER}/{name}/hosts.toml"), hosts));
        files.extend(registry.ca.get().map(|ca| File::generated(ca_path, &ca.0)));
    }
    files
}

/// A header in hosts.toml would not reach a token exchange, so the logins go to CRI.
pub fn configure(node: &NodeInputs, config: &mut ContainerdConfig, problems: &mut Problems) {
    let Some((_, first)) = all(node).next() else { return };
    if let Some(older) = super::rules::older_registry_setting(node, config) {
        let advice = "move those to `registries`, from containerd.config or the image's config.toml";
        return problems.error(&first.place, format!("containerd refuses `registries` beside {older}; {advice}"));
    }
    let inherited = config.registry().cloned().unwrap_or_default();
    match inherited.get("config_path").and_then(Value::as_str).unwrap_or_default() {
        "" => config.set_images("registry.config_path", FOLDER),
        others if others.split(':').any(|folder| folder.trim_end_matches('/') == FOLDER) => {}
        others => config.set_images("registry.config_path", format!("{FOLDER}:{others}")),
    }
    for (host, login) in all(node).flat_map(|(name, registry)| registry.logins(name)) {
        let password = login.password.expose_text();
        let auth =
            Table::from_iter([("username".into(), login.username.into()), ("password".into(), (*password).into())]);
        let settings = Table::from_iter([("auth".into(), auth.into())]);
        config.set_images("registry.configs", Table::from_iter([(host.into(), settings.into())]));
    }
}

/// From 2.1 a pull may go through the transfer service, which takes a list of folders for one name, and finds nothing.
pub fn keep_one_folder(node: &NodeInputs, config: &mut ContainerdConfig, place: &Place, problems: &mut Problems) {
    let folders = config.registry().and_then(|registry| registry.get("config_path")?.as_str()).unwrap_or_default();
    let Some((first, _)) = folders.split_once(':') else { return };
    let is_older = node.image.containerd_version.is_some_and(|version| version < Version(2, 1));
    if is_older || (config.pulls_by_itself() && !are_given(node)) {
        return;
    }
    let kept = if are_given(node) { FOLDER } else { first }.to_owned();
    if folders != EKS_FOLDERS {
        let message = format!(
            "registry.config_path is cut to {kept}, since containerd 2.1 and later may read no list there; \
             move the other folders' contents into it"
        );
        problems.warn(place, message);
    }
    config.set_images("registry.config_path", kept);
}

/// Repeats Docker Hub's login under the name that containerd reads, and warns where logins may be ignored.
pub fn mend_logins(node: &NodeInputs, config: &mut ContainerdConfig, place: &Place, problems: &mut Problems) {
    let Some(hosts) = config.registry().and_then(|registry| registry.get("configs")).cloned() else { return };
    let login = |host: &str| hosts.get(host)?.get("auth");
    if let Some(auth) = HUB_ALIASES.into_iter().find_map(login)
        && login(HUB).is_none()
    {
        let settings = Table::from_iter([("auth".into(), auth.clone())]);
        config.set_images("registry.configs", Table::from_iter([(HUB.into(), settings.into())]));
    }
    if node.image.containerd_version >= Some(Version(2, 4)) {
        let message = "containerd 2.4 was due to drop registry.configs, which holds the registries' logins; \
                       if pulls are refused, use imagePullSecrets or a credential provider";
        problems.warn(place, message);
    }
}
