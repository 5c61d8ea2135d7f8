//! Which unit has to be restarted for a path.

use crate::config::spec::{TRUST_DIRECTORY, UNIT_DIRECTORY};
use crate::desired::kube::{KUBELET_UNIT, RUNTIME_UNIT};

/// How the paths begin that they read only as they start. They find new credentials and mirrors by themselves.
const READ_AT_START: [(&str, &str); 14] = [
    ("/etc/kubernetes/kubelet/", KUBELET_UNIT),
    ("/etc/kubernetes/kubelet.conf", KUBELET_UNIT),
    ("/etc/eks/kubelet/", KUBELET_UNIT),
    ("/etc/eks/image-credential-provider/config.json", KUBELET_UNIT),
    ("/etc/default/kubelet", KUBELET_UNIT),
    ("/etc/sysconfig/kubelet", KUBELET_UNIT),
    ("/var/lib/kubelet/kubeconfig", KUBELET_UNIT),
    ("/var/lib/kubelet/bootstrap-kubeconfig", KUBELET_UNIT),
    ("/var/lib/kubelet/config.yaml", KUBELET_UNIT),
    ("/var/lib/kubelet/kubeadm-flags.env", KUBELET_UNIT),
    ("/etc/containerd/config.", RUNTIME_UNIT),
    ("/etc/containerd/conf.d/", RUNTIME_UNIT),
    ("/etc/containerd/base-runtime-spec.json", RUNTIME_UNIT),
    (TRUST_DIRECTORY, RUNTIME_UNIT),
];

/// `authority` is the file of the cluster's CA.
pub fn reader_of<'a>(path: &'a str, authority: Option<&str>) -> Option<&'a str> {
    let in_units =
        [UNIT_DIRECTORY, "/run/systemd/system"].iter().find_map(|folder| path.strip_prefix(folder)?.strip_prefix('/'));
    match in_units.map(|rest| rest.split_once('/').ok_or(rest)) {
        Some(Ok((folder, _))) => folder.strip_suffix(".d").filter(|unit| unit.contains('.')),
        Some(Err(name)) => {
            Some(name).filter(|name| ![".d", ".wants", ".requires"].iter().any(|end| name.ends_with(end)))
        }
        None if Some(path) == authority => Some(KUBELET_UNIT),
        None => READ_AT_START.iter().find(|(start, _)| path.starts_with(start)).map(|(_, unit)| *unit),
    }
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
            ("/etc/kubernetes/kubelet/config.json", Some(KUBELET_UNIT)),
            ("/etc/kubernetes/pki/ca.crt", Some(KUBELET_UNIT)),
            ("/etc/kubernetes/pki/other.key", None),
            ("/etc/containerd/config.toml", Some(RUNTIME_UNIT)),
            ("/etc/containerd/certs.d/docker.io/hosts.toml", None),
        ] {
            assert_eq!(reader_of(path, Some("/etc/kubernetes/pki/ca.crt")), unit, "{path}");
        }
    }
}
