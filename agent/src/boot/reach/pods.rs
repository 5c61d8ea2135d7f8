//! The delivered static pods that a change reaches: by their manifests, or by the files that they mount.

use std::path::Path;

use serde_json::Value;

use super::kubelet::KubeletSetup;
use super::node::Refusal;
use super::written::Written;
use crate::base::error::Result;
use crate::config::yaml;
use crate::desired::kube::PullSettings;
use crate::desired::model::Kind;
use crate::desired::node;
use crate::desired::static_pod::{self, StaticPod};

pub struct ReachedPod {
    pub pod: StaticPod,
    /// As its manifest had it, if it had one.
    pub before: Option<StaticPod>,
    pub cause: String,
    /// kubelet replaces it by itself, as soon as the file is written.
    pub has_new_manifest: bool,
}

/// `kubelet` are its settings after the change.
pub fn reached(written: &Written, kubelet: &KubeletSetup, refusals: &mut Vec<Refusal>) -> Result<Vec<ReachedPod>> {
    let Some(folder) = kubelet.get("pod-manifest-path", "staticPodPath").map(Path::new) else { return Ok(Vec::new()) };
    let node = kubelet.flag("hostname-override").map_or_else(node::host_name, |name| Ok(name.trim().to_lowercase()))?;
    let usual = PullSettings::default().socket;
    let socket = kubelet.get("container-runtime-endpoint", "containerRuntimeEndpoint").unwrap_or(&usual);
    let pod_of = |manifest: &Value| StaticPod::of(manifest, &node, socket.trim_start_matches("unix://"));
    let is_manifest = |path: &&str| {
        (Path::new(path) == folder || Path::new(path).parent() == Some(folder))
            && path.rsplit('/').next().is_some_and(|name| !name.starts_with('.'))
    };
    let files = written.changes.desired.items.iter().filter(|item| matches!(item.kind, Kind::File(_)));
    let mut pods = Vec::new();
    for path in files.map(|item| item.path.as_str()).filter(is_manifest) {
        let before = written.before(path).and_then(|bytes| yaml::value_of(&bytes));
        let after = written.after(path)?.and_then(|bytes| yaml::value_of(&bytes));
        let Some((manifest, pod)) = after.as_ref().and_then(|manifest| Some((manifest, pod_of(manifest)?))) else {
            if written.paths.contains(path) {
                let why = "kubelet would not run it; make it one Pod, with a name, and a name and an image for each container";
                refusals.push(Refusal { subject: path.into(), why: why.into() });
            }
            continue;
        };
        // One that mounts the whole disk does not mean every file by that.
        let mounted = static_pod::mounts(manifest).filter(|mount| *mount != "/").find_map(|mount| {
            written.on_the_way_to(Path::new(mount)).or_else(|| Some(written.within(mount).next()?.path.as_str()))
        });
        let has_new_manifest = before != after;
        let cause = if has_new_manifest { Some(path) } else { mounted };
        if static_pod::keeps_running(manifest)
            && let Some(cause) = cause
        {
            pods.push(ReachedPod {
                pod,
                before: before.as_ref().and_then(pod_of),
                cause: cause.into(),
                has_new_manifest,
            });
        }
    }
    Ok(pods)
}
