//! kubelet's command line, and the environment file that carries it.

use indexmap::IndexMap;

use super::{FLAGS_VARIABLE, Node, eks, kubeconfig, kubelet, path};
use crate::config::spec::{File, Flag, Taint};

/// There is no final newline: scripts append flags to this file.
pub fn file(node: &Node) -> File {
    let words: Vec<String> = command_line(node).iter().map(|word| quote(word)).collect();
    // A kubelet that is still to be delivered may be one of the two that need the switch.
    let is_alpha = !node.kubelet_is_from(30) || (node.image.is_live && node.image.kubelet_version.is_none());
    let switch = if kubelet::has_dropin(node) && is_alpha { "KUBELET_CONFIG_DROPIN_DIR_ALPHA=on\n" } else { "" };
    File::generated(path::FLAGS, format!("{switch}{FLAGS_VARIABLE}={}", words.join(" ")))
}

/// kubelet takes the last of a repeated flag, so the user's come after the generated ones.
fn command_line(node: &Node) -> Vec<String> {
    let kubelet = node.kubelet;
    let flag = |(name, value): (&str, String)| format!("--{name}={value}");
    let own = kubelet.flags.iter().filter(|flag| flag.name != Flag::LABELS);
    let labels = Some(labels(node).join(",")).filter(|list| !list.is_empty()).map(|list| (Flag::LABELS, list));
    // The flag replaces an earlier one and the configuration's list, so it has to repeat what they say.
    let all = kubelet.all_taints();
    let is_complete = kubelet.taints.is_empty() && kubelet.taint_lists().last().is_some_and(|last| last.value == all);
    let taints = (!is_complete).then(|| (Flag::TAINTS, Vec::from_iter(all.iter().map(Taint::to_string)).join(",")));
    let lists = labels.into_iter().chain(taints).map(flag);
    generated(node).into_iter().map(flag).chain(own.map(|flag| flag.value.to_string())).chain(lists).collect()
}

fn generated(node: &Node) -> Vec<(&'static str, String)> {
    let mut flags = vec![("config", kubelet::config_path(node).into()), ("kubeconfig", kubeconfig::PATH.into())];
    flags.extend(kubelet::has_dropin(node).then(|| ("config-dir", path::KUBELET_DROPINS.into())));
    flags.extend(
        kubeconfig::is_for_bootstrap(node).then(|| ("bootstrap-kubeconfig", kubeconfig::BOOTSTRAP_PATH.into())),
    );
    flags.extend(node.found.node_name.clone().map(|name| ("hostname-override", name)));
    let addresses = Vec::from_iter(node.found.node_ips.iter().map(ToString::to_string));
    flags.extend((!addresses.is_empty()).then(|| ("node-ip", addresses.join(","))));
    if !node.kubelet_is_from(27) {
        flags.push(("container-runtime-endpoint", format!("unix://{}", super::containerd::SOCKET)));
    }
    if node.is_eks() {
        flags.extend(eks::flags(node));
    }
    flags
}

/// From every source, in one flag, which is what scripts that search this file expect.
fn labels(node: &Node) -> Vec<String> {
    let has_gpu = node.is_eks() && node.image.has_nvidia_device && node.kubelet_is_from(35);
    let in_flags = node.kubelet.flags.iter().filter(|flag| flag.name == Flag::LABELS).flat_map(|flag| flag.items());
    let all: IndexMap<_, _> = (has_gpu.then_some(("nvidia.com/gpu.present", "true")).into_iter())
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
    match word.contains('\'') {
        false => format!("'{word}'"),
        true => format!("\"{}\"", word.replace('"', "\"'\"'\"")),
    }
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
