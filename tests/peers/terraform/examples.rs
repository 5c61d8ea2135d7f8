//! Each example is applied, and the agent boots from the user data that it gave AWS, with the role that it made.

use nodeboot_testkit::{Agent, Aws, Moto, Tofu, executable_for, isolated, unbase64};
use serde_json::{Value, json};

use crate::BINARY;

const SET_UP: &str = r#"
ec2, iam = boto3.client("ec2"), boto3.client("iam")
subnets = [ec2.describe_subnets()["Subnets"][0]["SubnetId"]]
image = ec2.describe_images()["Images"][0]["ImageId"]
trust = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
role = iam.create_role(RoleName="node", AssumeRolePolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [trust]}))
boto3.client("eks").create_cluster(name="prod", roleArn=role["Role"]["Arn"], resourcesVpcConfig={"subnetIds": subnets})
boto3.client("s3").put_bucket_versioning(Bucket="nodes", VersioningConfiguration={"Status": "Enabled"})
print(json.dumps({"cluster_name": "prod", "image_id": image, "subnet_ids": subnets, "bucket": "nodes",
                  "agents": {"x86_64": "agent"}, "node_role_name": "node", "registry_token": "the-registry-token"}))
"#;

/// Prints the user data of each version of a launch template, and the inline policy of a role.
const READ_BACK: &str = r#"
ec2, iam = boto3.client("ec2"), boto3.client("iam")
versions = [version["LaunchTemplateData"]["UserData"]
            for template in ec2.describe_launch_templates()["LaunchTemplates"] if template["LaunchTemplateName"].startswith(sys.argv[1])
            for version in ec2.describe_launch_template_versions(LaunchTemplateId=template["LaunchTemplateId"])["LaunchTemplateVersions"]]
[policy] = [iam.get_role_policy(RoleName=role["RoleName"], PolicyName=name)["PolicyDocument"]
            for role in iam.list_roles()["Roles"] for name in iam.list_role_policies(RoleName=role["RoleName"])["PolicyNames"]
            if name != "node"]
print(json.dumps({"versions": versions, "policy": policy}))
"#;

fn example<'a>(moto: &'a Moto, name: &str) -> Tofu<'a> {
    let tofu = Tofu::example(moto, name);
    moto.set_checks(false);
    tofu.folder.write("agent", executable_for("x86_64"));
    tofu.folder.write("terraform.tfvars.json", moto.python(SET_UP, &[]).stdout);
    tofu
}

fn boot(moto: &Moto, user_data: Vec<u8>, policy: &Value) -> Agent {
    let imds = Aws::start();
    imds.set_user_data(user_data);
    let node = moto.node(BINARY, &imds, &policy.to_string());
    let instance = json!({"id": "i-0123456789abcdef0", "type": "m5.large", "region": "eu-west-1", "zone": "eu-west-1a",
        "lifecycle": "spot", "privateIp": "10.0.1.23", "privateDnsName": "node", "vcpus": 2});
    node.work.write("facts.json", json!({"instance": instance}).to_string());
    node.work.write_executable("bin/sysctl", "#!/bin/sh\necho \"$2\" > \"$NODEBOOT_ROOT/sysctl\"\n");
    for name in ["logger", "python3"] {
        node.work.write_executable(&format!("bin/{name}"), "#!/bin/sh\n");
    }
    let path = format!("{}:/usr/bin:/bin", node.work.path("bin").display());
    let node = node.env("PATH", path);
    node.run(&["run", "--facts", "facts.json", "--with-hooks"]).succeeds();
    node
}

fn version(launched: &Value, index: usize) -> Vec<u8> {
    unbase64(launched["versions"][index].as_str().unwrap())
}

