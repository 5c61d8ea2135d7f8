//! What the agent says of kubelet's and containerd's settings, against what the real programs do with them.

mod containerd;
mod generate;
mod kubelet;
mod verdicts;

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use nodeboot_testkit::{Agent, Outcome, repository, tool};
use serde_json::{Value, json};

const PROVIDER: &str = "/etc/eks/image-credential-provider/ecr-credential-provider";
const CONFIG: &str = "/etc/kubernetes/kubelet/config.json";
const CONTAINERD: &str = "/etc/containerd/config.toml";
const FLAGS: &str = "/etc/eks/kubelet/environment";

static TOOLS: LazyLock<[PathBuf; 3]> = LazyLock::new(|| ["image", "kubelets", "containerd2"].map(tool));

/// A node whose API server is not there.
struct Node {
    agent: Agent,
    containerd: &'static str,
    /// Of kubelet's version.
    minor: usize,
    is_eks: bool,
}

impl Node {
    /// On EKS, with kubelet 1.34.
    fn new(containerd: &'static str) -> Self {
        Self { containerd, ..Self::with_kubelet(34, true) }
    }

    fn with_kubelet(minor: usize, is_eks: bool) -> Self {
        let agent = Agent::offline(crate::BINARY);
        agent.root.write_executable(PROVIDER, "");
        agent.root.write("/token", "a");
        Self { agent, containerd: "1.6", minor, is_eks }
    }

    /// Writes a document with these sections, and gives its path.
    fn document(&self, mut document: Value) -> String {
        document["apiVersion"] = "nodeboot/v1".into();
        document["kind"] = "Node".into();
        document["cluster"] = json!({
            "name": "prod", "endpoint": "https://127.0.0.1:1", "caFile": "/etc/ssl/certs/ca-certificates.crt",
            "serviceCidr": document["cluster"]["serviceCidr"].as_str().unwrap_or("172.20.0.0/16"),
        });
        if !self.is_eks {
            document["cluster"]["auth"] = json!({"type": "bootstrapToken", "tokenFile": "/token"});
        }
        self.agent.work.write("node.json", document.to_string())
    }

    /// With kubelet's version stated in the document.
    fn validate(&self, section: &Value) -> Outcome {
        let version = json!({"path": "/etc/eks/kubelet-version.txt", "content": format!("v1.{}.0", self.minor)});
        self.agent.run(&["validate", &self.document(json!({"kubelet": section, "files": [version]}))])
    }

    /// Runs the agent on a document with these sections.
    fn write(&self, document: Value) -> Outcome {
        let instance = json!({
            "id": "i-1", "type": "m5.large", "region": "eu-west-1", "privateIp": "10.0.1.17", "ipv6": "2001:db8::5",
            "privateDnsName": "node", "vcpus": 2, "memoryMiB": 8192,
        });
        let kubelet = format!("1.{}", self.minor);
        let facts = json!({"instance": instance, "kubeletVersion": kubelet, "containerdVersion": self.containerd});
        let facts = self.agent.work.write("facts.json", facts.to_string());
        self.agent.run(&["run", "--config", &self.document(document), "--facts", &facts])
    }

    /// Puts a `kubelet` section that the agent refuses where the agent would have put it.
    fn write_unchecked(&self, section: &Value) {
        let (config, flags) = (section["config"].as_object().unwrap(), section["flags"].as_object().unwrap());
        // A harmless setting for which the same defaults make way.
        let mut stand_in = json!({"enableServer": true});
        if config.contains_key("reservedSystemCPUs") || flags.contains_key("reserved-cpus") {
            stand_in["reservedSystemCPUs"] = "0".into();
        }
        let shutdown_settings = ["shutdownGracePeriod\"", "ByPodPriority", "GracefulNodeShutdown"];
        if shutdown_settings.iter().any(|name| section.to_string().contains(name)) {
            stand_in["shutdownGracePeriod"] = "0s".into();
        }
        self.write(json!({"kubelet": {"config": stand_in}})).succeeds();

        let root = &self.agent.root;
        let dropin = format!("{CONFIG}.d/40-nodeadm.conf");
        let path = if root.exists(&dropin) { &dropin } else { CONFIG };
        let mut written = root.json(path);
        written.as_object_mut().unwrap().retain(|field, _| stand_in.get(field).is_none());
        lay_over(&mut written, &section["config"]);
        root.write(path, written.to_string());
        let words = flags.iter().map(|(name, value)| format!(" '--{name}={}'", value.as_str().unwrap()));
        root.write(FLAGS, root.read(FLAGS) + &words.collect::<String>());
    }

    /// Exits 0 if containerd, and kubelet if it is wanted, come up on the files that are there.
    fn start(&self, with_kubelet: bool) -> Outcome {
        Outcome::of(self.sandbox(with_kubelet))
    }

    /// Exits 0 if kubelet's own check of its settings passes, with none of them overridden.
    fn check_kubelets_settings(&self) -> Outcome {
        let mut command = self.sandbox(true);
        command.env("ONLY_CHECK", "1");
        Outcome::of(command)
    }

    fn sandbox(&self, with_kubelet: bool) -> Command {
        let [image, kubelets, containerd2] = &*TOOLS;
        let kubelet = if with_kubelet { kubelets.join(format!("1.{}/kubelet", self.minor)) } else { PathBuf::new() };
        let mut command = Command::new(repository("tests/peers/daemons/start"));
        command.current_dir(self.agent.work.path(""));
        command.args([image.join("root"), self.agent.root.path(""), kubelet]);
        if self.containerd.starts_with('2') {
            command.arg(containerd2.join("usr/bin/containerd"));
        }
        command
    }
}

/// The field at a dotted `path`, which is made if it is not there.
fn field_at<'a>(config: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(config, |map, key| &mut map[key])
}

fn lay_over(base: &mut Value, later: &Value) {
    match later.as_object() {
        Some(entries) if base.is_object() => entries.iter().for_each(|(key, value)| lay_over(&mut base[key], value)),
        _ => *base = later.clone(),
    }
}
