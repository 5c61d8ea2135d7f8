//! What the agent says of kubelet's and containerd's settings, against what the real programs do with them.

mod containerd;
mod kubelet;

use std::path::PathBuf;
use std::process::Command;

use nodeboot_testkit::{Agent, Outcome, repository, tool};
use serde_json::{Value, json};

const PROVIDER: &str = "/etc/eks/image-credential-provider/ecr-credential-provider";

/// An EKS node with kubelet 1.34, whose API server is not there.
struct Node {
    agent: Agent,
    containerd: &'static str,
}

impl Node {
    fn new(containerd: &'static str) -> Self {
        let agent = Agent::offline(crate::BINARY);
        agent.root.write_executable(PROVIDER, "");
        Self { agent, containerd }
    }

    /// Runs the agent on a document with these sections.
    fn write(&self, mut document: Value) -> Outcome {
        let instance = json!({
            "id": "i-1", "type": "m5.large", "region": "eu-west-1", "privateIp": "10.0.1.17", "ipv6": "2001:db8::5",
            "privateDnsName": "node", "vcpus": 2, "memoryMiB": 8192,
        });
        let facts = json!({"instance": instance, "kubeletVersion": "1.34", "containerdVersion": self.containerd});
        (document["apiVersion"], document["kind"]) = ("nodeboot/v1".into(), "Node".into());
        let cluster = json!({
            "name": "prod", "endpoint": "https://127.0.0.1:1", "caFile": "/etc/ssl/certs/ca-certificates.crt",
            "serviceCidr": document["cluster"]["serviceCidr"].as_str().unwrap_or("172.20.0.0/16"),
        });
        document["cluster"] = cluster;
        let facts = self.agent.work.write("facts.json", facts.to_string());
        let config = self.agent.work.write("node.json", document.to_string());
        self.agent.run(&["run", "--config", &config, "--facts", &facts])
    }

    /// Exits 0 if containerd, and kubelet if it is wanted, come up on the files that are there.
    fn start(&self, with_kubelet: bool) -> Outcome {
        let kubelet = if with_kubelet { tool("kubernetes").join("bin/kubelet") } else { PathBuf::new() };
        let mut command = Command::new(repository("tests/peers/daemons/start"));
        command.current_dir(self.agent.work.path(""));
        command.args([tool("image").join("root"), self.agent.root.path(""), kubelet]);
        command.args(self.containerd.starts_with('2').then(|| tool("containerd2").join("usr/bin/containerd")));
        Outcome::of(command)
    }
}
