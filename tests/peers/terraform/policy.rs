//! The configuration in the manual, and the module's policy beside that of `plan --iam`.

use nodeboot_testkit::{Aws, Moto, Tofu, code_blocks, isolated, repository};
use serde_json::{Value, json};

use super::text;
use crate::BINARY;

/// Groups that differ in what they need, over defaults that they change in every way.
const EVERY_FEATURE: &str = r#"
variable "key" {}

locals {
  details = { endpoint = "https://api.example", certificateAuthority = "Y2E=", serviceCidr = "10.100.0.0/16" }
  secret  = "secretsmanager://arn:aws:secretsmanager:eu-west-1:111122223333:secret"
}

module "every" {
  source = "../.."
  bucket = "nodes"
  prefix = "/every/"

  group_pattern = "web-*"
  stack_pattern = "web"
  defaults = {
    cluster = { name = "prod" }
    kms     = { key = var.key, context = { cluster = "prod", star = "*" } }
    decrypt = ["/etc/*.enc"]
    files   = [{ path = "/a", source = "s3://other/inherited" }, { path = "/b", source = "ssm://inherited" }]
    report  = [{ type = "tag" }, { type = "s3", url = "s3://nodes/status/" }, { type = "instanceHealth" }]
  }
  groups = {
    plain = {}
    sources = {
      ignition = jsonencode({
        ignition = { version = "3.4.0" }
        storage  = { files = [{ path = "/i", contents = { source = "s3://other/i" } }] }
      })
      files = [
        { path = "/a", source = "s3://other/{{ instance.zone }}/a?versionId=1" },
        { path = "/b", source = "ssm://prod/token:3" },
        { path = "/c", source = "secretsmanager://db" },
        { path = "/d", source = "${local.secret}:partial" },
        { path = "/e", source = "${local.secret}:whole-AbC123" },
        { path = "/f", source = "s3://other/a*b%3Fc%20$d" },
        { path = "/g", source = "s3://other/eu-west-1a/a?versionId=2", encrypted = true, kms = { context = { own = "1" } } },
        { path = "/h", source = "s3://other/sha256/${sha256("")}" },
      ]
    }
    reports = {
      report = [
        { type = "tag", key = "boot" },
        { type = "lifecycleHook", hook = "launch", group = "workers" },
        { type = "cloudFormation", stack = "nodes", resource = "Group" },
        { type = "instanceHealth", skip = true },
      ]
    }
    images = {
      vars = { registry = "111122223333.dkr-ecr.eu-west-1.on.aws" }
      images = [
        { name = "busybox" },
        { name = "{{ vars.registry }}/team/app:1", wait = true },
        { name = "{{ instance.account }}.dkr.ecr-fips.{{ instance.region }}.amazonaws.com/cni@sha256:${sha256("")}" },
      ]
      hooks = { pre = [{ name = "disk", run = "true", before = "containerd" }] }
    }
    described = {
      cluster  = local.details
      nodeName = "instanceId"
      kms      = { context = { star = null } }
      kubelet  = { config = { maxPods = 20, kubeReserved = { memory = "1Gi" } } }
      files    = [{ path = "/a", skip = true }]
      links    = [{ path = "/b", target = "a" }]
    }
    vars = {
      vars = {
        env   = "pro d"
        tier  = "web"
        login = { source = "secretsmanager://{{ vars.env }}/mirror", key = "password" }
        token = { source = "s3://other/token", encrypted = true, kms = { context = { own = "2" } } }
      }
      cluster     = { name = "{{ vars.tier }}-{{ instance.region }}" }
      containerd  = { registries = { "docker.io" = { username = "svc", password = "{{ vars.login }}" } } }
      directories = [{ path = "/d", source = "s3://other/{{ vars.env }}/{{ instance.goarch }}.tgz", stripComponents = 1 }]
      files       = [{ path = "/a", source = "s3://other/gpu", "if" = "instance.type == 'g5.xlarge'" }]
      units       = [{ name = "a.service", content = "Description={{ vars.tier }}\n", template = true }]
      hooks       = { pre = [{ name = "a", run = "true", env = { A = "{{ vars.token }}", B = 1 } }] }
      report = [
        { type = "s3", url = "s3://other/{{ vars.env }}/" },
        { type = "webhook", url = "https://hooks.example/a", headers = { Authorization = "Bearer {{ vars.token }}" } },
      ]
    }
    texts = {
      vars        = { env = "prod" }
      decrypt     = ["/etc/*.enc", { pattern = "/etc/etcd/*.enc", owner = "etcd", mode = "0440" }]
      units       = [{ name = "a.service", source = "s3://other/a.service", dropins = [{ name = "b.conf", source = "s3://other/b.conf" }] }]
      hooks       = { pre = [{ name = "a", source = "s3://other/{{ vars.env | default('dev') }}/a.sh" }] }
      directories = [{ path = "/d", source = "s3://other/tools.tgz", only = ["bin/tool"] }]
    }
    named    = { kubelet = { flags = { hostname-override = "mine" } }, decrypt = null, files = null }
    own      = { cluster = merge(local.details, { auth = { type = "bootstrapToken", tokenFile = "/token" } }), report = null }
    kubeadm  = { cluster = { endpoint = "https://api.example", wait = false }, kubelet = { run = "kubeadm init" } }
    tagged   = { cluster = null, files = [{ path = "/t", content = "{{ instance.tags.Name }}", template = true }] }
    signals  = { cluster = null, report = [{ type = "cloudFormation" }] }
    template = { cluster = null, files = [{ path = "/t", source = "s3://other/t", template = true }] }
  }
}