#[test]
fn an_auto_scaling_group_boots_and_so_does_its_earlier_launch_template() {
    isolated(|| {
        let moto = Moto::start();
        let tofu = example(&moto, "auto-scaling-group");
        // moto has neither access entries nor, by default, AWS's own policies.
        let options = ["-exclude=aws_eks_access_entry.node", "-exclude=aws_iam_role_policy_attachment.eks"];
        tofu.apply(&options);
        tofu.folder.write("main.tf", tofu.folder.read("main.tf").replace("262144", "524288"));
        tofu.apply(&options);

        assert_eq!(tofu.folder.files_containing("the-registry-token"), ["/terraform.tfvars.json"]);

        moto.set_checks(true);
        let general = moto.python(READ_BACK, &["general-"]).json()["versions"].take();
        assert_eq!(general.as_array().unwrap().last(), Some(&general[0]), "another group's change must not reach it");
        let search = moto.python(READ_BACK, &["search-"]).json();
        for (index, count) in [(0, 262_144), (1, 524_288)] {
            assert!(version(&search, index).len() < 1024);
            let node = boot(&moto, version(&search, index), &search["policy"]);
            assert_eq!(node.root.read("/sysctl"), format!("vm.max_map_count={count}\n"));
            assert_eq!(node.root.read("/etc/registry/token"), "the-registry-token");
            let flags = node.root.read("/etc/eks/kubelet/environment");
            assert!(["team=search", "zone=eu-west-1a", "--v=2"].iter().all(|flag| flags.contains(flag)), "{flags}");
        }
    });
}

/// As EKS and Karpenter add their part to the user's.
fn beside_node_config(user_data: &str, label: &str) -> Vec<u8> {
    let part = format!(
        "--//\nContent-Type: application/node.eks.aws\n\napiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:
  cluster: {{name: prod, apiServerEndpoint: 'https://api.example', certificateAuthority: Y2E=, cidr: 10.100.0.0/16}}
  kubelet: {{flags: ['--node-labels=\"{label}\"']}}\n--//--"
    );
    assert!(user_data.contains("text/cloud-boothook"), "{user_data}");
    user_data.replace("--//--", &part).into()
}

#[test]
fn a_managed_node_group_boots_on_ekss_image() {
    isolated(|| {
        let moto = Moto::start();
        let tofu = example(&moto, "managed-node-group");
        tofu.apply(&[]);
        assert!(!tofu.folder.read("main.tf").contains("image_id"));

        let launched = moto.python(READ_BACK, &["payments-"]).json();
        moto.set_checks(true);
        let user_data = String::from_utf8(version(&launched, 0)).unwrap();
        let label = "eks.amazonaws.com/nodegroup=payments";
        let node = boot(&moto, beside_node_config(&user_data, label), &launched["policy"]);

        let flags = node.root.read("/etc/eks/kubelet/environment");
        assert!(flags.contains(label) && flags.contains("zone=eu-west-1a"), "{flags}");
        assert_eq!(node.root.json("/etc/kubernetes/kubelet/config.json")["maxPods"], 29);
    });
}

#[test]
fn a_karpenter_node_class_boots_on_ekss_image() {
    isolated(|| {
        let moto = Moto::start();
        let tofu = example(&moto, "karpenter");
        tofu.apply(&[]);
        moto.set_checks(true);
        let read = "import yaml; print(json.dumps(yaml.safe_load(sys.argv[1])['spec']))";
        let class = moto.python(read, &[tofu.output("node_class").as_str().unwrap()]).json();
        assert_eq!(class["amiSelectorTerms"], json!([{"alias": "al2023@latest"}]));
        let user_data = beside_node_config(class["userData"].as_str().unwrap(), "karpenter.sh/nodepool=default");

        let node = boot(&moto, user_data, &moto.python(READ_BACK, &["none"]).json()["policy"]);

        let flags = node.root.read("/etc/eks/kubelet/environment");
        assert!(flags.contains("lifecycle=spot") && flags.contains("karpenter.sh/nodepool=default"), "{flags}");
        let status = "boto3.client('s3').head_object(Bucket='nodes', Key='prod/status/i-0123456789abcdef0.json')";
        moto.python(status, &[]);
    });
}
