//! An operator's whole way: a folder, `pack`, the policy from `plan --iam`, and a Ready node.

use nodeboot_testkit::Moto;

use crate::rig::{HEADER, Rig, cluster_section, pki};

const DEFAULTS: &str = r#"
kms: {key: alias/nodes, context: {cluster: prod}}
files:
  - {path: /etc/kubernetes/ssl/node.pem, source: pki/node.pem}
  - {path: /etc/kubernetes/ssl/node-key.pem, source: pki/node-key.pem, secret: true}
  - {path: /run/registry-token, content: an-inline-secret, secret: true}
report: [{type: s3, url: "s3://nodes/status/"}]
"#;

const WORKERS: &str = r#"
include: [{source: defaults.yaml}]
kubelet: {labels: {team: payments}, ready: ready}
hooks: {post: [{name: post, run: note post}]}
"#;

#[test]
fn a_packed_folder_reaches_ready() {
    let rig = Rig::new();
    let moto = Moto::start();
    let here = moto.workstation(env!("CARGO_BIN_EXE_nodeboot"));
    let cluster = cluster_section(
        "{type: clientCertificate, certFile: /etc/kubernetes/ssl/node.pem, keyFile: /etc/kubernetes/ssl/node-key.pem}",
    );
    here.work.write("defaults.yaml", format!("{HEADER}{cluster}{DEFAULTS}"));
    here.work.write("workers.yaml", format!("{HEADER}{WORKERS}"));
    here.work.write("pki/node.pem", pki("node.crt"));
    here.work.write("pki/node-key.pem", pki("node.key"));

    here.run(&["validate", "workers.yaml"]).succeeds();
    here.run(&["pack", "workers.yaml", "--to", "s3://nodes/prod", "--output", "stub"]).succeeds();
    let policy = here.run(&["plan", "--iam", "--config", "stub"]).succeeds().stdout;
    moto.give_role(&rig.aws, &policy);
    rig.bake_endpoint(&moto.url());
    rig.boot(here.work.bytes("stub"));

    assert_eq!(rig.joined()["metadata"]["labels"]["team"], "payments");
    assert_eq!(rig.read("/run/registry-token"), "an-inline-secret");
    assert_eq!(rig.notes(), ["post after kubelet"]);
    here.run(&["status", "s3://nodes/status/"]).succeeds();
    let plan = rig.sh(&format!("AWS_ENDPOINT_URL={} nodeboot plan", moto.url()));
    plan.succeeds().prints("\n0 to create, 0 to change, ").never_shows("not compared");
}
