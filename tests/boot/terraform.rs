//! The Terraform module's own output, on an image that has never seen nodeboot.

use nodeboot_testkit::eks::token_webhook;
use nodeboot_testkit::http::Server;
use nodeboot_testkit::{Moto, Tofu, mime_with, unbase64, wait_until};
use serde_json::{Value, json};

use crate::eks::{NAME, NODE_CONFIG, joined, node_config};
use crate::rig::{HEADER, Rig, cluster_section, pki};
use crate::stock_image::bake_nodeadm;

const BINARY: &str = env!("CARGO_BIN_EXE_nodeboot");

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

/// Creates what the examples expect an account to have, and prints their variables.
const ACCOUNT: &str = r#"
ec2, iam = boto3.client("ec2"), boto3.client("iam")
subnet = ec2.describe_subnets()["Subnets"][0]["SubnetId"]
trust = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
role = iam.create_role(RoleName="node", AssumeRolePolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [trust]}))
boto3.client("eks").create_cluster(name="prod", roleArn=role["Role"]["Arn"], resourcesVpcConfig={"subnetIds": [subnet]})
print(json.dumps({"cluster_name": "prod", "image_id": ec2.describe_images()["Images"][0]["ImageId"], "subnet_id": subnet,
                  "subnet_ids": [subnet], "bucket": "nodes", "node_role_name": "node", "release": ".",
                  "agents": {"x86_64": "agents/nodeboot-x86_64"}}))
"#;

/// Has the inputs of terraform-aws-eks's submodule that the example gives, with their types.
const EKS_MODULE: &str = r#"
variable "name" { type = string }
variable "cluster_name" { type = string }
variable "cluster_service_cidr" { type = string }
variable "cluster_primary_security_group_id" { type = string }
variable "subnet_ids" { type = list(string) }
variable "ami_type" { type = string }
variable "instance_types" { type = list(string) }
variable "iam_role_additional_policies" { type = map(string) }
variable "metadata_options" { type = object({ http_tokens = optional(string), http_put_response_hop_limit = optional(number) }) }
variable "cloudinit_pre_nodeadm" {
  type = list(object({ content = string, content_type = optional(string), filename = optional(string), merge_type = optional(string) }))
}
output "parts" { value = var.cloudinit_pre_nodeadm }
"#;

/// Prints the instances, policies and buckets that an example has made.
const LAUNCHED: &str = r#"
ec2, iam = boto3.client("ec2"), boto3.client("iam")
all = [instance for group in ec2.describe_instances()["Reservations"] for instance in group["Instances"]]
print(json.dumps({
    "instances": [{"id": own["InstanceId"], "userData": ec2.describe_instance_attribute(InstanceId=own["InstanceId"], Attribute="userData")["UserData"]["Value"]}
                  for own in all if own["State"]["Name"] != "terminated"],
    "policies": [iam.get_role_policy(RoleName="node", PolicyName=name)["PolicyDocument"] for name in iam.list_role_policies(RoleName="node")["PolicyNames"]],
    "buckets": [bucket["Name"] for bucket in boto3.client("s3").list_buckets()["Buckets"] if bucket["Name"] != "nodes"],
}))
"#;

/// One of the module's examples, with the files of an unpacked release beside it.
fn example<'a>(rig: &Rig, moto: &'a Moto, name: &str) -> Tofu<'a> {
    let tofu = Tofu::example(moto, name);
    moto.set_checks(false);
    tofu.folder.write("terraform.tfvars.json", moto.python(ACCOUNT, &[]).stdout);
    std::fs::create_dir(tofu.folder.path("agents")).unwrap();
    for path in ["nodeboot", "agents/nodeboot-x86_64"] {
        std::os::unix::fs::symlink(BINARY, tofu.folder.path(path)).unwrap();
    }
    rig.bake_endpoint(&moto.url());
    tofu
}

