//! What kubelet needs only on EKS: ECR credentials, the cloud provider, and an Outpost's addresses.

use serde_json::{Value, json};

use super::{NodeInputs, json_file, path};
use crate::base::problem::Problems;
use crate::config::spec::File;

const REGISTRIES: [&str; 12] = [
    "*.dkr.ecr.*.amazonaws.com",
    "*.dkr-ecr.*.on.aws",
    "*.dkr.ecr.*.amazonaws.com.cn",
    "*.dkr-ecr.*.on.amazonwebservices.com.cn",
    "*.dkr.ecr-fips.*.amazonaws.com",
    "*.dkr-ecr-fips.*.on.aws",
    "*.dkr.ecr.*.c2s.ic.gov",
    "*.dkr.ecr.*.sc2s.sgov.gov",
    "*.dkr.ecr.*.cloud.adc-e.uk",
    "*.dkr.ecr.*.csp.hci.ic.gov",
    "*.dkr.ecr.*.amazonaws.eu",
    "public.ecr.aws",
];

pub fn flags(node: &NodeInputs) -> Vec<(&'static str, String)> {
    let mut flags = vec![("cloud-provider", "external"), ("runtime-cgroups", "/runtime.slice/containerd.service")];
    if let Some((folder, _)) = credential_provider(node) {
        flags.push(("image-credential-provider-config", path::PROVIDER_CONFIG));
        flags.push(("image-credential-provider-bin-dir", folder));
    }
    flags.into_iter().map(|(name, value)| (name, value.into())).collect()
}

pub fn files(node: &NodeInputs, problems: &mut Problems) -> Vec<File> {
    if !node.is_eks() {
        return Vec::new();
    }
    let provider = credential_provider(node).map(|(_, name)| provider_config(node, name));
    if provider.is_none() {
        let path = &node.image.credential_provider_path;
        let message =
            format!("this image lacks {path}, so kubelet cannot pull from ECR; add it, or deliver it in `files`");
        problems.warn(&node.cluster.place, message);
    }
    if node.image.has(path::NODEADM) && !path::NODEADM_BOOT_HOOK.iter().any(|unit| node.image.has(unit)) {
        let message = "this EKS image has no nodeadm-boot-hook.service, so systemd-networkd may take the CNI's \
                       interfaces and cut pods off; use the AMI release v20250801 or a later one";
        problems.warn(&node.cluster.place, message);
    }
    provider.flatten().into_iter().chain(hosts(node)).collect()
}

/// Its folder and its name. kubelet does not start if it is told of one that is missing.
fn credential_provider<'a>(node: &NodeInputs<'a>) -> Option<(&'a str, &'a str)> {
    let path = &node.image.credential_provider_path;
    if node.image.is_known_to_lack(path) { None } else { path.rsplit_once('/') }
}

/// bootstrap.sh leaves the file that the image or a script has put there.
fn provider_config(node: &NodeInputs, name: &str) -> Option<File> {
    let there = node.image.text(path::PROVIDER_CONFIG).filter(|text| !text.trim().is_empty());
    let is_ours = |text: &str| {
        let parsed = serde_json::from_str::<Value>(text).unwrap_or_default();
        [26, 27, 32].into_iter().any(|minor| parsed == provider_settings(name, |from| minor >= from))
    };
    // AL2's own is in a version that an older kubelet does not read.
    let is_readable = |text: &str| node.kubelet_is_from(27) || !text.contains("kubelet.config.k8s.io/v1\"");
    let stays = node.spec.image.has_al2_layout() && there.is_some_and(|text| !is_ours(text) && is_readable(text));
    if stays {
        return None;
    }
    let settings = provider_settings(name, |minor| node.kubelet_is_from(minor));
    Some(json_file(path::PROVIDER_CONFIG, &settings))
}

fn provider_settings(name: &str, kubelet_is_from: impl Fn(u32) -> bool) -> Value {
    let mut registries = REGISTRIES.to_vec();
    if kubelet_is_from(32) {
        registries.push("ecr-public.aws.com");
    }
    let version = if kubelet_is_from(27) { "v1" } else { "v1alpha1" };
    json!({
        "kind": "CredentialProviderConfig",
        "apiVersion": format!("kubelet.config.k8s.io/{version}"),
        "providers": [{
            "name": name,
            "matchImages": registries,
            "defaultCacheDuration": "12h0m0s",
            "apiVersion": format!("credentialprovider.kubelet.k8s.io/{version}"),
        }],
    })
}

/// An Outpost must find its API server while it is cut off from the region's DNS.
fn hosts(node: &NodeInputs) -> Option<File> {
    let addresses = node.found.eks.as_ref()?.outpost.as_ref().filter(|addresses| !addresses.is_empty())?;
    let url = url::Url::parse(&node.found.endpoint.to_string()).ok()?;
    let suffix = format!("\t{}", url.domain()?);
    let kept = node.image.text(path::HOSTS).unwrap_or_default().lines().filter(|line| !line.ends_with(&suffix));
    let lines = kept.map(String::from).chain(addresses.iter().map(|address| format!("{address}{suffix}")));
    Some(File::generated(path::HOSTS, lines.map(|line| line + "\n").collect::<String>()))
}
