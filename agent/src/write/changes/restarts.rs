//! Which unit has to be restarted for a path.

use std::sync::LazyLock;

use glob::Pattern;

use crate::config::spec::{UNIT_DIRECTORY, WITHIN_NAMES};
use crate::desired::kube::{KUBELET_UNIT, RUNTIME_UNIT, is_login_exemption};

/// What kubelet and containerd read only as they start, besides their units.
/// They find new credentials and mirrors by themselves.
/// In a pattern, `*` stays within one name.
pub const READ_AT_START: [(&str, &str); 24] = [
    ("/etc/kubernetes/kubelet/**/*", KUBELET_UNIT),
    ("/etc/kubernetes/kubelet.conf*", KUBELET_UNIT),
    ("/etc/eks/kubelet/*", KUBELET_UNIT),
    ("/etc/eks/image-credential-provider/config.json", KUBELET_UNIT),
    ("/etc/default/kubelet", KUBELET_UNIT),
    ("/etc/sysconfig/kubelet", KUBELET_UNIT),
    ("/var/lib/kubelet/kubeconfig", KUBELET_UNIT),
    ("/var/lib/kubelet/bootstrap-kubeconfig", KUBELET_UNIT),
    ("/var/lib/kubelet/config.yaml", KUBELET_UNIT),
    ("/var/lib/kubelet/kubeadm-flags.env", KUBELET_UNIT),
    ("/usr/bin/kubelet", KUBELET_UNIT),
    ("/usr/local/bin/kubelet", KUBELET_UNIT),
    ("/etc/containerd/*.toml", RUNTIME_UNIT),
    ("/etc/containerd/*.json", RUNTIME_UNIT),
    ("/etc/containerd/*/*.toml", RUNTIME_UNIT),
    ("/etc/default/containerd", RUNTIME_UNIT),
    ("/etc/sysconfig/containerd", RUNTIME_UNIT),
    ("/etc/nodeboot/trust/*", RUNTIME_UNIT),
    ("/etc/ssl/certs/ca-certificates.crt", RUNTIME_UNIT),
    ("/etc/pki/tls/certs/ca-bundle.crt", RUNTIME_UNIT),
    ("/usr/lib/systemd/system/containerd.service", RUNTIME_UNIT),
    ("/usr/lib/systemd/system/containerd.service.d/*", RUNTIME_UNIT),
    ("/usr/bin/containerd", RUNTIME_UNIT),
    ("/usr/local/bin/containerd", RUNTIME_UNIT),
];
pub const UNIT_FOLDERS: [&str; 2] = [UNIT_DIRECTORY, "/run/systemd/system"];

static PATTERNS: LazyLock<Vec<(Pattern, &str)>> = LazyLock::new(|| {
    READ_AT_START.iter().filter_map(|(pattern, unit)| Some((Pattern::new(pattern).ok()?, *unit))).collect()
});

/// `authority` is the file of the cluster's CA.
pub fn reader_of<'a>(path: &'a str, authority: Option<&str>) -> Option<&'a str> {
    let in_units = UNIT_FOLDERS.iter().find_map(|folder| path.strip_prefix(folder)?.strip_prefix('/'));
    let Some(below_units) = in_units else {
        if Some(path) == authority {
            return Some(KUBELET_UNIT);
        }
        return PATTERNS.iter().find(|(pattern, _)| pattern.matches_with(path, WITHIN_NAMES)).map(|(_, unit)| *unit);
    };
    if let Some((folder, dropin)) = below_units.split_once('/') {
        let unit = folder.strip_suffix(".d").filter(|unit| unit.contains('.'))?;
        // An exemption changes nothing for a session that is open, and a restart would end that session.
        return if is_login_exemption(unit, dropin) { None } else { Some(unit) };
    }
    let is_folder = [".d", ".wants", ".requires"].iter().any(|end| below_units.ends_with(end));
    if is_folder { None } else { Some(below_units) }
}

/// Whether it has settings for every service, such as the variables of `environment.default`.
pub fn is_for_every_service(path: &str) -> bool {
    path == "/etc/systemd/system.conf.d/environment.conf"
        || UNIT_FOLDERS
            .iter()
            .any(|folder| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with("/service.d/")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_restarted_only_for_its_own_files() {
        for (path, unit) in [
            ("/etc/systemd/system/a.service", Some("a.service")),
            ("/etc/systemd/system/kubelet.service.d/x.conf", Some(KUBELET_UNIT)),
            ("/etc/systemd/system/multi-user.target.wants/a.service", None),
            ("/etc/systemd/system.conf.d/environment.conf", None),
            ("/etc/systemd/system/user@.service.d/00-nodeboot-environment.conf", None),
            ("/etc/systemd/system/user@.service.d/limits.conf", Some("user@.service")),
            ("/etc/kubernetes/kubelet/config.json", Some(KUBELET_UNIT)),
            ("/etc/kubernetes/pki/ca.crt", Some(KUBELET_UNIT)),
            ("/etc/kubernetes/pki/other.key", None),
            ("/etc/containerd/config.toml", Some(RUNTIME_UNIT)),
            ("/etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf", Some(KUBELET_UNIT)),
            ("/etc/nodeboot/trust/corp.pem", Some(RUNTIME_UNIT)),
            ("/etc/default/containerd", Some(RUNTIME_UNIT)),
            ("/etc/containerd/certs.d/docker.io/hosts.toml", None),
        ] {
            assert_eq!(reader_of(path, Some("/etc/kubernetes/pki/ca.crt")), unit, "{path}");
        }
    }
}
