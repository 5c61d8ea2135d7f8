//! KubeletConfiguration.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde_json::{Value, json};

use super::{Node, containerd, fit, json_file, kubeconfig, merge_json, path, pods};
use crate::base::problem::{Place, Problems};
use crate::config::spec::kubelet_settings::{self, values};
use crate::config::spec::{Auth, File, Kubelet};

const CONFIG: &str = path::KUBELET_CONFIG;
pub const DROPIN_FOLDER: &str = "/etc/kubernetes/kubelet/config.json.d";

/// Scripts written for bootstrap.sh edit the file under the name that it had there.
pub fn config_path(node: &Node) -> &'static str {
    if node.spec.image.has_al2_layout() { path::AL2_KUBELET_CONFIG } else { CONFIG }
}

/// Whether the user's settings go into a drop-in. `--config-dir` came as an alpha in 1.28, and is on from 1.30.
pub fn has_dropin(node: &Node) -> bool {
    !node.kubelet.config.values.is_empty() && node.kubelet_is_from(if node.is_eks() { 28 } else { 30 })
}

pub fn files(node: &Node, problems: &mut Problems) -> Vec<File> {
    let mut config = common(node);
    match node.is_eks() {
        true => add_eks(node, &mut config, problems),
        false => merge_json(&mut config, self_managed(node)),
    }
    fit::check(node, &config, problems);
    let own = Value::Object(node.kubelet.config.values.clone());
    let mut files = Vec::new();
    if has_dropin(node) {
        let mut dropin = header();
        merge_json(&mut dropin, own);
        files.push(json_file(&format!("{DROPIN_FOLDER}/40-nodeadm.conf"), &dropin));
    } else {
        merge_json(&mut config, own);
    }
    files.push(json_file(CONFIG, &config));
    files.extend(Some(config_path(node)).filter(|path| *path != CONFIG).map(|path| json_file(path, &config)));
    files
}

/// Scripts add their own lines after that of `apiVersion`, each with a comma, so another has to follow it.
pub fn bare_kubelet_config() -> String {
    let mut config = header();
    merge_json(&mut config, json!({"address": "0.0.0.0"}));
    format!("{config:#}\n")
}

fn header() -> Value {
    json!({"kind": "KubeletConfiguration", "apiVersion": "kubelet.config.k8s.io/v1beta1"})
}

fn common(node: &Node) -> Value {
    let mut config = header();
    let settings = json!({
        "address": "0.0.0.0",
        "authentication": {
            "x509": {"clientCAFile": kubeconfig::ca_file(node)},
            "webhook": {"enabled": true, "cacheTTL": "2m0s"},
            "anonymous": {"enabled": false},
        },
        "authorization": {"mode": "Webhook", "webhook": {"cacheAuthorizedTTL": "5m0s", "cacheUnauthorizedTTL": "30s"}},
        "cgroupDriver": "systemd",
        "clusterDomain": "cluster.local",
        "containerRuntimeEndpoint": format!("unix://{}", containerd::SOCKET),
        "readOnlyPort": 0,
        "serializeImagePulls": false,
    });
    merge_json(&mut config, settings);
    merge_json(&mut config, addresses(node));
    // Pods cannot reach systemd-resolved's stub, and CoreDNS would forward to itself.
    let names_stub = |line: &str| line.split_whitespace().take(2).eq(["nameserver", "127.0.0.53"]);
    let uses_stub = node.image.text(path::RESOLVERS).is_some_and(|text| text.lines().any(names_stub));
    if uses_stub && node.image.has(path::UPSTREAM_RESOLVERS) {
        merge_json(&mut config, json!({"resolvConf": path::UPSTREAM_RESOLVERS}));
    }
    config
}

fn addresses(node: &Node) -> Value {
    let dns = Some(&node.found.dns).filter(|dns| !dns.is_empty()).map(|dns| ("clusterDNS", json!(dns)));
    dns.into_iter().chain(node.found.provider_id.as_ref().map(|id| ("providerID", json!(id)))).collect()
}

fn self_managed(node: &Node) -> Value {
    let rotation =
        matches!(node.cluster.auth, Auth::BootstrapToken { .. }).then_some(("rotateCertificates", json!(true)));
    rotation.into_iter().collect()
}

