//! From a stub to a Ready node, by both ways to join, and again after a reboot.

use nodeboot_testkit::{Moto, base64, sha256};
use serde_json::json;

use crate::rig::{BOOTSTRAP_TOKEN, ENDPOINT, HEADER, NODE, Rig, cluster_section, old_certificate};

const PUT: &str = r#"boto3.client("s3").put_object(Bucket="nodes", Key=sys.argv[1], Body=sys.argv[2])"#;
const PUT_ENCRYPTED: &str = r#"
for key, text in json.loads(sys.argv[1]).items():
    blob = boto3.client("kms").encrypt(KeyId="alias/nodes", Plaintext=text)["CiphertextBlob"]
    boto3.client("s3").put_object(Bucket="nodes", Key=key, Body=blob)
"#;
const READ_AND_DECRYPT: &str = r#"{"Version": "2012-10-17",
  "Statement": [{"Effect": "Allow", "Action": ["s3:GetObject", "kms:Decrypt"], "Resource": "*"}]}"#;

const WORKERS: &str = r#"
files:
  - {path: /etc/kubernetes/ssl/node-key.pem, source: pki/node-key.pem.enc, encrypted: true}
  - {path: /etc/kubernetes/ssl/node.pem.enc, source: pki/node.pem.enc}
  - {path: /run/motd, content: "{{ instance.id }}", template: true}
decrypt: [/etc/kubernetes/ssl/*.pem.enc]
kubelet:
  labels: {team: payments, zone: "{{ instance.zone }}"}
  taints: [{key: dedicated, value: payments, effect: NoSchedule}]
  ready: ready
hooks:
  pre:
    - {name: once, run: sleep 2; note once}
    - {name: each, run: note each, when: boot}
  post: [{name: post, run: note post}]
"#;

#[test]
fn a_stub_reaches_ready_through_s3_and_kms_and_a_reboot_needs_neither() {
    let rig = Rig::new();
    let moto = Moto::start();
    moto.give_role(&rig.aws, READ_AND_DECRYPT);
    // Many scripts make X.509 version 1 certificates. The other boots use version 3.
    let [certificate, key] = old_certificate();
    let secrets = json!({"pki/node-key.pem.enc": key, "pki/node.pem.enc": certificate});
    moto.python(PUT_ENCRYPTED, &[&secrets.to_string()]);
    let cluster = cluster_section(
        "{type: clientCertificate, certFile: /etc/kubernetes/ssl/node.pem, keyFile: /etc/kubernetes/ssl/node-key.pem}",
    );
    let workers = format!("{HEADER}{cluster}{WORKERS}");
    moto.python(PUT, &["workers.yaml", &workers]);
    rig.bake_endpoint(&moto.url());
    rig.bake("systemctl enable kubelet");

    let pin = sha256(&workers);
    rig.boot(format!("{HEADER}include:\n  - source: s3://nodes/workers.yaml\n    sha256: {pin}\n"));

    let is_as_configured = || {
        let node = rig.joined();
        assert_eq!(node["metadata"]["name"], NODE);
        assert_eq!(node["metadata"]["labels"]["team"], "payments");
        assert_eq!(node["metadata"]["labels"]["zone"], "eu-west-1a");
        let taint = json!({"key": "dedicated", "value": "payments", "effect": "NoSchedule"});
        assert!(node["spec"]["taints"].as_array().unwrap().contains(&taint), "{node:#}");
        assert_eq!(rig.read("/run/motd"), rig.aws.instance().id);
    };
    is_as_configured();
    let mut notes = vec!["once before kubelet", "each before kubelet", "post after kubelet"];
    assert_eq!(rig.notes(), notes);
    assert_eq!(rig.sh("stat -c %a /etc/kubernetes/ssl/*.pem").stdout, "600\n600\n");
    let key_line = key.lines().nth(1).unwrap();
    let holders = rig.sh(&format!("grep -rlsF -D skip -e '{key_line}' -e '{}' /etc /run /tmp /var", base64(&key)));
    assert_eq!(holders.stdout, "/etc/kubernetes/ssl/node-key.pem\n");
    rig.sh("journalctl --output=export").succeeds().never_shows(key_line);
    let verified = rig.sh("systemd-analyze verify --man=no nodeboot.service kubelet.service multi-user.target");
    assert_eq!(verified.succeeds().stderr, "");

    drop(moto);
    rig.reboot();

    is_as_configured();
    notes.push("each before kubelet");
    assert_eq!(rig.notes(), notes);
}

#[test]
fn a_bootstrap_token_earns_a_certificate_after_the_groups_own_wait() {
    let rig = Rig::new();
    rig.bake("systemctl enable kubelet");
    rig.aws.put_object("s3://nodes/token.enc", rig.aws.encrypt(format!("{BOOTSTRAP_TOKEN}\n")));
    let cluster = cluster_section("{type: bootstrapToken, tokenFile: /etc/kubernetes/token}");

    // As saved on Windows: cloud-init's copy of the stub then differs from the metadata service's.
    let stub = format!(
        r#"{HEADER}{cluster}  wait:
    run: import os; os.execlp("note", "note", os.environ["ENDPOINT"])
    interpreter: [python3, -c]
files: [{{path: /etc/kubernetes/token, source: "s3://nodes/token.enc", encrypted: true}}]
"#
    );
    rig.boot(stub.replace('\n', "\r\n"));

    rig.joined();
    assert_eq!(rig.notes(), [format!("{ENDPOINT} before kubelet")]);
    assert_eq!(rig.aws.requests("kms").len(), 1, "the unit and cloud-init share one run");
    let requests = rig.kubectl(&["get", "csr"]);
    requests.prints("system:bootstrap:rigrig").prints("Approved,Issued");
    rig.sh("journalctl --output=export").succeeds().never_shows(BOOTSTRAP_TOKEN);
    rig.sh(&format!("echo {BOOTSTRAP_TOKEN} >/run/decoy")).succeeds();
    let readable = format!("find /etc /run /var -type f -perm /077 -exec grep -lsF {BOOTSTRAP_TOKEN} {{}} +");
    assert_eq!(rig.sh(&readable).stdout, "/run/decoy\n");

    rig.reboot();

    rig.joined();
    assert_eq!(rig.aws.requests("kms").len(), 1);
    assert_eq!(rig.aws.requests("s3").len(), 1);
}
