//! kubelet's own rules for labels and taints, applied before anything is written.

use super::field::Located;
use super::kubelet::{Kubelet, flags_in};
use super::settings::JsonSettings;
use crate::problem::Problems;

const OWN_NAMESPACES: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];
const OWN_LABELS: [&str; 10] = [
    "kubernetes.io/hostname",
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];
const NAME_RULE: &str = "at most 63 letters, digits, `-`, `_` or `.`, with a letter or digit at each end";

pub fn check(kubelet: &Kubelet, problems: &mut Problems) {
    for (name, value) in &kubelet.labels {
        problems.check(&value.place, label(name, value));
    }
    for entry in &kubelet.taints {
        problems
            .check(&entry.place, key_and_value("taint", &entry.key, entry.value.value.as_deref().unwrap_or_default()));
    }
    for word in kubelet.words.iter().filter(|word| word.contains(char::is_control)) {
        problems.error(&word.place, "a kubelet flag holds a line break or another control character; remove it");
    }
    let mut takes_value = false;
    for word in &kubelet.words {
        if !word.starts_with('-') && !takes_value {
            let advice = "start it with --, or put a value that has spaces in quotes";
            problems.error(&word.place, format!("`{}` is not a kubelet flag; {advice}", word.value.escape_debug()));
        }
        takes_value = word.starts_with('-') && !word.contains('=');
    }
    for (flag, list, place) in flags_in(&kubelet.words) {
        for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let checked = match (flag, item.split_once('=')) {
                ("node-labels", Some((name, value))) => label(name.trim(), value.trim()),
                ("node-labels", None) => Err(format!("`{item}` in --node-labels has no value; write NAME=VALUE")),
                ("register-with-taints", _) => taint_word(item),
                _ => break,
            };
            problems.check(place, checked);
        }
    }
}

/// The taints that stand in KubeletConfiguration, where Karpenter puts them.
pub fn check_configured_taints(config: &Located<JsonSettings>, problems: &mut Problems) {
    for entry in config.values.get("registerWithTaints").and_then(|list| list.as_array()).into_iter().flatten() {
        let text = |field: &str| entry.get(field).and_then(|value| value.as_str()).unwrap_or_default();
        problems.check(&config.place, taint(text("key"), text("value"), text("effect")));
    }
}

fn label(name: &str, value: &str) -> Result<(), String> {
    key_and_value("label", name, value)?;
    let namespace = name.split_once('/').map_or("", |(namespace, _)| namespace);
    let within =
        |domain: &str| namespace.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    if (within("kubernetes.io") || within("k8s.io"))
        && !OWN_NAMESPACES.into_iter().any(within)
        && !OWN_LABELS.contains(&name)
    {
        return Err(format!(
            "kubelet refuses to set the label `{name}`: under kubernetes.io and k8s.io, a node may give itself only \
             well-known labels and those with the prefix {}/ or {}/; use one of these, or a prefix of your own",
            OWN_NAMESPACES[0], OWN_NAMESPACES[1]
        ));
    }
    Ok(())
}

fn taint_word(word: &str) -> Result<(), String> {
    let (pair, effect) = word.split_once(':').unwrap_or((word, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    taint(key, value, effect)
}

fn taint(key: &str, value: &str, effect: &str) -> Result<(), String> {
    key_and_value("taint", key, value)?;
    match effect {
        "NoSchedule" | "PreferNoSchedule" | "NoExecute" => Ok(()),
        _ => Err(format!("the taint `{key}` has the effect `{effect}`; use NoSchedule, PreferNoSchedule or NoExecute")),
    }
}

fn key_and_value(kind: &str, key: &str, value: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    if !prefix.is_none_or(is_subdomain) {
        Err(format!("the {kind} `{key}` has a prefix that kubelet refuses; use a DNS name in lower case"))
    } else if !is_name(name) {
        Err(format!("the {kind} `{key}` has a name that kubelet refuses; use {NAME_RULE}"))
    } else if !value.is_empty() && !is_name(value) {
        Err(format!("the {kind} `{key}` has the value `{value}`, which kubelet refuses; use {NAME_RULE}"))
    } else {
        Ok(())
    }
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_bounded(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253
        && text.split('.').all(|part| is_bounded(part, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-"))
}

/// Starts and ends with an `outer` character, with those and `inner` ones between.
fn is_bounded(text: &str, outer: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(outer) && text.ends_with(outer) && text.chars().all(|c| outer(c) || inner.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_follow_kubelets_rules() {
        let allowed =
            ["team", "a.b/c_D", "node.kubernetes.io/x", "a.kubelet.kubernetes.io/x", "kubernetes.io/os", "notk8s.io/x"];
        for name in allowed {
            assert_eq!(label(name, ""), Ok(()));
        }
        let refused =
            ["node-role.kubernetes.io/worker", "k8s.io/x", "a.k8s.io/x", "A.b/c", "a/b/c", "/a", "a/", "-a", "a b", ""];
        for name in refused {
            assert!(label(name, "v").is_err(), "{name}");
        }
        assert!(label("a", &"v".repeat(63)).is_ok());
        for value in ["v".repeat(64).as_str(), "a,b=c", "a-", "é"] {
            assert!(label("a", value).is_err(), "{value}");
        }
    }

    #[test]
    fn taints_need_a_known_effect() {
        assert_eq!(taint_word("node-role.kubernetes.io/x:NoExecute"), Ok(()));
        assert_eq!(taint_word("a=b:NoSchedule"), Ok(()));
        for word in ["a=b", "a=b:noschedule", "a=b=c:NoSchedule", ":NoSchedule"] {
            assert!(taint_word(word).is_err(), "{word}");
        }
    }
}