fn add_eks(node: &Node, config: &mut Value, problems: &mut Problems) {
    let constants = json!({
        "cgroupRoot": "/",
        "featureGates": {"RotateKubeletServerCertificate": true},
        "hairpinMode": "hairpin-veth",
        "logging": {"verbosity": 2},
        "protectKernelDefaults": has_kubelets_sysctls(node, problems),
        "serverTLSBootstrap": true,
        "tlsCipherSuites": [
            "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
            "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
            "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305",
            "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
            "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
            "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305",
            "TLS_RSA_WITH_AES_128_GCM_SHA256",
            "TLS_RSA_WITH_AES_256_GCM_SHA384",
        ],
    });
    merge_json(config, constants);
    let has_al2_layout = node.spec.image.has_al2_layout();
    match has_al2_layout {
        true => merge_json(config, edited_by_scripts(node, problems)),
        false => add_by_version(node, config),
    }
    merge_json(config, addresses(node));
    let max_pods = pods::limit(node, problems);
    fit::check_pods(node, max_pods, problems);
    let computed = json!({
        "cgroupDriver": "systemd",
        "evictionHard": {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"},
        "kubeReserved": pods::reserved(node.image.vcpus, max_pods),
    });
    merge_json(config, computed);
    if !node.kubelet.leaves_max_pods {
        merge_json(config, json!({"maxPods": max_pods}));
    }
    // kubelet refuses reserved cgroups beside reserved CPUs.
    let scripts_reserve = config.get("reservedSystemCPUs").and_then(Value::as_str).is_some_and(|list| !list.is_empty());
    if !scripts_reserve && node.kubelet.filled_setting("reservedSystemCPUs").is_none() {
        merge_json(config, json!({"kubeReservedCgroup": "/runtime", "systemReservedCgroup": "/system"}));
    } else if let Some(config) = config.as_object_mut() {
        config.retain(|field, _| !field.ends_with("ReservedCgroup"));
    }
    if let Some(config) = config.as_object().filter(|_| has_al2_layout) {
        kubelet_settings::check_config(config, "", &Place::whole(path::AL2_KUBELET_CONFIG), problems);
    }
    if containerd::uses_soci(node) {
        merge_json(config, json!({"imageServiceEndpoint": format!("unix://{}", containerd::SOCI_SOCKET)}));
    }
}

fn add_by_version(node: &Node, config: &mut Value) {
    // A gate that kubelet does not know stops it, so these need a known version.
    let is_from = |minor| node.image.kubelet_version.is_some() && node.kubelet_is_from(minor);
    for (gate, first) in [("DynamicResourceAllocation", 33), ("MutableCSINodeAllocatableCount", 34)] {
        if is_from(first) && !is_from(38) {
            merge_json(config, json!({"featureGates": {gate: true}}));
        }
    }
    if is_from(34) && allows_shutdown_periods(node.kubelet) {
        merge_json(config, json!({"shutdownGracePeriod": "2m30s", "shutdownGracePeriodCriticalPods": "30s"}));
    }
}

/// kubelet refuses the two beside a shorter whole period, beside periods by priority, and with their gate off.
fn allows_shutdown_periods(kubelet: &Kubelet) -> bool {
    let is_short = kubelet.setting("shutdownGracePeriod").is_some_and(|own| values::duration(own.text()) < Some(30.0));
    let gates = kubelet.setting("featureGates");
    let is_off = gates.is_some_and(|gates| gates.value.get("GracefulNodeShutdown") == Some(&Value::Bool(false)));
    !is_short && !is_off && kubelet.filled_setting("shutdownGracePeriodByPodPriority").is_none()
}

/// bootstrap.sh edits the file that is there, so what earlier scripts put into it stands.
fn edited_by_scripts(node: &Node, problems: &mut Problems) -> Value {
    let Some(text) = node.image.text(path::AL2_KUBELET_CONFIG) else { return Value::Null };
    let place = Place::whole(path::AL2_KUBELET_CONFIG);
    if text.trim().is_empty() {
        problems.warn(&place, "the file is empty, as after a failed jq; edit it after bootstrap.sh has made it");
        return Value::Null;
    }
    let parsed =
        serde_json::from_str(text).map_err(|error| format!("not valid JSON: {error}; mend the script that edits it"));
    problems.check(&place, parsed).unwrap_or_default()
}

/// `protectKernelDefaults` stops kubelet on an image that has not set these.
fn has_kubelets_sysctls(node: &Node, problems: &mut Problems) -> bool {
    let wanted = [(path::OVERCOMMIT, "1"), (path::PANIC, "10"), (path::PANIC_ON_OOPS, "1")];
    let differs = |(path, value): &(&str, &str)| node.image.text(path).is_some_and(|text| text.trim() != *value);
    let Some((path, value)) = wanted.into_iter().find(differs) else { return !node.image.kubelet_sets_sysctls };
    let message = format!("{path} is not {value} on this image, so protectKernelDefaults is off and kubelet sets it");
    problems.warn(&node.cluster.place, message);
    false
}

pub fn health_url(kubelet: Option<&Kubelet>) -> Option<String> {
    let setting = |flag: &str, field: &str| {
        let configured = || kubelet?.config.values.get(field).map(|value| value.to_string().replace('"', ""));
        kubelet?.flag(flag).map(String::from).or_else(configured)
    };
    let port = setting("healthz-port", "healthzPort").and_then(|port| port.parse().ok()).unwrap_or(10248);
    let address = match setting("healthz-bind-address", "healthzBindAddress").and_then(|text| text.parse().ok()) {
        Some(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Ipv6Addr::LOCALHOST.into(),
        Some(IpAddr::V4(Ipv4Addr::UNSPECIFIED)) | None => Ipv4Addr::LOCALHOST.into(),
        Some(address) => address,
    };
    (port != 0).then(|| format!("http://{}/healthz", SocketAddr::new(address, port)))
}
