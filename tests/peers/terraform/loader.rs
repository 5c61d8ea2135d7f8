//! The module's `agents` and `loader`, beside `pack --agent`.

use std::io::read_to_string;

use flate2::read::GzDecoder;
use nodeboot_testkit::{Moto, Tofu, executable_for, isolated, sha256, unbase64};
use serde_json::Value;

use super::policy::assert_equal;
use super::{on_one_line, text};
use crate::BINARY;

const CONFIGURATION: &str = r#"
variable "agents" {
  type    = map(string)
  default = { x86_64 = "intel", aarch64 = "arm" }
}
variable "tag" { default = "boot" }

module "nodeboot" {
  source   = "../.."
  for_each = toset(["cloud-init", "ignition"])
  bucket   = "nodes"
  prefix   = each.key
  agents   = var.agents
  loader   = each.key
  defaults = {
    proxy = { https = "http://it's:1@127.0.0.1:3128", noProxy = ["*.corp.example, 10.0.0.0/8", "127.0.0.1"] }
    fetch = { fips = false }
  }
  groups = {
    inherits = { report = [{ type = "tag", key = var.tag }] }
    changes  = { report = [{ type = "s3", url = "s3://nodes/status/" }], proxy = { http = "127.0.0.1:80", https = null, noProxy = ["a.example", "*"] }, fetch = { dualStack = false } }
    drops    = { proxy = null, fetch = null }
  }
}

output "modules" { value = module.nodeboot }
"#;

/// Both architectures, a reporter, and a versioned bucket, whose names are the longer ones.
const TYPICAL: &str = r#"
module "nodeboot" {
  source   = "../.."
  for_each = toset(["cloud-init", "ignition"])
  bucket   = "acme-nodes"
  agents   = { x86_64 = "intel", aarch64 = "arm" }
  loader   = each.key
  defaults = { report = [{ type = "s3", url = "s3://acme-nodes/status/" }] }
  groups   = { workers = { kubelet = { labels = { team = "payments" } } } }
}

output "user_data" { value = { for loader, module in module.nodeboot : loader => module.user_data["workers"] } }
"#;

const VERSIONED_BUCKET: &str = "s3 = boto3.client('s3')
s3.create_bucket(Bucket='acme-nodes', CreateBucketConfiguration={'LocationConstraint': 'eu-west-1'})
s3.put_bucket_versioning(Bucket='acme-nodes', VersioningConfiguration={'Status': 'Enabled'})";

fn script(user_data: &str) -> String {
    match user_data.parse::<Value>() {
        Ok(config) => {
            let url = text(&config["storage"]["files"][0]["contents"]["source"]);
            read_to_string(GzDecoder::new(&*unbase64(url.split_once(',').unwrap().1))).unwrap()
        }
        Err(_) => user_data.split("\n--//\n").nth(1).unwrap().into(),
    }
}

#[test]
fn the_loader_is_that_of_pack_and_the_policy_allows_its_objects() {
    isolated(|| {
        let moto = Moto::start();
        moto.python(
            "boto3.client('s3').put_bucket_versioning(Bucket='nodes', VersioningConfiguration={'Status': 'Enabled'})",
            &[],
        );
        let tofu = Tofu::with(&moto, CONFIGURATION);
        let here = moto.workstation(BINARY);
        for folder in [&tofu.folder, &here.work] {
            folder.write("intel", executable_for("x86_64"));
            folder.write("arm", executable_for("aarch64"));
        }
        tofu.apply(&[]);
        tofu.run(&["plan", "-detailed-exitcode"]).succeeds();

        let modules = tofu.output("modules");
        for (loader, module) in modules.as_object().unwrap() {
            for (group, user_data) in module["user_data"].as_object().unwrap() {
                here.work.write("node.yaml", text(&module["documents"][group]));
                let mut ours =
                    script(text(user_data)).replace(&format!("/{loader}/agents'"), &format!("/to/{group}/sha256'"));
                let revision = ours.split_once(" revision='").map_or("0", |(_, rest)| &rest[..12]).to_owned();
                let pack = [
                    "pack",
                    "node.yaml",
                    "--dry-run",
                    "--key",
                    "alias/nodes",
                    "--name",
                    group,
                    "--revision",
                    &revision,
                    "--to",
                    "s3://nodes/to",
                    "--for",
                    loader,
                    "--agent",
                    "intel",
                    "arm",
                ];
                let packed = script(&here.run(&pack).succeeds().stdout);
                // Only the objects' names differ.
                for architecture in ["x86_64", "aarch64"] {
                    let (before, after) = ours.split_once(&format!(" {architecture}?versionId=")).unwrap();
                    ours = format!("{before}'{}", after.split_once('\'').unwrap().1);
                }
                assert_eq!(ours, packed, "{loader}, {group}");

                let planned = here.run_with_input(&["plan", "--iam", "--config", "-"], text(user_data)).succeeds();
                assert_equal(&module["group_policies"][group], &planned.json(), group);
                planned.prints(&format!("nodes/{loader}/agents/aarch64"));
            }
        }

        // An earlier launch template still finds its agent, under the same policy.
        let newer = [executable_for("x86_64"), b"newer".into()].concat();
        tofu.folder.write("intel", &newer);
        tofu.apply(&[]);
        let (before, after) = (&modules["cloud-init"], &tofu.output("modules")["cloud-init"]);
        assert_eq!(before["node_policy"], after["node_policy"]);
        for (module, agent) in [(before, executable_for("x86_64")), (after, newer)] {
            let pin = format!("x86_64='{} x86_64?versionId=", sha256(&agent));
            let version = text(&module["user_data"]["drops"]).split(&pin).nth(1).unwrap().split('\'').next().unwrap();
            let get = "import hashlib
found = boto3.client('s3').get_object(Bucket='nodes', Key='cloud-init/agents/x86_64', VersionId=sys.argv[1])
print(hashlib.sha256(found['Body'].read()).hexdigest())";
            moto.python(get, &[version]).prints(&sha256(&agent));
        }

        for (variable, message) in [
            (r#"agents={x86_64="arm"}"#, "a Linux executable for that architecture"),
            (r#"agents={x86_64="main.tf"}"#, "a Linux executable for that architecture"),
            (r#"agents={amd64="intel"}"#, "The keys of agents are"),
            ("agents={}", "so it needs agents"),
            ("tag=équipe", "is not ASCII"),
        ] {
            let errors = tofu.run(&["plan", "-refresh=false", "-var", variable]).exits(1).stderr;
            assert!(on_one_line(&errors).contains(message), "{errors}");
        }
    });
}

#[test]
fn a_typical_loader_and_stub_stay_under_8_kb() {
    isolated(|| {
        let moto = Moto::start();
        moto.python(VERSIONED_BUCKET, &[]);
        let tofu = Tofu::with(&moto, TYPICAL);
        tofu.folder.write("intel", executable_for("x86_64"));
        tofu.folder.write("arm", executable_for("aarch64"));
        tofu.apply(&[]);

        for loader in ["cloud-init", "ignition"] {
            let size = text(&tofu.output("user_data")[loader]).len();
            println!("{loader}: {size} bytes");
            assert!(size < 8192, "{loader}: {size} bytes");
        }
    });
}
