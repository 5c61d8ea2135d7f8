//! S3 and KMS against moto, which checks every signature and the role's policy.

use nodeboot_testkit::{Aws, Moto, Outcome, isolated, repository, tool};
use serde_json::json;

use crate::BINARY;

const HEAD: &str = "apiVersion: nodeboot/v1\nkind: Node\n";

#[test]
fn signed_requests_are_accepted_and_only_those() {
    isolated(|| {
        let moto = Moto::start();
        let upload = r#"
s3, kms = boto3.client("s3"), boto3.client("kms")
s3.put_bucket_versioning(Bucket="nodes", VersioningConfiguration={"Status": "Enabled"})
blob = kms.encrypt(KeyId="alias/nodes", Plaintext=b"the key", EncryptionContext={"cluster": "prod"})["CiphertextBlob"]
s3.put_object(Bucket="nodes", Key="pki/a b+c=é.enc", Body=blob)
s3.put_object(Bucket="nodes", Key="large", Body=bytes(range(256)) * 100_000)
print(s3.put_object(Bucket="nodes", Key="motd", Body=b"first")["VersionId"], end="")
s3.put_object(Bucket="nodes", Key="motd", Body=b"second")
"#;
        let version = moto.python(upload, &[]).stdout;
        let imds = Aws::start();
        imds.set_user_data(format!(
            "{HEAD}kms: {{key: '{}', context: {{cluster: prod}}}}\nfiles:
  - {{path: /key, source: 's3://nodes/pki/a b+c=é.enc', encrypted: true}}
  - {{path: /large, source: s3://nodes/large}}
  - {{path: /motd, source: 's3://nodes/motd?versionId={version}'}}",
            moto.key_arn
        ));
        let allowing = |actions: &[&str]| json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": actions, "Resource": "*"}]});

        let node = moto.node(BINARY, &imds, &allowing(&["s3:GetObject", "s3:GetObjectVersion"]).to_string());
        node.impatient().run(&["run"]).exits(1).says("kms:Decrypt");

        let node =
            moto.node(BINARY, &imds, &allowing(&["s3:GetObject", "s3:GetObjectVersion", "kms:Decrypt"]).to_string());
        node.run(&["run"]).succeeds();
        assert_eq!([node.root.read("/key"), node.root.read("/motd")], ["the key", "first"]);
        assert!(node.root.bytes("/large") == Vec::from_iter(0..=255_u8).repeat(100_000));

        imds.edit_instance(|instance| instance.secret_key = "wrong".into());
        node.run(&["run", "--force"]).exits(1).says("SignatureDoesNotMatch");
    });
}

#[test]
fn a_packed_folder_boots_with_the_policy_that_plan_prints() {
    isolated(|| {
        let moto = Moto::start();
        let here = moto.workstation(BINARY);
        let files = "files: [{path: /key, source: key, secret: true}, {path: /motd, source: motd}]";
        here.work.write("node.yaml", format!("{HEAD}kms: {{key: alias/nodes, context: {{a: b}}}}\n{files}"));
        here.work.write("key", "the key");
        here.work.write("motd", "hello");
        let pack = || here.run(&["pack", "node.yaml", "--to", "s3://nodes/prod"]).succeeds().stdout;

        let stub = pack();
        assert_eq!(pack(), stub);
        let policy = here.run_with_input(&["plan", "--iam", "--config", "-"], &stub).succeeds().json();
        let allow = |action, resource| json!({"Effect": "Allow", "Action": action, "Resource": [resource]});
        let mut least =
            [allow("kms:Decrypt", &*moto.key_arn), allow("s3:GetObject", "arn:aws:s3:::nodes/prod/node/sha256/*")];
        least[0]["Condition"] = json!({"StringEquals": {"kms:EncryptionContext:a": ["b"], "kms:EncryptionContext:nodeboot:name": ["node"]}});
        assert_eq!(policy["Statement"], json!(least));

        let imds = Aws::start();
        imds.set_user_data(stub);
        let node = moto.node(BINARY, &imds, &policy.to_string());
        node.run(&["run"]).succeeds();
        assert_eq!([node.root.read("/key"), node.root.read("/motd")], ["the key", "hello"]);
    });
}

#[test]
fn a_group_is_denied_the_objects_and_the_data_key_of_another() {
    isolated(|| {
        let moto = Moto::start();
        let imds = Aws::start();
        let here = moto.workstation(BINARY);
        let groups = ["workers", "control-plane"].map(|name| {
            here.work.write("node.yaml", format!("{HEAD}files: [{{path: /key, source: key}}]"));
            here.work.write("key", name);
            let pack = ["pack", "node.yaml", "--to", "s3://nodes/prod", "--key", "alias/nodes", "--name", name];
            let stub = here.run(&pack).succeeds().stdout;
            let policy = here.run_with_input(&["plan", "--iam", "--config", "-"], &stub).succeeds().stdout;
            (name, stub, policy)
        });
        for [(name, stub, policy), (other, others_stub, _)] in [[&groups[0], &groups[1]], [&groups[1], &groups[0]]] {
            imds.set_user_data(stub.as_str());
            let node = moto.node(BINARY, &imds, policy);
            node.run(&["run"]).succeeds();
            assert_eq!(node.root.read("/key"), *name);

            imds.set_user_data(others_stub.as_str());
            let run = |policy: &str| moto.node(BINARY, &imds, policy).run(&["run", "--fetch-timeout", "2s"]).exits(1);
            run(policy).says("s3:GetObject");
            // Even with the other's objects, the data key stays shut.
            run(&policy.replace(&format!("/{name}/"), &format!("/{other}/"))).says("kms:Decrypt");
        }
    });
}

#[test]
fn an_independent_reader_opens_sealed_files_and_refuses_cut_ones() {
    isolated(|| {
        let moto = Moto::start();
        let here = moto.workstation(BINARY);
        let content = |size: usize| Vec::from_iter((0..size).map(|n| (n % 251) as u8));
        let sizes = ["0", "65536", "200000"];
        for size in sizes {
            here.work.write(size, content(size.parse().unwrap()));
        }
        here.run(&[&["seal", "--key", "alias/nodes", "--context", "équipe=a\"b"], &sizes[..]].concat()).succeeds();
        let read = |name: &str| {
            let mut python = moto.command(tool("aws").join("venv/bin/python"));
            python.arg(repository("tests/peers/unseal.py")).args([here.work.path(name), here.work.path("opened")]);
            Outcome::of(python)
        };

        for size in sizes {
            read(&format!("{size}.enc")).succeeds();
            assert!(here.work.bytes("opened") == here.work.bytes(size));
        }
        let whole = here.work.bytes("65536.enc");
        here.work.write("cut.enc", &whole[..whole.len() - 16]);
        read("cut.enc").exits(1).says("short chunk");
    });
}

#[test]
fn a_bucket_with_object_lock_takes_what_is_packed() {
    isolated(|| {
        let moto = Moto::start();
        let lock = r#"
s3, rule = boto3.client("s3"), {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}
s3.create_bucket(Bucket="locked", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"}, ObjectLockEnabledForBucket=True)
s3.put_object_lock_configuration(Bucket="locked", ObjectLockConfiguration={"ObjectLockEnabled": "Enabled", "Rule": rule})
"#;
        moto.python(lock, &[]);
        let here = moto.workstation(BINARY);
        here.work.write("node.yaml", HEAD);
        here.run(&["pack", "node.yaml", "--to", "s3://locked"]).succeeds();

        let compare = r#"
import hashlib
s3 = boto3.client("s3")
[found] = [s3.get_object(Bucket="locked", Key=o["Key"], ChecksumMode="ENABLED") for o in s3.list_objects_v2(Bucket="locked")["Contents"]]
assert base64.b64decode(found["ChecksumSHA256"]) == hashlib.sha256(found["Body"].read()).digest()
"#;
        moto.python(compare, &[]);
    });
}
