//! KubeletConfiguration.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use serde_json::{Value, json};

use super::{NodeInputs, containerd, fit, json_file, kubeconfig, merge_json, path, pods};
use crate::base::problem::{Place, Problems};
use crate::config::spec::kubelet_settings::{self, KUBELETS_SYSCTLS, Setup, defaults};
use crate::config::spec::{Auth, File, Kubelet, sysctl_path};

const CONFIG: &str = path::KUBELET_CONFIG;
const STATIC_PODS: &str = "/etc/kubernetes/manifests";

/// Scripts written for bootstrap.sh edit the file under the name that it had there.
pub fn config_path(node: &NodeInputs) -> &'static str {
    if node.spec.image.has_al2_layout() { path::AL2_KUBELET_CONFIG } else { CONFIG }
}

/// Whether the user's settings go into a drop-in. `--config-dir` came as an alpha in 1.28, and is on from 1.30.
pub fn has_dropin(node: &NodeInputs) -> bool {
    !node.kubelet.config.values.is_empty() && node.kubelet_is_from(if node.is_eks() { 28 } else { 30 })
}

pub fn files(node: &NodeInputs, problems: &mut Problems) -> Vec<File> {
    let mut config = common(node);
    if node.is_eks() {
        add_eks(node, &mut config, problems);
    } else if matches!(node.cluster.auth, Auth::BootstrapToken { .. }) {
        merge_json(&mut config, json!({"rotateCertificates": true}));
    }
    check(node, &config, problems);
    let user_settings = Value::Object(node.kubelet.config.values.clone());
    let mut files = Vec::new();
    if has_dropin(node) {
        let mut dropin = header();
        merge_json(&mut dropin, user_settings);
        files.push(json_file(&format!("{}/{}", path::KUBELET_DROPINS, path::OWN_KUBELET_DROPIN), &dropin));
    } else {
        merge_json(&mut config, user_settings);
    }
    files.push(json_file(CONFIG, &config));
    if config_path(node) != CONFIG {
        files.push(json_file(config_path(node), &config));
    }
    files
}

fn check(node: &NodeInputs, generated: &Value, problems: &mut Problems) {
    let setup = Setup {
        kubelet: node.kubelet,
        kernel: &node.spec.kernel,
        minor: minor(node),
        defaults: &|_| generated.clone(),
        reserves_by_type: false,
        is_open: node.has_open_settings(),
        place: &node.cluster.place,
    };
    kubelet_settings::check(&setup, problems);
    fit::check(node, generated, problems);
    let protection = node.kubelet.setting("protectKernelDefaults").filter(|setting| setting.value == true);
    if let Some(setting) = protection
        && let Some((path, value)) = differing_sysctl(node)
    {
        let message = format!("{path} is not {value}, so kubelet will exit over {}", setting.name);
        problems.warn(setting.place, format!("{message}; set that in kernel.sysctls, unless a script or a file does"));
    }
}

fn minor(node: &NodeInputs) -> Option<u32> {
    node.image.kubelet_version.map(|version| version.1)
}

/// Scripts insert lines that end in a comma after `apiVersion`. The JSON stays valid only if another field follows.
pub fn bare_kubelet_config() -> String {
    let mut config = header();
    merge_json(&mut config, json!({"address": "0.0.0.0"}));
    format!("{config:#}\n")
}

fn header() -> Value {
    json!({"kind": "KubeletConfiguration", "apiVersion": "kubelet.config.k8s.io/v1beta1"})
}

fn common(node: &NodeInputs) -> Value {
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
    if node.delivers_into(STATIC_PODS) {
        merge_json(&mut config, json!({"staticPodPath": STATIC_PODS}));
    }
    // Pods cannot reach systemd-resolved's stub, and CoreDNS would forward to itself.
    let names_stub = |line: &str| line.split_whitespace().take(2).eq(["nameserver", "127.0.0.53"]);
    let uses_stub = node.image.text(path::RESOLVERS).is_some_and(|text| text.lines().any(names_stub));
    if uses_stub && node.image.has(path::UPSTREAM_RESOLVERS) {
        merge_json(&mut config, json!({"resolvConf": path::UPSTREAM_RESOLVERS}));
    }
    config
}