#[test]
fn the_parts_for_terraform_aws_eks_boot_a_node_that_has_run_its_hooks() {
    let rig = Rig::without_agent();
    let moto = Moto::start();
    let tofu = example(&rig, &moto, "terraform-aws-eks");
    let main =
        tofu.folder.read("main.tf").replace("terraform-aws-modules/eks/aws//modules/eks-managed-node-group", "./eks");
    tofu.folder.write("main.tf", main.replace("  version = \"~> 21.0\"\n", ""));
    tofu.folder.write("eks/main.tf", EKS_MODULE);
    tofu.folder.write("outputs.tf", "output \"parts\" { value = module.payments.parts }\noutput \"policy\" { value = aws_iam_policy.nodeboot.policy }");
    tofu.apply(&[]);
    moto.give_role(&rig.aws, tofu.output("policy").as_str().unwrap());
    let _webhook = Server::start("127.0.0.1:9443", token_webhook("rig", rig.aws.instance(), NAME));
    // moto has no such instance, so the stand-in tells its name.
    rig.aws.set_private_dns_name(NAME);
    rig.bake_file(
        "/etc/systemd/system.conf.d/30-ec2.conf",
        "[Manager]\nDefaultEnvironment=AWS_ENDPOINT_URL_EC2=http://127.0.0.1\n",
    );
    rig.bake_file("/etc/eks/image-credential-provider/ecr-credential-provider", "#!/bin/false\n");
    bake_nodeadm(&rig);
    moto.set_checks(true);
    let given = tofu.output("parts");
    let config = node_config("");
    let mut parts = Vec::new();
    for part in given.as_array().unwrap() {
        parts.push((part["content_type"].as_str().unwrap(), part["content"].as_str().unwrap()));
    }
    parts.push((NODE_CONFIG, &config));

    rig.boot(mime_with("MIMEBOUNDARY", "Content-Transfer-Encoding: 7bit\r\nMime-Version: 1.0\r\n", &parts));

    joined(&rig);
    rig.sh("stat -c %a /mnt/scratch; journalctl -t announce").prints("1777").prints("i-0123456789abcdef0 is up");
    moto.workstation(BINARY).run(&["status", "s3://nodes/prod/status/", "--name", "payments"]).succeeds();
}

#[test]
fn the_smoke_example_waits_for_its_node_fails_with_its_report_and_leaves_nothing() {
    let rig = Rig::without_agent();
    let moto = Moto::start();
    let tofu = example(&rig, &moto, "smoke");
    // moto's cluster has no API server, so the node joins the rig's.
    tofu.folder.write("cluster.yaml", rig.bake_cluster());
    tofu.folder.write("override.tf", "locals {\n  cluster = yamldecode(file(\"cluster.yaml\")).cluster\n}");
    let launched = || moto.python(LAUNCHED, &[]).json();

    let applied = std::thread::scope(|scope| {
        let applying = scope.spawn(|| tofu.run(&["apply", "-auto-approve"]));
        let mut found = Value::Null;
        wait_until("the instance", || {
            found = launched();
            found["instances"][0].is_object() || applying.is_finished()
        });
        if let Some(id) = found["instances"][0]["id"].as_str() {
            rig.aws.edit_instance(|instance| instance.id = id.into());
            moto.give_role(&rig.aws, &found["policies"][0].to_string());
            rig.boot(unbase64(found["instances"][0]["userData"].as_str().unwrap()));
        }
        applying.join().unwrap()
    });

    applied.succeeds().prints("1 of 1 nodes came up");
    assert!(rig.joined()["spec"]["taints"].to_string().contains("nodeboot/smoke"));

    rig.sh("echo 'exit 7' >/usr/bin/kubelet").succeeds();
    rig.reboot();
    tofu.run(&["apply", "-auto-approve", "-replace=terraform_data.report"]).exits(1).prints("1 failed in kubelet");

    tofu.run(&["destroy", "-auto-approve"]).succeeds();
    assert_eq!(launched(), json!({"instances": [], "policies": [], "buckets": []}));
}
