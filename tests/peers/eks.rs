//! EKS's tokens against botocore and the AWS CLI, and the look-ups against moto.

use nodeboot_testkit::eks::verify_token;
use nodeboot_testkit::{Agent, Aws, Moto, Outcome, isolated, repository, tool};

use crate::BINARY;

/// Signs the token's own request again, at its own time.
const SIGN_AGAIN: &str = r#"
import urllib.parse, botocore.auth, botocore.awsrequest, botocore.credentials
token, key, secret, session = sys.argv[1:]
url = base64.urlsafe_b64decode(token.removeprefix("k8s-aws-v1.") + "==").decode()
signature = urllib.parse.parse_qs(url)["X-Amz-Signature"][0]
url = url.replace("&X-Amz-Signature=" + signature, "")
request = botocore.awsrequest.AWSRequest("GET", url, {"x-k8s-aws-id": "prod"})
request.context["timestamp"] = urllib.parse.parse_qs(url)["X-Amz-Date"][0]
signer = botocore.auth.SigV4QueryAuth(botocore.credentials.Credentials(key, secret, session), "sts", "eu-west-1")
assert signature == signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
"#;

const LAUNCH: &str = r#"
ec2 = boto3.client("ec2")
instance = ec2.run_instances(ImageId="ami-12c6146b", MinCount=1, MaxCount=1)["Instances"][0]
cluster = boto3.client("eks").create_cluster(
    name="prod", roleArn="arn:aws:iam::111122223333:role/eks", resourcesVpcConfig={},
    kubernetesNetworkConfig={"serviceIpv4Cidr": "172.20.0.0/16"})["cluster"]
json.dump(ec2.describe_instance_types(InstanceTypes=["m5.large", "p5.48xlarge"]), open(sys.argv[1], "w"), default=str)
print(json.dumps([instance["InstanceId"], instance["PrivateDnsName"], cluster["endpoint"]]))
"#;

fn python(args: &[&str]) -> Outcome {
    let mut command = std::process::Command::new(tool("aws").join("venv/bin/python"));
    command.args(args);
    Outcome::of(command).succeeds()
}

#[test]
fn botocore_agrees_with_the_token_and_the_webhook_accepts_the_aws_clis() {
    isolated(|| {
        let aws = Aws::start();
        let instance = aws.instance();
        let keys = [&*instance.access_key, &instance.secret_key, &instance.session_token];
        let ours = Agent::new(BINARY, &aws).run(&["token", "--cluster", "prod"]).succeeds().json();
        let script = format!("import base64, sys\n{SIGN_AGAIN}");
        python(&[&["-c", &script, ours["status"]["token"].as_str().unwrap()], &keys[..]].concat());

        let mut cli = std::process::Command::new(tool("aws").join("bin/aws"));
        cli.args(["eks", "get-token", "--cluster-name", "prod", "--region", "eu-west-1"]).env_clear();
        cli.envs(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"].into_iter().zip(keys));
        cli.env("AWS_EC2_METADATA_DISABLED", "true");
        let theirs = Outcome::of(cli).succeeds().json();

        assert_eq!(verify_token(theirs["status"]["token"].as_str().unwrap(), "prod", &instance), Ok(()));
        for field in ["kind", "apiVersion", "spec"] {
            assert_eq!(ours[field], theirs[field]);
        }
    });
}

#[test]
fn a_cluster_name_is_enough_and_the_tables_script_reads_ec2s_output() {
    isolated(|| {
        let moto = Moto::start();
        let imds = Aws::start();
        let agent = Agent::new(BINARY, &imds).env("AWS_ENDPOINT_URL", moto.url());
        let types = agent.work.write("types.json", "");
        let launched = moto.python(LAUNCH, &[&types]).json();
        moto.set_checks(false);
        let [id, name, endpoint] = [0, 1, 2].map(|index| launched[index].as_str().unwrap());
        imds.edit_instance(|instance| instance.id = id.into());
        imds.set_user_data("apiVersion: nodeboot/v1\nkind: Node\ncluster: {name: prod}\n");

        agent.run(&["run"]).succeeds();

        assert!(agent.root.read("/var/lib/kubelet/kubeconfig").contains(endpoint));
        assert!(agent.root.read("/etc/eks/kubelet/environment").contains(&format!("--hostname-override={name} ")));
        assert_eq!(agent.root.json("/etc/kubernetes/kubelet/config.json")["clusterDNS"][0], "172.20.0.10");
        let script = repository("packaging/eni-limits.py");
        python(&[script.to_str().unwrap(), &types]).prints("\n2 50 p5.48xlarge\n3 10 m5.large\n");
    });
}
