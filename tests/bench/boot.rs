//! Real boots to a Ready node or a running pod: beside a user-data script that does the same work, and with the loader.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nodeboot_testkit::{Agent, DEADLINE, base64};
use serde_json::Value;

use crate::measure::{judge, median};
use crate::rig::{ENDPOINT, HEADER, Link, Registry, Rig, cluster_section, pki};

const ROUNDS: usize = 9;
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
const RESTART: &str = "systemctl restart containerd\n";
const START: &str = "systemctl start kubelet\n";

pub fn to_ready(binary: &Path) {
    println!("a real boot, from the start of PID 1 to Node Ready");
    let baseline = std::env::var_os("NODEBOOT_BASELINE").map(PathBuf::from);
    let mut ours = Vec::new();
    let mut own = Vec::new();
    let mut theirs = Vec::new();
    let mut earlier = Vec::new();
    for _ in 0..ROUNDS {
        if let Some(baseline) = &baseline {
            let rig = with_secrets(baked(baseline));
            earlier.push(seconds_to_ready(&rig, stub(&rig, "")));
        }
        let rig = with_secrets(baked(binary));
        ours.push(seconds_to_ready(&rig, stub(&rig, "")));
        own.push(own_seconds(&rig.status()));
        if own.len() == 1 {
            print!("{}", rig.sh("nodeboot status").stdout);
        }
        let script = format!("{}{}{RESTART}{START}", script_for_the_files_of(rig), await_cluster());
        theirs.push(seconds_to_ready(&with_secrets(Rig::without_agent()), script));
    }
    println!("seconds: nodeboot {ours:.2?}, the script {theirs:.2?}, the baseline {earlier:.2?}");
    let [ours, own, theirs] = [ours, own, theirs].map(|seconds| median(seconds.into_iter()));
    println!("nodeboot {ours:.2} s, of which its own {own:.3} s; a plain script {theirs:.2} s");
    judge("share of the script's time", ours / theirs, 1.0);
    judge("the agent's own share of the boot", own / ours, 0.05);
    if baseline.is_some() {
        let earlier = median(earlier.into_iter());
        println!("the baseline {earlier:.2} s");
        judge("share of the baseline's time", ours / earlier, 1.0);
    }
}

pub fn to_a_pod(binary: &Path) {
    const HOOK: &str = "sleep 3\n";
    println!("power-on to a pod that answers: a 100 MB image at 25 MB/s, and a 3 s pre hook");
    // These stay in the rig's namespace, from one machine to the next.
    let (registry, link) = {
        let _rig = Rig::without_agent();
        (Registry::start(), Link::new(25))
    };
    registry.push("app", 100);
    let image = link.image("app");
    let boot = |rig: &Rig, user_data: String| {
        let before = link.megabytes_sent();
        (seconds_to_an_answer(rig, &image, user_data), link.megabytes_sent() - before)
    };
    let round = |number| {
        let rig = with_secrets(baked(binary));
        let more = format!("images: [{{name: '{image}'}}]\nhooks: {{pre: [{{name: work, run: {HOOK:?}}}]}}\n");
        let ours = boot(&rig, stub(&rig, &more));
        if number == 0 {
            print!("{}", rig.sh("nodeboot status").stdout);
        }
        let files = script_for_the_files_of(rig);
        let wait = await_cluster();
        let plain = boot(&with_secrets(Rig::without_agent()), format!("{files}{HOOK}{wait}{RESTART}{START}"));
        let pull = format!("(ctr -n k8s.io images pull --plain-http {image} && touch /run/pulled) >/dev/null 2>&1 &\n");
        let rig = with_secrets(Rig::without_agent());
        let pulling = boot(&rig, format!("{files}{RESTART}{pull}{HOOK}{wait}{START}"));
        rig.wait_for("test -e /run/pulled");
        println!("seconds and MiB sent: nodeboot {ours:.2?}, plain {plain:.2?}, pulling {pulling:.2?}");
        [ours.0, plain.0, pulling.0]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let [ours, plain, pulling] = [0, 1, 2].map(|index| median(rounds.iter().map(|round| round[index])));
    println!("nodeboot {ours:.2} s; a plain script {plain:.2} s; one that pulls in the background {pulling:.2} s");
    judge("share of the plain script's time", ours / plain, 0.7);
    judge("share of the pulling script's time", ours / pulling, 1.0);
}

pub fn with_loader(binary: &Path) {
    println!("one packed folder, from the start of PID 1 to Node Ready");
    let boot = |rig: Rig, more: &[&str]| {
        let here = Agent::new(binary, &rig.aws).with_credentials();
        let files = ["node.crt", "node.key"].map(|name| {
            here.work.write(name, pki(name));
            format!("{{path: /etc/ssl/{name}, source: {name}, secret: true}}")
        });
        let cluster = cluster_section(AUTH);
        let files = files.join(", ");
        here.work.write("node.yaml", format!("{HEADER}{cluster}files: [{files}]\nkubelet: {{ready: ready}}\n"));
        let pack = [&["pack", "node.yaml", "--to", "s3://nodes", "--key", "alias/nodes"], more].concat();
        let user_data = here.run(&pack).succeeds().stdout;
        // Flush the new disk first, or the agent's syncs would be timed writing it out.
        crate::shell("sync", &[]);
        seconds_to_ready(&rig, user_data)
    };
    let agent = ["--agent", binary.to_str().unwrap()];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| [boot(Rig::without_agent(), &agent), boot(baked(binary), &[])]).collect();
    let [loaded, baked] = [0, 1].map(|index| median(rounds.iter().map(|round| round[index])));
    println!("with the loader {loaded:.2} s; baked {baked:.2} s");
    judge("share of the baked boot's time", loaded / baked, 1.2);
}

