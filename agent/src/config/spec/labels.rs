//! kubelet's own rules for labels and taints, applied before anything is written.

const ALLOWED_NAMESPACES: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];
const ALLOWED_LABELS: [&str; 10] = [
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

/// An item of `--node-labels`.
pub fn parse(item: &str) -> Result<(&str, &str), String> {
    let pair = item.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
    let (name, value) = pair.ok_or_else(|| format!("`{item}` in --node-labels has no value; write NAME=VALUE"))?;
    check(name, value)?;
    Ok((name, value))
}

pub fn check(name: &str, value: &str) -> Result<(), String> {
    check_pair("label", name, value)?;
    let namespace = name.split_once('/').map_or("", |(namespace, _)| namespace);
    let within =
        |domain: &str| namespace.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    if (within("kubernetes.io") || within("k8s.io"))
        && !ALLOWED_NAMESPACES.into_iter().any(within)
        && !ALLOWED_LABELS.contains(&name)
    {
        return Err(format!(
            "kubelet refuses to set the label `{name}`: under kubernetes.io and k8s.io, a node may give itself only \
             well-known labels and those with the prefix {}/ or {}/; use one of these, or a prefix of your own",
            ALLOWED_NAMESPACES[0], ALLOWED_NAMESPACES[1]
        ));
    }
    Ok(())
}

pub fn check_pair(kind: &str, key: &str, value: &str) -> Result<(), String> {
    let (prefix, name) = match key.split_once('/') {
        Some((prefix, name)) => (Some(prefix), name),
        None => (None, key),
    };
    if prefix.is_some_and(|prefix| !is_subdomain(prefix)) {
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
            assert_eq!(check(name, ""), Ok(()));
        }
        let refused =
            ["node-role.kubernetes.io/worker", "k8s.io/x", "a.k8s.io/x", "A.b/c", "a/b/c", "/a", "a/", "-a", "a b", ""];
        for name in refused {
            assert!(check(name, "v").is_err(), "{name}");
        }
        assert!(check("a", &"v".repeat(63)).is_ok());
        for value in ["v".repeat(64).as_str(), "a,b=c", "a-", "é"] {
            assert!(check("a", value).is_err(), "{value}");
        }
    }

    #[test]
    fn taints_need_a_known_effect() {
        let taint_word = |word: &str| word.parse::<crate::config::spec::Taint>().map(drop);
        assert_eq!(taint_word("node-role.kubernetes.io/x:NoExecute"), Ok(()));
        assert_eq!(taint_word("a=b:NoSchedule"), Ok(()));
        for word in ["a=b", "a=b:noschedule", "a=b=c:NoSchedule", ":NoSchedule"] {
            assert!(taint_word(word).is_err(), "{word}");
        }
    }
}
