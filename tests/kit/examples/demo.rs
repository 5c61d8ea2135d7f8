//! `cargo demo`: the real agent packs a folder and boots from the stub, against a local stand-in for AWS.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use nodeboot_testkit::{Agent, Aws, Entry, Tree, base64, repository};

const DEFAULTS: &str = r#"apiVersion: nodeboot/v1
kind: Node
cluster:
  endpoint: https://api.prod.example
  caFile: /etc/kubernetes/ssl/ca.pem
  auth: {type: clientCertificate, certFile: /etc/kubernetes/ssl/node.pem, keyFile: /etc/kubernetes/ssl/node-key.pem}
kms: {key: alias/nodes}
files:
  - {path: /etc/kubernetes/ssl/ca.pem, source: ssl/ca.pem}
  - {path: /etc/kubernetes/ssl/node.pem, source: ssl/node.pem, secret: true}
  - {path: /etc/kubernetes/ssl/node-key.pem, source: ssl/node-key.pem, secret: true}
  - {path: /etc/kubernetes/ssl/etcd-key.pem, source: ssl/etcd-key.pem, secret: true}
  - {path: /etc/motd, content: "{{ instance.id }} in {{ instance.zone }}\n", template: true}
"#;

const WORKERS: &str = r#"apiVersion: nodeboot/v1
kind: Node
include: [{source: defaults.yaml}]
kubelet:
  labels: {team: payments, zone: "{{ instance.zone }}"}
  taints: [{key: dedicated, value: payments, effect: NoSchedule}]
hooks:
  pre: [{name: before, run: echo "before kubelet on $NODEBOOT_INSTANCE_ID"}]
  post: [{name: after, run: echo "after kubelet"}]
"#;

fn main() {
    let binary = build_agent();
    let aws = Aws::start();
    let workstation = Agent::new(&binary, &aws).with_credentials();
    let bytes = write_folder(&workstation.work);

    heading(&format!("1. A folder of {bytes} bytes: two documents and four PEM files. User data holds 16,383"));
    println!("$ cat workers.yaml\n{WORKERS}");

    heading("2. The workstation seals the secrets, uploads, and prints the stub");
    let stub = show(&workstation, &["pack", "workers.yaml", "--to", "s3://acme-nodes/prod"]);
    aws.set_user_data(stub.as_str());

    heading(&format!("3. A node boots from those {} bytes, into a folder", stub.len()));
    let mut node = Agent::new(&binary, &aws).with_reports();
    node.root = fresh_root();
    let before = aws.log().len();
    show(&node, &["run", "--with-hooks"]);
    println!();
    show(&node, &["status"]);

    heading("4. The result");
    for (path, entry) in node.root.node_entries() {
        if let Entry::File { mode, content } = entry {
            println!("{mode:04o} {:>6}  {path}", content.len());
        }
    }
    let key = node.root.bytes("/etc/kubernetes/ssl/node-key.pem");
    assert_eq!(key, workstation.work.bytes("ssl/node-key.pem"), "the key must arrive unchanged");
    let calls = |service| aws.log().iter().skip(before).filter(|call| call.request.service() == service).count();
    println!("\nThe node made {} requests to S3 and {} to KMS.", calls("s3"), calls("kms"));
    println!("Its files are in {}", node.root.path("").display());
}

fn build_agent() -> PathBuf {
    let build = Command::new(env!("CARGO"))
        .args(["build", "--bin", "nodeboot", "--message-format", "json-render-diagnostics"])
        .current_dir(repository(""))
        .stderr(Stdio::inherit())
        .output()
        .expect("cargo");
    assert!(build.status.success(), "the agent does not build");
    let messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter::<serde_json::Value>().flatten();
    messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from)).last().expect("the agent's path")
}

/// Gives the folder's size. The PEM files are filler.
fn write_folder(folder: &Tree) -> usize {
    folder.write("defaults.yaml", DEFAULTS);
    folder.write("workers.yaml", WORKERS);
    for name in ["ca", "node", "node-key", "etcd-key"] {
        let kind = if name.ends_with("key") { "PRIVATE KEY" } else { "CERTIFICATE" };
        let body = format!("{}\n", base64(format!("{name:*^48}"))).repeat(70);
        folder.write(&format!("ssl/{name}.pem"), format!("-----BEGIN {kind}-----\n{body}-----END {kind}-----\n"));
    }
    folder.files().iter().map(|path| folder.bytes(path).len()).sum()
}

fn fresh_root() -> Tree {
    let root = Tree::at(repository("target/demo"));
    std::fs::remove_dir_all(root.path("")).ok();
    root
}

fn heading(text: &str) {
    println!("\n== {text}\n");
}

/// Gives what the command printed on standard output.
fn show(agent: &Agent, args: &[&str]) -> String {
    println!("$ nodeboot {}", args.join(" "));
    let outcome = agent.run(args).succeeds();
    print!("{}{}", outcome.stderr, outcome.stdout);
    outcome.stdout
}
