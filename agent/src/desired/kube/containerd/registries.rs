//! `containerd.registries` → the files under certs.d, and the logins in containerd's configuration.

use toml::{Table, Value};

use super::layout::Config;
use crate::base::problem::Problems;
use crate::config::spec::{File, Located, Registry};
use crate::desired::kube::{HEADER, Node};

pub const FOLDER: &str = "/etc/containerd/certs.d";

fn all<'a>(node: &Node<'a>) -> impl Iterator<Item = (&'a str, &'a Located<Registry>)> {
    node.spec.containerd.registries.get().into_iter().flat_map(|registries| registries.iter())
}

pub fn are_given(node: &Node) -> bool {
    all(node).next().is_some()
}

pub fn have_a_login(node: &Node) -> bool {
    all(node).any(|(name, registry)| registry.logins(name).next().is_some())
}

pub fn files(node: &Node) -> Vec<File> {
    let mut files = Vec::new();
    for (name, registry) in all(node).filter(|(_, own)| own.ca.get().is_some() || !own.mirrors().is_empty()) {
        let ca_path = format!("{FOLDER}/{name}/ca.crt");
        let ca = registry.ca.get().map_or(String::new(), |_| format!("ca = {}\n", Value::from(&*ca_path)));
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
pub fn configure(node: &Node, config: &mut Config, problems: &mut Problems) {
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
