//! The secret stores, the reporters and large downloads against moto, with signatures and policies enforced.

use nodeboot_testkit::{Aws, Moto, isolated, sha256};
use serde_json::json;

use crate::BINARY;

const HEADER: &str = "apiVersion: nodeboot/v1\nkind: Node\n";

const SET_UP: &str = r#"
ssm, secrets, ec2, scaling = map(boto3.client, ["ssm", "secretsmanager", "ec2", "autoscaling"])
ssm.put_parameter(Name="/prod/token", Value="first", Type="SecureString")
ssm.put_parameter(Name="/prod/token", Value="second", Type="SecureString", Overwrite=True)
secrets.create_secret(Name="prod/text", SecretString="text")
far = boto3.client("secretsmanager", region_name="us-east-2").create_secret(Name="far", SecretBinary=b"\xff\x00")
boto3.client("s3").put_object(Bucket="nodes", Key="big a+b", Body=b"0123456789" * 2_000_000)
image = {"ImageId": "ami-12c6146b", "InstanceType": "m5.large"}
scaling.create_launch_configuration(LaunchConfigurationName="nodes", **image)
scaling.create_auto_scaling_group(
    AutoScalingGroupName="workers", LaunchConfigurationName="nodes", MinSize=1, MaxSize=1, AvailabilityZones=["eu-west-1a"]
)
print(json.dumps([scaling.describe_auto_scaling_instances()["AutoScalingInstances"][0]["InstanceId"], far["ARN"]]))
"#;

const LOOK: &str = r#"
tags = boto3.client("ec2").describe_instances(InstanceIds=sys.argv[1:])["Reservations"][0]["Instances"][0]["Tags"]
[member] = boto3.client("autoscaling").describe_auto_scaling_instances(InstanceIds=sys.argv[1:])["AutoScalingInstances"]
report = json.load(boto3.client("s3").get_object(Bucket="nodes", Key=f"status/{sys.argv[1]}.json")["Body"])
print(json.dumps([{t["Key"]: t["Value"] for t in tags}["nodeboot:status"], member["HealthStatus"], report["state"]]))
"#;

fn policy(actions: &[&str]) -> String {
    json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]}).to_string()
}

#[test]
fn stores_and_reporters_work_with_the_documented_actions_and_name_a_missing_one() {
    isolated(|| {
        let moto = Moto::start();
        let imds = Aws::start();
        let [id, far]: [String; 2] = serde_json::from_value(moto.python(SET_UP, &[]).json()).unwrap();
        imds.edit_instance(|instance| instance.id = id.clone());
        let big = "0123456789".repeat(2_000_000);
        imds.set_user_data(format!(
            "{HEADER}report: [{{type: s3, url: 's3://nodes/status/'}}, {{type: tag}}, {{type: instanceHealth}}]
files:
  - {{path: /latest, source: 'ssm://prod/token'}}
  - {{path: /first, source: 'ssm:///prod/token:1'}}
  - {{path: /text, source: 'secretsmanager://prod/text'}}
  - {{path: /binary, source: 'secretsmanager://{far}'}}
  - {{path: /big, source: 's3://nodes/big a+b', sha256: '{}'}}\n",
            sha256(&big)
        ));
        let actions = [
            "ssm:GetParameter",
            "secretsmanager:GetSecretValue",
            "s3:GetObject",
            "s3:PutObject",
            "ec2:CreateTags",
            "autoscaling:SetInstanceHealth",
        ];

        let node = moto.node(BINARY, &imds, &policy(&actions));
        node.run(&["run"]).succeeds().never_shows("warning");
        assert_eq!(["/latest", "/first", "/text"].map(|path| node.root.read(path)), ["second", "first", "text"]);
        assert_eq!(node.root.bytes("/binary"), b"\xFF\0");
        assert!(node.root.read("/big") == big);
        assert_eq!(moto.python(LOOK, &[&id]).json(), json!(["succeeded", "Healthy", "succeeded"]));

        moto.node(BINARY, &imds, &policy(&actions[1..]))
            .impatient()
            .run(&["run"])
            .exits(1)
            .says("allow ssm:GetParameter");
        let seen = moto.python(LOOK, &[&id]).json();
        assert!(seen[0].as_str().unwrap().starts_with("failed: fetch: cannot fetch ssm://"), "{seen}");
        assert_eq!([&seen[1], &seen[2]], ["Unhealthy", "failed"]);
        moto.workstation(BINARY).run(&["status", "s3://nodes/status/"]).succeeds().prints("--root, left out: 1");
    });
}
