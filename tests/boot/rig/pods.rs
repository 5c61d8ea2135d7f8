//! Real pods, from a real registry. They use the host's network, and have no resource limits.

use std::fs;

use nodeboot_testkit::{repository, tool};
use serde_json::json;

use super::registry::REGISTRY;
use super::{NODE, Rig, cluster, eventually};

impl Rig {
    /// Lets containerd run pods, with the pause image of a [`super::Registry`].
    pub fn bake_pods(&self) {
        self.bake_file("/usr/local/sbin/runc", fs::read(repository("tests/rig/runc")).unwrap());
        self.bake(&format!(r#"sed -i '/cri"]$/a sandbox_image = "{REGISTRY}/pause:1"' /etc/containerd/config.toml"#));
    }

    /// As [`Self::bake_pods`], with containerd 2 and its layout of settings in place of containerd 1.6.
    pub fn bake_pods_on_containerd_2(&self) {
        self.bake_pods();
        for program in ["containerd", "containerd-shim-runc-v2", "ctr"] {
            let path = format!("usr/bin/{program}");
            self.bake_file(&format!("/{path}"), fs::read(tool("containerd2").join(&path)).unwrap());
            self.bake(&format!("chmod +x /{path}"));
        }
        let config = format!(
            "version = 3\n[plugins]\n\
             'io.containerd.cri.v1.images'.pinned_images.sandbox = '{REGISTRY}/pause:1'\n\
             'io.containerd.cri.v1.runtime'.cni.bin_dirs = ['/usr/lib/cni']\n"
        );
        self.bake_file("/etc/containerd/config.toml", config);
    }

    /// A pod that waits for the node, and needs no scheduler. It answers HTTP on port 8080.
    pub fn create_pod(&self, name: &str, image: &str) {
        self.create_pod_on(NODE, name, image);
    }

    pub fn create_pod_on(&self, node: &str, name: &str, image: &str) {
        // A pod needs this account, and the rig does not run the controller that would make it.
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
            "nodeName": node,
            "hostNetwork": true,
            "dnsPolicy": "Default",
            "automountServiceAccountToken": false,
            "containers": [{"name": "app", "image": image, "command": ["httpd", "-f", "-p", "8080"]}],
        }});
        let both = format!("{account}\n{pod}");
        cluster::run(&["kubectl", "apply", "--validate=false", "--filename=-"], both.as_bytes()).succeeds();
    }

    #[track_caller]
    pub fn wait_for_pod(&self, name: &str) {
        let phase = || self.kubectl(&["get", "pod", name, "-o", "jsonpath={.status.phase}"]).stdout;
        eventually(&format!("the pod {name}"), || (phase() == "Running").then_some(()));
    }
}

/// The manifest of a pod that serves, as /index.html on port 8080, the word that /etc/web/word had as it started.
pub fn static_pod(image: &str) -> String {
    let script = "read word </word; case $word in die) echo told to die; exit 1; esac
        echo $word >/index.html; exec httpd -f -p 8080 -h /";
    let container = json!({
        "name": "web",
        "image": image,
        "command": ["sh", "-c", script],
        "volumeMounts": [{"name": "word", "mountPath": "/word"}],
    });
    let manifest = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {
        "hostNetwork": true,
        "dnsPolicy": "Default",
        "terminationGracePeriodSeconds": 1,
        "containers": [container],
        "volumes": [{"name": "word", "hostPath": {"path": "/etc/web/word"}}],
    }});
    manifest.to_string()
}