/// For a document in S3, which has `more` at its end.
fn stub(rig: &Rig, more: &str) -> String {
    let files =
        ["node.crt", "node.key"].map(|name| format!("{{path: /etc/ssl/{name}, source: {name}.enc, encrypted: true}}"));
    let cluster = cluster_section(AUTH);
    let files = files.join(", ");
    rig.aws.put_object(
        "s3://nodes/node.yaml",
        format!("{HEADER}{cluster}files: [{files}]\nkubelet: {{ready: ready}}\n{more}"),
    );
    format!("{HEADER}include: [{{source: s3://nodes/node.yaml}}]\n")
}

/// The start of a script that writes the very files that the agent did.
fn script_for_the_files_of(rig: Rig) -> String {
    let write = |path| format!("echo {} | base64 -d | install -Dm644 /dev/stdin {path}\n", base64(rig.read(path)));
    format!("{SCRIPT}{}", GENERATED.map(write).concat())
}

fn await_cluster() -> String {
    format!("curl -s --cacert /etc/kubernetes/pki/ca.crt --retry 60 --retry-connrefused {ENDPOINT}/readyz\n")
}

fn seconds_to_an_answer(rig: &Rig, image: &str, user_data: String) -> f64 {
    let answers = || {
        let mut pod = TcpStream::connect("127.0.0.1:8080")?;
        pod.write_all(b"GET / HTTP/1.0\r\n\r\n").and_then(|()| pod.read_exact(&mut [0; 4]))
    };
    rig.bake_pods();
    rig.create_pod("app", image);
    rig.aws.set_user_data(user_data);
    crate::shell("sync", &[]);
    assert!(answers().is_err(), "an earlier pod is still there");
    let started = Instant::now();
    rig.power_on();
    while answers().is_err() {
        assert!(started.elapsed() < DEADLINE, "the pod does not answer");
        std::thread::sleep(Duration::from_millis(10));
    }
    let seconds = started.elapsed().as_secs_f64();
    rig.settle();
    seconds
}

pub fn baked(binary: &Path) -> Rig {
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
    let waited_ms: f64 = status["steps"].as_array().unwrap().iter().map(waited).sum();
    (ms(&status["durationMs"]) - waited_ms) / 1e3
}