output "every" { value = module.every }
output "manual" { value = module.nodeboot }
"#;

pub fn assert_equal(module: &Value, planned: &Value, group: &str) {
    let sorted = |policy: &Value| {
        let mut statements = policy["Statement"].as_array().unwrap().clone();
        statements.iter_mut().for_each(Value::sort_all_objects);
        statements.sort_by_key(Value::to_string);
        format!("{:#}", json!(statements))
    };
    let (module, planned) = (sorted(&text(module).parse().unwrap()), sorted(planned));
    assert!(module == planned, "{group}: the module gives {module}\nplan --iam gives {planned}");
}

#[test]
fn the_manuals_configuration_boots_and_the_policy_is_that_of_plan() {
    isolated(|| {
        let moto = Moto::start();
        let page = std::fs::read_to_string(repository("docs/terraform.md")).unwrap();
        let manual = code_blocks(&page, "hcl")[0];
        let manual = manual.replace("./nodeboot/packaging/terraform", "../..").replace("acme-nodes", "nodes");
        let tofu = Tofu::with(&moto, &format!("{manual}{EVERY_FEATURE}"));
        tofu.folder.write("tune.sh", "true\r\n");
        let legacy = r#"{"ignition": {"version": "2.1.0"}, "storage": {"files": [
            {"filesystem": "root", "path": "/etc/legacy", "mode": 420, "contents": {"source": "data:,kept"}}]}}"#;
        tofu.folder.write("legacy.ign", legacy);
        let key = format!("-var=key={}", moto.key_arn);
        tofu.apply(&[&key]);
        tofu.run(&["plan", "-detailed-exitcode", &key]).succeeds();

        let manual = tofu.output("manual");
        let imds = Aws::start();
        imds.set_user_data(text(&manual["user_data"]["legacy"]));
        let node = moto.node(BINARY, &imds, text(&manual["group_policies"]["legacy"]));
        node.work.write("facts", r#"{"instance": {"id": "i-1", "region": "eu-west-1", "zone": "a", "privateIp": "10.0.0.1", "privateDnsName": "n", "vcpus": 2}}"#);
        node.run(&["run", "--facts", "facts"]).succeeds();
        assert_eq!(node.root.read("/etc/legacy"), "kept");

        let every = tofu.output("every");
        let workstation = moto.workstation(BINARY);
        workstation.run_with_input(&["validate", "-"], text(&every["documents"]["sources"])).succeeds();
        let with_vars = text(&every["user_data"]["vars"]);
        assert!(with_vars.contains("s3://other/") && !with_vars.contains("webhook"), "{with_vars}");
        let plan = ["plan", "--iam", "--config", "-", "--group", "web-*", "--stack", "web"];
        for (group, stub) in every["user_data"].as_object().unwrap() {
            let planned = workstation.run_with_input(&plan, text(stub)).succeeds();
            assert_equal(&every["group_policies"][group], &planned.json(), group);
        }
    });
}

