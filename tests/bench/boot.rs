//! Real boots to a Ready node: beside a user-data script that does the same work, and with the loader.

use std::path::Path;

use nodeboot_testkit::{Agent, base64};
use serde_json::Value;

use crate::measure::{judge, median};
use crate::rig::{ENDPOINT, HEADER, Rig, cluster_section, pki};

const ROUNDS: usize = 5;
const AUTH: &str = "{type: clientCertificate, certFile: /etc/ssl/node.crt, keyFile: /etc/ssl/node.key}";
const GENERATED: [&str; 5] = [
    "/etc/kubernetes/kubelet/config.json",
    "/etc/kubernetes/pki/ca.crt",
    "/etc/eks/kubelet/environment",
    "/etc/containerd/config.toml",
    "/var/lib/kubelet/kubeconfig",
];
/// With curl and unsigned, which is far quicker than the AWS CLI that a real script would need.
const SCRIPT: &str = r#"#!/bin/sh -e
aws() { curl -fsS -H "Authorization: AWS4-HMAC-SHA256 Credential=A/20260101/eu-west-1/$1/aws4_request, Signature=0" "$2" "$3" "$4" "$5" "http://127.0.0.1/$6"; }
for name in node.crt node.key; do
    blob=$(aws s3 -X GET -o - "nodes/$name.enc" | base64 -w0)
    aws kms -H 'X-Amz-Target: TrentService.Decrypt' -d "{\"CiphertextBlob\": \"$blob\"}" '' |
        sed 's/.*"Plaintext":"\([^"]*\)".*/\1/' | base64 -d >"/etc/ssl/$name"
done
"#;

pub fn to_ready(binary: &Path) {
    println!("a real boot, from the start of PID 1 to Node Ready");
    let (mut ours, mut own, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let rig = with_secrets(baked(binary));
        let files = ["node.crt", "node.key"]
            .map(|name| format!("{{path: /etc/ssl/{name}, source: {name}.enc, encrypted: true}}"));
        let document =
            format!("{HEADER}{}files: [{}]\nkubelet: {{ready: ready}}\n", cluster_section(AUTH), files.join(", "));
        rig.aws.put_object("s3://nodes/node.yaml", document);
        ours.push(seconds_to_ready(&rig, format!("{HEADER}include: [{{source: s3://nodes/node.yaml}}]\n")));
        own.push(own_seconds(&rig.status()));
        if own.len() == 1 {
            print!("{}", rig.sh("nodeboot status").stdout);
        }
        // The script writes the very files that the agent did.
        let writes = GENERATED
            .map(|path| format!("echo {} | base64 -d | install -Dm644 /dev/stdin {path}\n", base64(rig.read(path))));
        drop(rig);
        let start = format!(
            "curl -s --cacert /etc/kubernetes/pki/ca.crt --retry 60 --retry-connrefused {ENDPOINT}/readyz\n\
             systemctl restart containerd\nsystemctl start kubelet\n"
        );
        theirs
            .push(seconds_to_ready(&with_secrets(Rig::without_agent()), format!("{SCRIPT}{}{start}", writes.concat())));
    }
    let [ours, own, theirs] = [ours, own, theirs].map(|seconds| median(seconds.into_iter()));
    println!("nodeboot {ours:.2} s, of which its own {own:.3} s; a plain script {theirs:.2} s");
    judge("share of the script's time", ours / theirs, 1.0);
    judge("the agent's own share of the boot", own / ours, 0.05);
}

pub fn with_loader(binary: &Path) {
    println!("one packed folder, from the start of PID 1 to Node Ready");
    let boot = |rig: Rig, more: &[&str]| {
        let here = Agent::new(binary, &rig.aws).with_credentials();
        let files = ["node.crt", "node.key"].map(|name| {
            here.work.write(name, pki(name));
            format!("{{path: /etc/ssl/{name}, source: {name}, secret: true}}")
        });
        let (cluster, files) = (cluster_section(AUTH), files.join(", "));
        here.work.write("node.yaml", format!("{HEADER}{cluster}files: [{files}]\nkubelet: {{ready: ready}}\n"));
        let pack = [&["pack", "node.yaml", "--to", "s3://nodes", "--key", "alias/nodes"], more].concat();
        let user_data = here.run(&pack).succeeds().stdout;
        // The agent's syncs are not to pay for the making of the disk.
        crate::shell("sync", &[]);
        seconds_to_ready(&rig, user_data)
    };
    let agent = ["--agent", binary.to_str().unwrap()];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [boot(Rig::without_agent(), &agent), boot(baked(binary), &[])]).collect();
    let [loaded, baked] = [0, 1].map(|index| median(rounds.iter().map(|round| round[index])));
    println!("with the loader {loaded:.2} s; baked {baked:.2} s");
    judge("share of the baked boot's time", loaded / baked, 1.2);
}

fn baked(binary: &Path) -> Rig {
    let rig = Rig::new();
    rig.bake_file("/usr/bin/nodeboot", std::fs::read(binary).unwrap());
    rig.bake("chmod 755 /usr/bin/nodeboot");
    rig
}

fn with_secrets(rig: Rig) -> Rig {
    for name in ["node.crt", "node.key"] {
        rig.aws.put_object(&format!("s3://nodes/{name}.enc"), rig.aws.encrypt(pki(name)));
    }
    rig
}

/// From kubelet's own log: asking the API server again and again would slow the boot down.
fn seconds_to_ready(rig: &Rig, user_data: String) -> f64 {
    rig.boot(user_data);
    rig.ready_node();
    let log = rig.sh("journalctl --unit=kubelet --output=short-monotonic").succeeds().stdout;
    let line =
        log.lines().rfind(|line| line.contains("Successfully registered node") || line.contains("just became ready"));
    let ready: f64 = line.unwrap().split(['[', ']']).nth(1).unwrap().trim().parse().unwrap();
    ready - rig.unit("", "UserspaceTimestampMonotonic").parse::<f64>().unwrap() / 1e6
}

/// All but the wait for kubelet, and the waits for systemd and cloud-init. There are no hooks.
fn own_seconds(status: &Value) -> f64 {
    let ms = |value: &Value| value.as_f64().unwrap_or_default();
    let waited = |step: &Value| if step["name"] == "kubelet" { ms(&step["durationMs"]) } else { ms(&step["waitedMs"]) };
    (ms(&status["durationMs"]) - status["steps"].as_array().unwrap().iter().map(waited).sum::<f64>()) / 1e3
}