fn addresses(node: &NodeInputs) -> Value {
    let mut settings = serde_json::Map::new();
    if !node.found.dns.is_empty() {
        settings.insert("clusterDNS".into(), json!(node.found.dns));
    }
    if let Some(id) = &node.found.provider_id {
        settings.insert("providerID".into(), json!(id));
    }
    Value::Object(settings)
}

fn add_eks(node: &NodeInputs, config: &mut Value, problems: &mut Problems) {
    let constants = json!({
        "hairpinMode": "hairpin-veth",
        "logging": {"verbosity": 2},
        "protectKernelDefaults": has_kubelets_sysctls(node, problems),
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
    // bootstrap.sh sets nothing by kubelet's version.
    let defaults = defaults::on_eks(node.kubelet, if has_al2_layout { None } else { minor(node) });
    merge_json(config, defaults.clone());
    if has_al2_layout {
        merge_json(config, edited_by_scripts(node, problems));
        // bootstrap.sh sets these anew, whatever the file had.
        let fields = ["evictionHard", "kubeReservedCgroup", "systemReservedCgroup"];
        let reset = fields.into_iter().filter_map(|field| Some((field, defaults.get(field)?.clone())));
        merge_json(config, reset.collect());
    }
    merge_json(config, addresses(node));
    let max_pods = pods::limit(node, problems);
    fit::check_pods(node, max_pods, problems);
    let computed = json!({
        "cgroupDriver": "systemd",
        "kubeReserved": pods::reserved(node.image.vcpus, max_pods),
    });
    merge_json(config, computed);
    if !node.kubelet.leaves_max_pods {
        merge_json(config, json!({"maxPods": max_pods}));
    }
    // kubelet refuses reserved cgroups beside reserved CPUs.
    let scripts_reserve = config.get("reservedSystemCPUs").and_then(Value::as_str).is_some_and(|list| !list.is_empty());
    if (scripts_reserve || node.kubelet.filled_setting("reservedSystemCPUs").is_some())
        && let Some(config) = config.as_object_mut()
    {
        config.retain(|field, _| !field.ends_with("ReservedCgroup"));
    }
    if has_al2_layout {
        kubelet_settings::check_edited(config, minor(node), &Place::whole(path::AL2_KUBELET_CONFIG), problems);
    }
    if containerd::uses_soci(node) {
        merge_json(config, json!({"imageServiceEndpoint": format!("unix://{}", containerd::SOCI_SOCKET)}));
    }
}

/// bootstrap.sh edits the file that is there, so what earlier scripts put into it stands.
fn edited_by_scripts(node: &NodeInputs, problems: &mut Problems) -> Value {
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
fn has_kubelets_sysctls(node: &NodeInputs, problems: &mut Problems) -> bool {
    let Some((path, value)) = differing_sysctl(node) else { return !node.image.kubelet_sets_sysctls };
    let message = format!("{path} is not {value} on this image, so protectKernelDefaults is off and kubelet sets it");
    problems.warn(&node.cluster.place, message);
    false
}

/// A sysctl that kubelet insists on, that the image has otherwise, and that the document does not set.
fn differing_sysctl(node: &NodeInputs) -> Option<(&'static str, &'static str)> {
    let names = node.spec.kernel.sysctls.get().into_iter().flat_map(|all| all.keys());
    let in_document = Vec::from_iter(names.map(|name| format!("/proc/sys/{}", sysctl_path(name))));
    let differs = |path: &str, value: &str| node.image.text(path).is_some_and(|text| text.trim() != value);
    KUBELETS_SYSCTLS
        .into_iter()
        .find(|(path, value)| differs(path, value) && !in_document.iter().any(|set| set == path))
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
