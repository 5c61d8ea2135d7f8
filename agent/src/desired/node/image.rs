//! What the disk will hold once the spec's own files are on it.

use std::collections::BTreeMap;

use super::overlay::Overlay;
use super::{hardware, unit};
use crate::base::error::Result;
use crate::base::parallel::both;
use crate::config::spec::kubelet_settings::KUBELETS_SYSCTLS;
use crate::config::spec::kubelet_settings::values::last_cpu;
use crate::config::spec::{Facts, Kubelet, Spec};
use crate::desired::kube::{Capacity, Image, KUBELET_UNIT, RUNTIME_UNIT, path};
use crate::host::Root;

const INSTALLED_AGENT: &str = "/usr/bin/nodeboot";

pub fn survey(spec: &Spec, overlay: &Overlay, given: &Facts) -> Result<Image> {
    let root = overlay.root;
    let is_eks = spec.is_eks();
    // Each program takes a tenth of a second or more to tell its version.
    // Outside EKS, only the user's own settings depend on it.
    let has_settings = |kubelet: &Kubelet| !kubelet.config.values.is_empty() || !kubelet.flags.is_empty();
    let kubelet_matters = is_eks || spec.kubelet.as_ref().is_some_and(has_settings);
    let containerd_matters =
        is_eks || spec.containerd.config.get().is_some() || spec.containerd.registries.get().is_some();
    let (kubelet_version, containerd_version) = both(
        || overlay.version("kubelet", given.kubelet_version.as_ref(), kubelet_matters),
        || overlay.version("containerd", given.containerd_version.as_ref(), containerd_matters),
    );
    let provider = credential_provider(spec);
    let named = spec.image.containerd_template.get().map(|path| path.as_str());
    let mut texts = BTreeMap::new();
    for path in path::READ.into_iter().chain(KUBELETS_SYSCTLS.map(|(path, _)| path)).chain(named) {
        texts.extend(overlay.text(path)?.map(|text| (path.to_owned(), text)));
    }
    Ok(Image {
        is_live: root.is_live(),
        kubelet_version: kubelet_version?,
        containerd_version: containerd_version?,
        vcpus: given.instance.vcpus.map_or_else(|| hardware::vcpus(root), Ok)?,
        memory_mib: match given.instance.memory_mib {
            None if spec.containerd.fast_image_pull.get() == Some(&true) => hardware::memory_mib(root)?,
            given => given.unwrap_or_default(),
        },
        capacity: capacity(overlay, given)?,
        has_nvidia_device: is_eks && hardware::has_nvidia_device(root)?,
        kubelet_sets_sysctls: is_eks && kubelet_sets_sysctls(root),
        has_kubelet_dropins: root.list(path::KUBELET_DROPINS)?.iter().any(|name| name != path::OWN_KUBELET_DROPIN),
        agent_path: agent_path(root),
        kubelet_path: overlay.program("kubelet"),
        present: path::PROBED
            .into_iter()
            .chain([&*provider])
            .filter(|path| overlay.has(path))
            .map(Into::into)
            .collect(),
        credential_provider_path: provider,
        texts,
        kubelet_unit: unit::files(overlay, KUBELET_UNIT)?,
        containerd_unit: unit::files(overlay, RUNTIME_UNIT)?,
    })
}

pub fn agent_path(root: &Root) -> String {
    match std::env::current_exe() {
        Ok(running) if root.is_live() && !root.exists(INSTALLED_AGENT) => running.display().to_string(),
        _ => INSTALLED_AGENT.into(),
    }
}

/// Under `--root`, the running machine's figures are not used: a wrong figure would refuse a good document.
fn capacity(overlay: &Overlay, given: &Facts) -> Result<Capacity> {
    let online = overlay.text("/sys/devices/system/cpu/online")?;
    let memory = overlay.text("/proc/meminfo")?;
    let total_kib = memory.and_then(|text| text.split_whitespace().nth(1)?.parse::<u64>().ok());
    Ok(Capacity {
        cpus: given.instance.vcpus.or_else(|| last_cpu(online?.trim())?.checked_add(1)),
        memory_mib: given.instance.memory_mib.or(total_kib.map(|kib| kib.div_ceil(1024))),
    })
}

fn kubelet_sets_sysctls(image: &Root) -> bool {
    let as_written = image.before_writing(Default::default());
    let is_off = |config: String| config.contains(r#""protectKernelDefaults": false"#);
    [path::KUBELET_CONFIG, path::AL2_KUBELET_CONFIG].iter().any(|path| as_written.text(path).is_ok_and(is_off))
}

fn credential_provider(spec: &Spec) -> String {
    const VARIABLE: &str = "ECR_CREDENTIAL_PROVIDER_BIN_PATH";
    let written = spec.environment.shared().find(|(name, _)| name == VARIABLE);
    let moved = written.map(|(_, path)| path).or_else(|| std::env::var(VARIABLE).ok());
    moved.filter(|path: &String| path.starts_with('/')).unwrap_or_else(|| path::CREDENTIAL_PROVIDER.into())
}
