//! A rollout under the manual's policy, with moto's S3, KMS and EC2. Run Command's calls are held against botocore and moto.

use std::sync::{Arc, Mutex};

use nodeboot_testkit::fleet::{Condition, Fleet, TAG, document, instance_id};
use nodeboot_testkit::{Agent, Aws, Moto, Reply, code_blocks, isolated, repository};
use serde_json::{Value, json};

use crate::BINARY;

const CHANNEL: &str = "s3://nodes/prod/channels/workers";

/// A running instance with the tag, a stopped one, and one without. Prints the IDs of the first two.
const LAUNCH: &str = r#"
ec2, (key, value) = boto3.client("ec2"), sys.argv[1].split("=")
ids = [i["InstanceId"] for i in ec2.run_instances(ImageId="ami-12345678", MinCount=3, MaxCount=3)["Instances"]]
ec2.create_tags(Resources=ids[:2], Tags=[{"Key": key, "Value": value}])
ec2.stop_instances(InstanceIds=ids[1:2])
print(json.dumps(ids[:2]))
"#;

/// Every request and reply must fit the service's model. moto must take each command, and list it with the same keys.
const CHECK_SHAPES: &str = r#"
import re
from botocore.validate import validate_parameters
ssm = boto3.client("ssm")

def check_values(value, shape):
    if shape.type_name == "structure":
        for name, member in value.items():
            check_values(member, shape.members[name])
    elif shape.type_name == "list":
        assert len(value) <= shape.metadata.get("max", len(value)), shape
        for item in value:
            check_values(item, shape.member)
    elif shape.type_name in ("string", "integer"):
        size = len(value) if shape.type_name == "string" else value
        assert size <= shape.metadata.get("max", size), (shape, value)
        assert value in shape.metadata.get("enum", [value]), (shape, value)
        # Python's expressions lack the classes of Unicode.
        pattern = shape.metadata.get("pattern", "")
        assert "\\p{" in pattern or re.search(pattern, str(value)), (shape, value)

for operation, request, reply in json.load(open(sys.argv[1])):
    model = ssm.meta.service_model.operation_model(operation)
    for value, shape in [(request, model.input_shape), (reply, model.output_shape)]:
        validate_parameters(value, shape)
        check_values(value, shape)
    if operation == "SendCommand":
        sent = ssm.send_command(**request)["Command"]
        [listed] = ssm.list_commands(CommandId=sent["CommandId"], MaxResults=50)["Commands"]
        assert reply["Command"].keys() <= listed.keys() and listed["Parameters"] == request["Parameters"]
        assert "Targets" not in request or sys.argv[2] in listed["InstanceIds"]
    print(operation)
"#;

/// As docs/channels.md describes the format, with no code of nodeboot's.
const VERIFY: &str = r#"
import hashlib
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
head, rest = boto3.client("s3").get_object(Bucket="nodes", Key="prod/channels/workers")["Body"].read().split(b"\n", 1)
contents, signature = rest.rstrip(b"\n").rsplit(b"\n", 1)
message = head + b"\n" + hashlib.sha256(contents).hexdigest().encode()
key = serialization.load_der_public_key(base64.b64decode(sys.argv[1]))
key.verify(base64.b64decode(signature), message, ec.ECDSA(hashes.SHA256()))
print(contents.decode())
"#;

fn operators_policy(moto: &Moto, signing_key: &str) -> String {
    let page = std::fs::read_to_string(repository("docs/channels.md")).unwrap();
    let policy = code_blocks(&page, "json")[0];
    let key = |name: &str| format!("arn:aws:kms:eu-west-1:111122223333:key/{name}");
    policy.replace("acme-nodes", "nodes").replace(&key("SIGNING"), signing_key).replace(&key("SEALING"), &moto.key_arn)
}

#[test]
fn the_manuals_policy_is_enough_and_the_calls_have_the_shapes_of_aws() {
    isolated(|| {
        let moto = Moto::start();
        let aws = Aws::start();
        let imds = Aws::start();
        let fleet = Fleet::behind(&aws);
        let [running, stopped]: [String; 2] = serde_json::from_value(moto.python(LAUNCH, &[TAG]).json()).unwrap();
        // The stand-in knows moto's instances by numbers.
        let real_ids = [running.clone(), stopped.clone()];
        let calls = Arc::new(Mutex::new(Vec::new()));
        let recorded = calls.clone();
        let stand_in = aws.handler();
        let front = Aws::start();
        front.intercept(move |request, _| {
            let mut body = String::from_utf8_lossy(&request.body).into_owned();
            for (number, real_id) in real_ids.iter().enumerate() {
                body = body.replace(real_id, &instance_id(number));
            }
            let mut translated = request.clone();
            translated.body = body.into_bytes().into();
            let reply = stand_in(&translated);
            let mut text = String::from_utf8_lossy(reply.body()).into_owned();
            for (number, real_id) in real_ids.iter().enumerate() {
                text = text.replace(&instance_id(number), real_id);
            }
            if reply.status == 200 {
                let output: Value = serde_json::from_str(&text).unwrap();
                recorded.lock().unwrap().push(json!([request.operation(), request.json(), output]));
            }
            Reply::new(reply.status, text)
        });

        moto.give_role(&imds, &operators_policy(&moto, &moto.create_signing_key("alias/release")));
        let operator = imds.instance();
        let here = moto
            .workstation(BINARY)
            .env("AWS_ENDPOINT_URL_SSM", front.url())
            .env("AWS_ACCESS_KEY_ID", operator.access_key)
            .env("AWS_SECRET_ACCESS_KEY", operator.secret_key)
            .env("AWS_SESSION_TOKEN", operator.session_token);
        let pack = |word: &str| {
            here.work.write("workers.yaml", document(word));
            let options = "--to s3://nodes/prod --key alias/nodes --channel workers --sign alias/release";
            here.run(&Vec::from_iter(["pack", "workers.yaml"].into_iter().chain(options.split(' ')))).succeeds().stdout
        };
        let stub = pack("one");
        imds.set_user_data(stub.as_str());
        let policy = here.run_with_input(&["plan", "--iam", "--config", "-"], &stub).succeeds().stdout;
        let node: Arc<Agent> = moto.node(BINARY, &imds, &policy).into();
        node.run(&["run"]).succeeds();
        fleet.add_node(0, &node);
        fleet.add_node(1, &node);
        fleet.set(1, Condition::Stopped);

        for (word, canaries) in [("two", "1"), ("three", "0")] {
            pack(word);
            let outcome = here.run(&["rollout", CHANNEL, "--tag", TAG, "--canaries", canaries]).succeeds();
            outcome.prints(&format!("{stopped} stopped\n1 updated, 1 stopped\n"));
            assert_eq!(node.root.read("/etc/app/word"), word);
        }

        let key = stub.lines().last().unwrap().trim_start_matches([' ', '-']);
        assert_eq!(moto.python(VERIFY, &[key]).json()["current"]["revision"], "three");
        let file = here.work.write("calls.json", json!(*calls.lock().unwrap()).to_string());
        let checked = moto.python(CHECK_SHAPES, &[&file, &running]).stdout;
        let all =
            ["DescribeInstanceInformation", "SendCommand", "ListCommands", "ListCommandInvocations", "CancelCommand"];
        assert!(
            all.iter().all(|operation| checked.contains(operation) && operators_policy(&moto, "").contains(operation))
        );
    });
}
