//! The configuration in the manual, and the module's policy beside that of `plan --iam`.

use nodeboot_testkit::{Aws, Moto, isolated, repository};
use serde_json::Value;

use super::Tofu;
use crate::BINARY;

const EVERY_FEATURE: &str = r#"
variable "key" {}

module "every" {
  source = "../.."
  bucket = "nodes"
  prefix = "/every/"
  defaults = {
    cluster = { name = "prod" }
    kms     = { key = var.key }
    decrypt = ["/etc/*.enc"]
    report  = [{ type = "tag" }, { type = "s3", url = "s3://nodes/status/" }, { type = "instanceHealth" }]
  }
  groups = {
    workers = {
      ignition = jsonencode({
        ignition = { version = "3.4.0" }
        storage  = { files = [{ path = "/i", contents = { source = "s3://other/i" } }] }
      })
      files = [
        { path = "/a", source = "s3://other/{{ instance.zone }}/a?versionId=1" },
        { path = "/b", source = "ssm://prod/token:3" },
        { path = "/c", source = "secretsmanager://db" },
      ]
      report = [
        { type = "tag", key = "boot" },
        { type = "lifecycleHook", hook = "launch", group = "workers" },
        { type = "cloudFormation", stack = "nodes" },
      ]
    }
  }
}

output "every" { value = module.every }
output "manual" { value = module.nodeboot }
"#;

#[test]
fn the_manuals_configuration_boots_and_the_policy_is_that_of_plan() {
    isolated(|| {
        let moto = Moto::start();
        let page = std::fs::read_to_string(repository("docs/terraform.md")).unwrap();
        let manual = page.split("```hcl\n").nth(1).unwrap().split("```").next().unwrap();
        let manual = manual.replace("./nodeboot/packaging/terraform", "../..").replace("acme-nodes", "nodes");
        let tofu = Tofu::with(&moto, &format!("{manual}{EVERY_FEATURE}"));
        tofu.folder.write("tune.sh", "true\r\n");
        let legacy = r#"{"ignition": {"version": "2.1.0"}, "storage": {"files": [
            {"filesystem": "root", "path": "/etc/legacy", "mode": 420, "contents": {"source": "data:,kept"}}]}}"#;
        tofu.folder.write("legacy.ign", legacy);
        let key = format!("-var=key={}", moto.key_arn);
        tofu.apply(&[&key]);
        tofu.run(&["plan", "-detailed-exitcode", &key]).succeeds();
        let text = |value: &Value| value.as_str().unwrap().to_owned();

        let (manual, imds) = (tofu.output("manual"), Aws::start());
        imds.set_user_data(text(&manual["user_data"]["legacy"]));
        let node = moto.node(BINARY, &imds, &text(&manual["group_policies"]["legacy"]));
        node.work.write("facts", r#"{"instance": {"id": "i-1", "region": "eu-west-1", "zone": "a", "privateIp": "10.0.0.1", "privateDnsName": "n", "vcpus": 2}}"#);
        node.run(&["run", "--facts", "facts"]).succeeds();
        assert_eq!(node.root.read("/etc/legacy"), "kept");

        let (every, workstation) = (tofu.output("every"), moto.workstation(BINARY));
        workstation.run_with_input(&["validate", "-"], text(&every["documents"]["workers"])).succeeds();
        let planned =
            workstation.run_with_input(&["plan", "--iam", "--config", "-"], text(&every["user_data"]["workers"]));
        assert_eq!(serde_json::from_str::<Value>(&text(&every["node_policy"])).unwrap(), planned.succeeds().json());
    });
}
