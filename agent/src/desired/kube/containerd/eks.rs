//! containerd's configuration on EKS.

use super::layout::{ContainerdConfig, Layout};
use super::{SOCKET, choose_layout, config_file, registries, rules, set_runtime, user_settings};
use crate::base::problem::{Place, Problems};
use crate::config::spec::{File, TomlSettings};
use crate::desired::kube::{NodeInputs, al2, path, pause};

pub const SOCI_SOCKET: &str = "/run/soci-snapshotter-grpc/soci-snapshotter-grpc.sock";
const ROOT: &str = "/var/lib/containerd";
const SOCI_DROPIN: &str = "[Unit]\nRequires=soci-snapshotter.service\nAfter=soci-snapshotter.service\n";
const SOCI_CONFIG: &str = r#"debug = false

[content_store]
type = "containerd"

[cri_keychain]
enable_keychain = true
image_service_path = "/run/containerd/containerd.sock"

[pull_modes.parallel_pull_unpack]
enable = true
concurrent_download_chunk_size = "16mb"
discard_unpacked_layers = true
max_concurrent_downloads = -1
max_concurrent_downloads_per_image = 20
max_concurrent_unpacks = -1
max_concurrent_unpacks_per_image = 12

[pull_modes.parallel_pull_unpack.decompress_streams.gzip]
path = "/usr/bin/unpigz"
args = ["-d", "-c"]
"#;

/// Parallel pulls pay off only on an instance with room for them.
pub fn uses_soci(node: &NodeInputs) -> bool {
    node.is_eks()
        && node.spec.containerd.fast_image_pull.get() == Some(&true)
        && node.image.vcpus >= 4
        && node.image.memory_mib >= 7 * 1024
}

/// The image's preloaded pause image lies in the usual root.
pub fn has_other_root(node: &NodeInputs) -> bool {
    let root = node.spec.containerd.config.get().and_then(|settings| settings.0.get("root")?.as_str());
    node.is_eks() && root.is_some_and(|root| root.trim_end_matches('/') != ROOT)
}

pub fn files(node: &NodeInputs, problems: &mut Problems) -> Vec<File> {
    let main_file = from_template(node, problems).unwrap_or_else(|| {
        let mut config = defaults(node, choose_layout(node, None, problems));
        config.merge(user_settings(node));
        config_file(node, config, problems)
    });
    let mut files = vec![main_file];
    files.extend(al2::sandbox_unit(node));
    if uses_soci(node) {
        files.push(File::generated("/etc/soci-snapshotter-grpc/config.toml", SOCI_CONFIG));
        files.push(File::generated("/etc/systemd/system/containerd.service.d/10-soci-snapshotter.conf", SOCI_DROPIN));
    }
    files
}

fn defaults(node: &NodeInputs, layout: Layout) -> ContainerdConfig {
    let mut config = ContainerdConfig::new(layout);
    config.set("root", ROOT);
    config.set("state", "/run/containerd");
    config.set("grpc.address", SOCKET);
    if node.spec.image.has_al2_layout() {
        config.set("imports", vec!["/etc/containerd/config.d/*.toml"]);
    }
    if let Some(image) = pause::image(node) {
        config.set_sandbox_image(image);
    }
    config.set_snapshots("discard_unpacked_layers", true);
    config.set_images("registry.config_path", registries::EKS_FOLDERS);
    config.set_runtime("enable_cdi", node.kubelet_is_from(32));
    config.set_runtime("cni.bin_dir", "/opt/cni/bin");
    config.set_runtime("cni.conf_dir", "/etc/cni/net.d");
    let (name, program) =
        if node.image.has(path::NVIDIA_RUNTIME) { ("nvidia", path::NVIDIA_RUNTIME) } else { ("runc", path::RUNC) };
    set_runtime(node, name, &mut config);
    if !node.image.is_known_to_lack(program) {
        config.set_runtime(&format!("containerd.runtimes.{name}.options.BinaryName"), program);
    }
    if uses_soci(node) {
        config.set_snapshots("snapshotter", "soci");
        config.set_snapshots("disable_snapshot_annotations", false);
        config.set("proxy_plugins.soci.type", "snapshot");
        config.set("proxy_plugins.soci.address", SOCI_SOCKET);
        config.set("proxy_plugins.soci.exports.root", "/var/lib/soci-snapshotter-grpc");
    }
    config
}

/// bootstrap.sh takes a whole file in place of the defaults: the user's, or the one that AL2 ships.
fn from_template(node: &NodeInputs, problems: &mut Problems) -> Option<File> {
    let layout = node.spec.image.al2_layout.located()?;
    let named = node.spec.image.containerd_template.get().map(|path| path.as_str());
    let source = named.unwrap_or(path::AL2_CONTAINERD_CONFIG);
    let Some(template) = node.image.text(source) else {
        let message = format!("--containerd-config-file: {} does not exist; write it before the call", named?);
        problems.error(&layout.place, message);
        return None;
    };
    let pause_image = pause::image(node).or_else(|| pause::in_ecr(node))?;
    let text = template.replace("SANDBOX_IMAGE", &pause_image);
    let TomlSettings(table) = problems.check(&Place::whole(source), text.parse())?;
    if node.spec.containerd.config.get().is_none() && !registries::are_given(node) {
        let mut config = ContainerdConfig::new(Layout::of(&table).unwrap_or(Layout::V2));
        if table.contains_key("version") {
            config.merge(table);
        }
        problems.extend(rules::refusals(node, &config, &Place::whole(source)));
        return Some(File::generated(path::CONTAINERD_CONFIG, text));
    }
    let mut config = ContainerdConfig::new(choose_layout(node, Layout::of(&table), problems));
    config.merge(table);
    config.merge(user_settings(node));
    Some(config_file(node, config, problems))
}
