//! kubelet's command line, and the environment file that carries it.

use indexmap::IndexMap;

use super::{Node, eks, kubeconfig, kubelet};
use crate::spec::{File, Kubelet, flags_in};

pub const PATH: &str = "/etc/eks/kubelet/environment";
pub const VARIABLE: &str = "NODEADM_KUBELET_ARGS";
const LABELS: &str = "node-labels";

/// There is no final newline: scripts append flags to this file.
pub fn file(node: &Node) -> File {
    let words: Vec<String> = command_line(node).iter().map(|word| quote(word)).collect();
    // A kubelet that is still to be delivered may be one of the two that need the switch.
    let is_alpha = !node.kubelet_is_from(30) || (node.image.is_live && node.image.kubelet_version.is_none());
    let switch = if kubelet::has_dropin(node) && is_alpha { "KUBELET_CONFIG_DROPIN_DIR_ALPHA=on\n" } else { "" };
    File::generated(PATH, format!("{switch}{VARIABLE}={}", words.join(" ")))
}

/// kubelet takes the last of a repeated flag, so the user's come after the generated ones.
fn command_line(node: &Node) -> Vec<String> {
    let flag = |(name, value): (&str, String)| format!("--{name}={value}");
    let lists = [(LABELS, labels(node)), ("register-with-taints", taints(node.kubelet))];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty()).map(|(name, items)| (name, items.join(",")));
    generated(node).into_iter().map(flag).chain(without_labels(node.kubelet)).chain(lists.map(flag)).collect()
}

fn generated(node: &Node) -> Vec<(&'static str, String)> {
    let mut flags = vec![("config", kubelet::config_path(node).into()), ("kubeconfig", kubeconfig::PATH.into())];
    flags.extend(kubelet::has_dropin(node).then(|| ("config-dir", kubelet::DROPIN_FOLDER.into())));
    flags.extend(
        kubeconfig::is_for_bootstrap(node).then(|| ("bootstrap-kubeconfig", kubeconfig::BOOTSTRAP_PATH.into())),
    );
    flags.extend(node.found.node_name.clone().map(|name| ("hostname-override", name)));
    flags.extend(node.found.node_ip.map(|address| ("node-ip", address.to_string())));
    if !node.kubelet_is_from(27) {
        flags.push(("container-runtime-endpoint", format!("unix://{}", super::containerd::SOCKET)));
    }
    if node.is_eks() {
        flags.extend(eks::flags(node));
    }
    flags
}

fn without_labels(kubelet: &Kubelet) -> impl Iterator<Item = String> {
    let mut words = kubelet.words.iter().map(|word| word.value.clone()).peekable();
    std::iter::from_fn(move || {
        loop {
            let word = words.next()?;
            match word.strip_prefix("--").and_then(|flag| flag.strip_prefix(LABELS)) {
                Some("") => drop(words.next_if(|value| !value.starts_with('-'))),
                Some(rest) if rest.starts_with('=') => {}
                _ => return Some(word),
            }
        }
    })
}

/// From every source, in one flag, which is what scripts that search this file expect.
fn labels(node: &Node) -> Vec<String> {
    let has_gpu = node.is_eks() && node.image.has_nvidia_device && node.kubelet_is_from(35);
    let in_flags = flags_in(&node.kubelet.words).filter(|flag| flag.0 == LABELS).flat_map(|flag| flag.1.split(','));
    let all: IndexMap<_, _> = (has_gpu.then_some(("nvidia.com/gpu.present", "true")).into_iter())
        .chain(in_flags.filter_map(|label| label.split_once('=')))
        .chain(node.kubelet.labels.iter().map(|(name, value)| (name.as_str(), value.as_str())))
        .map(|(name, value)| (name.trim(), value.trim()))
        .collect();
    all.into_iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// The flag replaces an earlier one and the configuration's list, so it has to repeat what they say.
fn taints(kubelet: &Kubelet) -> Vec<String> {
    if kubelet.taints.is_empty() {
        return Vec::new();
    }
    let inherited: Vec<String> = match kubelet.flag("register-with-taints") {
        Some(list) => list.split(',').map(str::trim).filter(|taint| !taint.is_empty()).map(Into::into).collect(),
        None => {
            let configured = kubelet.config.values.get("registerWithTaints").and_then(|list| list.as_array());
            configured.into_iter().flatten().map(taint_word).collect()
        }
    };
    let key_and_effect =
        |taint: &str| (taint.split(['=', ':']).next().map(String::from), taint.rsplit(':').next().map(String::from));
    let all = inherited.into_iter().chain(kubelet.taints.iter().map(|taint| taint.value.to_string()));
    all.map(|taint| (key_and_effect(&taint), taint)).collect::<IndexMap<_, _>>().into_values().collect()
}

fn taint_word(taint: &serde_json::Value) -> String {
    let text = |field: &str| taint.get(field).and_then(|value| value.as_str()).unwrap_or_default();
    let equals = if text("value").is_empty() { "" } else { "=" };
    format!("{}{equals}{}:{}", text("key"), text("value"), text("effect"))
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
