//! kubelet's command line, and the environment file that carries it.

use indexmap::IndexMap;

use super::{FLAGS_VARIABLE, NodeInputs, eks, kubeconfig, kubelet, path};
use crate::config::spec::{File, Flag, Taint};

/// There is no final newline: scripts append flags to this file.
pub fn file(node: &NodeInputs) -> File {
    let words: Vec<String> = command_line(node).iter().map(|word| quote(word)).collect();
    // A kubelet that is still to be delivered may be 1.28 or 1.29, which need the switch.
    let is_alpha = !node.kubelet_is_from(30) || (node.image.is_live && node.image.kubelet_version.is_none());
    let switch = if kubelet::has_dropin(node) && is_alpha { "KUBELET_CONFIG_DROPIN_DIR_ALPHA=on\n" } else { "" };
    File::generated(path::FLAGS, format!("{switch}{FLAGS_VARIABLE}={}", words.join(" ")))
}

/// kubelet takes the last of a repeated flag, so the user's come after the generated ones.
fn command_line(node: &NodeInputs) -> Vec<String> {
    let kubelet = node.kubelet;
    let flag = |(name, value): (&str, String)| format!("--{name}={value}");
    let mut words = Vec::from_iter(generated(node).into_iter().map(flag));
    let user_flags = kubelet.flags.iter().filter(|flag| flag.name != Flag::LABELS);
    words.extend(user_flags.map(|flag| flag.value.to_string()));
    let labels = labels(node).join(",");
    if !labels.is_empty() {
        words.push(flag((Flag::LABELS, labels)));
    }
    // The flag replaces an earlier one and the configuration's list, so it has to repeat what they say.
    let all_taints = kubelet.all_taints();
    let is_complete =
        kubelet.taints.is_empty() && kubelet.taint_lists().last().is_some_and(|last| last.value == all_taints);
    if !is_complete {
        let taints = Vec::from_iter(all_taints.iter().map(Taint::to_string));
        words.push(flag((Flag::TAINTS, taints.join(","))));
    }
    words
}

fn generated(node: &NodeInputs) -> Vec<(&'static str, String)> {
    let mut flags = vec![("config", kubelet::config_path(node).into()), ("kubeconfig", kubeconfig::PATH.into())];
    if kubelet::has_dropin(node) {
        flags.push(("config-dir", path::KUBELET_DROPINS.into()));
    }
    if kubeconfig::is_for_bootstrap(node) {
        flags.push(("bootstrap-kubeconfig", kubeconfig::BOOTSTRAP_PATH.into()));
    }
    flags.extend(node.found.node_name.clone().map(|name| ("hostname-override", name)));
    let addresses = Vec::from_iter(node.found.node_ips.iter().map(ToString::to_string));
    if !addresses.is_empty() {
        flags.push(("node-ip", addresses.join(",")));
    }
    if !node.kubelet_is_from(27) {
        flags.push(("container-runtime-endpoint", format!("unix://{}", super::containerd::SOCKET)));
    }
    if node.is_eks() {
        flags.extend(eks::flags(node));
    }
    flags
}

/// From every source, in one flag, which is what scripts that search this file expect.
fn labels(node: &NodeInputs) -> Vec<String> {
    let has_gpu = node.is_eks() && node.image.has_nvidia_device && node.kubelet_is_from(35);
    let in_flags = node.kubelet.flags.iter().filter(|flag| flag.name == Flag::LABELS).flat_map(|flag| flag.items());
    let gpu_label = has_gpu.then_some(("nvidia.com/gpu.present", "true"));
    let all: IndexMap<_, _> = gpu_label
        .into_iter()
        .chain(in_flags.filter_map(|label| label.split_once('=')))
        .chain(node.kubelet.labels.iter().map(|(name, value)| (name.as_str(), value.as_str())))
        .map(|(name, value)| (name.trim(), value.trim()))
        .collect();
    all.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// systemd reads a word twice. `EnvironmentFile=` undoes backslashes, and `$VARIABLE` then backslashes and quotes.
fn quote(word: &str) -> String {
    if !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || "\"'\\".contains(c)) {
        return word.into();
    }
    let word = word.replace('\\', r"\\\\");
    if word.contains('\'') { format!("\"{}\"", word.replace('"', "\"'\"'\"")) } else { format!("'{word}'") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_that_need_it_are_quoted() {
        assert_eq!(quote("--eviction-hard=memory.available<5%,$x"), "--eviction-hard=memory.available<5%,$x");
        for word in ["", "--a=b c", r#"--a="b""#, r#"--a=it's "b""#] {
            assert_eq!(shlex::split(&quote(word)), Some(vec![word.to_owned()]));
        }
        assert_eq!(quote(r"a\b"), r"'a\\\\b'");
    }
}
