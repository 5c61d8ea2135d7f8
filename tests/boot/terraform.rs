//! The Terraform module's own output, on an image that has never seen nodeboot.

use nodeboot_testkit::{Moto, Tofu};

use crate::rig::{HEADER, Rig, cluster_section, pki};

/// The bucket keeps versions, and encrypts with a key of its own.
const BUCKET: &str = r#"
s3, key = boto3.client("s3"), boto3.client("kms").create_key()["KeyMetadata"]["Arn"]
s3.put_bucket_versioning(Bucket="nodes", VersioningConfiguration={"Status": "Enabled"})
rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": key}}
s3.put_bucket_encryption(Bucket="nodes", ServerSideEncryptionConfiguration={"Rules": [rule]})
"#;

const CONFIGURATION: &str = r#"
variable "agent" {}
variable "key" {}

locals {
  kms = { key = var.key, context = { cluster = "rig" } }
}

resource "aws_kms_ciphertext" "node_key" {
  key_id    = local.kms.key
  context   = local.kms.context
  plaintext = file("node.key")
}

module "nodeboot" {
  source   = "../.."
  bucket   = "nodes"
  agents   = { x86_64 = var.agent }
  defaults = yamldecode(file("defaults.yaml"))
  groups = {
    workers = {
      kms = local.kms
      files = [
        { path = "/etc/rig/node.crt", content = file("node.crt") },
        { path = "/etc/rig/node.key", content = aws_kms_ciphertext.node_key.ciphertext_blob, encrypted = true },
      ]
      kubelet = { labels = { team = "payments" } }
      hooks   = { pre = [{ name = "pre", run = "note pre" }], post = [{ name = "post", run = "note post" }] }
      report  = [{ type = "s3", url = "s3://nodes/status/" }]
    }
  }
}

output "user_data" { value = module.nodeboot.user_data["workers"] }
output "policy" { value = module.nodeboot.node_policy }
"#;

#[test]
fn the_modules_user_data_and_policy_bring_a_stock_image_to_ready() {
    const BINARY: &str = env!("CARGO_BIN_EXE_nodeboot");
    let rig = Rig::without_agent();
    let moto = Moto::start();
    moto.python(BUCKET, &[]);
    let tofu = Tofu::with(&moto, CONFIGURATION);
    let cluster = cluster_section("{type: clientCertificate, certFile: /etc/rig/node.crt, keyFile: /etc/rig/node.key}");
    tofu.folder.write("defaults.yaml", format!("{HEADER}{cluster}"));
    for name in ["node.crt", "node.key"] {
        tofu.folder.write(name, pki(name));
    }
    tofu.apply(&[&format!("-var=agent={BINARY}"), &format!("-var=key={}", moto.key_arn)]);
    moto.give_role(&rig.aws, tofu.output("policy").as_str().unwrap());
    rig.bake_endpoint(&moto.url());

    rig.boot(tofu.output("user_data").as_str().unwrap());

    assert_eq!(rig.joined()["metadata"]["labels"]["team"], "payments");
    assert_eq!(rig.notes(), ["pre before kubelet", "post after kubelet"]);
    assert_eq!(rig.status().get("warnings"), None);
    moto.workstation(BINARY).run(&["status", "s3://nodes/status/"]).succeeds();
}