/// An instance in a group, a cluster, secrets, and a bucket that encrypts with a key of its own.
const ACCOUNT: &str = r#"
ec2, kms, scaling = boto3.client("ec2"), boto3.client("kms"), boto3.client("autoscaling")
subnet, image = ec2.describe_subnets()["Subnets"][0]["SubnetId"], ec2.describe_images()["Images"][0]["ImageId"]
scaling.create_launch_configuration(LaunchConfigurationName="w", ImageId=image, InstanceType="m5.large")
scaling.create_auto_scaling_group(AutoScalingGroupName="w", LaunchConfigurationName="w", MinSize=1, MaxSize=2, VPCZoneIdentifier=subnet)
instance = scaling.describe_auto_scaling_instances()["AutoScalingInstances"][0]["InstanceId"]
ec2.create_tags(Resources=[instance], Tags=[{"Key": "example.com/team", "Value": "search"}])
boto3.client("eks").create_cluster(name="prod", roleArn="arn:aws:iam::111122223333:role/eks", resourcesVpcConfig={"subnetIds": [subnet]})
rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": kms.create_key()["KeyMetadata"]["Arn"]}}
boto3.client("s3").put_bucket_encryption(Bucket="nodes", ServerSideEncryptionConfiguration={"Rules": [rule]})
boto3.client("ssm").put_parameter(Name="/prod/token", Value="the token", Type="SecureString")
secret = boto3.client("secretsmanager").create_secret(Name="db", SecretString="the password")["ARN"]
blob = kms.encrypt(KeyId=sys.argv[1], Plaintext=b"the key", EncryptionContext={"cluster": "prod"})["CiphertextBlob"]
print(json.dumps({"instance": instance, "key": sys.argv[1], "secret": secret[:-7], "blob": base64.b64encode(blob).decode()}))
"#;

const LEAST: &str = r#"
variable "instance" {}
variable "key" {}
variable "secret" {}
variable "blob" {}

module "nodeboot" {
  source = "../.."
  bucket = "nodes"

  group_pattern = "w"

  defaults = {
    cluster = { name = "prod" }
    kms     = { key = var.key, context = { cluster = "prod" } }
    report  = [{ type = "tag" }, { type = "s3", url = "s3://nodes/status/" }, { type = "instanceHealth" }]
  }
  groups = {
    workers = {
      files = [
        { path = "/key", content = var.blob, encrypted = true },
        { path = "/token", source = "ssm://prod/token" },
        { path = "/password", source = "secretsmanager://${var.secret}" },
        { path = "/team", content = "{{ instance.tags.example.com/team }}", template = true },
      ]
    }
  }
}

output "module" { value = module.nodeboot }
"#;

#[test]
fn a_node_boots_on_exactly_the_policy_and_on_nothing_less() {
    isolated(|| {
        let moto = Moto::start();
        let tofu = Tofu::with(&moto, LEAST);
        let account = moto.python(ACCOUNT, &[&moto.key_arn]).json();
        tofu.folder.write("terraform.tfvars.json", account.to_string());
        tofu.apply(&[]);
        let module = tofu.output("module");
        let stub = text(&module["user_data"]["workers"]);
        let planned = moto
            .workstation(BINARY)
            .run_with_input(&["plan", "--iam", "--config", "-", "--group", "w"], stub)
            .succeeds();
        assert_equal(&module["node_policy"], &planned.json(), "workers");

        let imds = Aws::start();
        imds.set_user_data(stub);
        imds.edit_instance(|instance| instance.id = text(&account["instance"]).into());
        let policy: Value = text(&module["node_policy"]).parse().unwrap();
        let node = moto.node(BINARY, &imds, &policy.to_string());
        node.run(&["run"]).succeeds().never_shows("not sent");
        let files = ["/key", "/token", "/password", "/team"].map(|path| node.root.read(path));
        assert_eq!(files, ["the key", "the token", "the password", "search"]);

        // The role's session stays that of the first instance.
        imds.edit_instance(|instance| instance.id = "i-0123456789abcdef0".into());
        node.work.write("tag.yaml", "apiVersion: nodeboot/v1\nkind: Node\nreport: [{type: tag}]");
        node.run(&["run", "--config", "tag.yaml", "--fetch-timeout", "2s"]).says("allow ec2:CreateTags");
        imds.edit_instance(|instance| instance.id = text(&account["instance"]).into());

        for (index, statement) in policy["Statement"].as_array().unwrap().iter().enumerate() {
            // That action is needed only for an instance type that the agent's table lacks.
            if statement["Action"] != "ec2:DescribeInstanceTypes" {
                let mut less = policy.clone();
                less["Statement"].as_array_mut().unwrap().remove(index);
                let outcome = moto.node(BINARY, &imds, &less.to_string()).run(&["run", "--fetch-timeout", "3s"]);
                assert!(
                    outcome.stderr.contains("for the node's role"),
                    "{statement} is not needed: {}",
                    outcome.stderr
                );
            }
        }
    });
}
