//! As much of a static pod's manifest as it takes to restart the pod, and to see that it runs.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Stored in the undo log.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StaticPod {
    /// With the Node's name at its end, as kubelet has it.
    pub name: String,
    pub namespace: String,
    /// Their names. Init containers are not among them.
    pub containers: Vec<String>,
    /// Those that kubelet would pull.
    pub images: Vec<String>,
    pub grace_seconds: u32,
    /// Of CRI's runtime service.
    pub socket: String,
}

impl StaticPod {
    /// `None` if kubelet would not take it for a pod.
    pub fn of(manifest: &Value, node: &str, socket: &str) -> Option<Self> {
        let containers = list(manifest, "/spec/containers");
        let pulled = containers.iter().chain(list(manifest, "/spec/initContainers"));
        let pulled = pulled.filter(|container| text(container, "/imagePullPolicy") != Some("Never"));
        let grace = manifest.pointer("/spec/terminationGracePeriodSeconds").and_then(Value::as_u64);
        let pod = Self {
            name: format!("{}-{node}", text(manifest, "/metadata/name")?),
            namespace: text(manifest, "/metadata/namespace").unwrap_or("default").into(),
            containers: containers
                .iter()
                .map(|container| text(container, "/name").map(String::from))
                .collect::<Option<_>>()?,
            images: pulled.map(|container| text(container, "/image").map(String::from)).collect::<Option<_>>()?,
            grace_seconds: grace.and_then(|seconds| seconds.try_into().ok()).unwrap_or(30),
            socket: socket.into(),
        };
        (text(manifest, "/kind") == Some("Pod") && !containers.is_empty()).then_some(pod)
    }
}

/// A pod that is meant to end is not started again, and need not be running.
pub fn keeps_running(manifest: &Value) -> bool {
    text(manifest, "/spec/restartPolicy").is_none_or(|policy| policy == "Always")
}

/// The node's paths among its volumes.
pub fn mounts(manifest: &Value) -> impl Iterator<Item = &str> {
    list(manifest, "/spec/volumes").iter().filter_map(|volume| text(volume, "/hostPath/path"))
}

fn text<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
