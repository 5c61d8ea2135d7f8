//! Beside the AWS CLI, which is what scripts use for these jobs.

use std::path::Path;

use nodeboot_testkit::{Agent, Moto, Tree, base64, sha256, tool, unbase64};

use crate::measure::{Made, Trial, compare, judge};
use crate::peers::{self, FOLDER};

const ENCRYPT: &str = r#"
blob = lambda text: boto3.client("kms").encrypt(KeyId="alias/nodes", Plaintext=text)["CiphertextBlob"]
print(json.dumps([base64.b64encode(blob(text)).decode() for text in sys.argv[1:]]))
"#;
const LOOP: &str = r#"umask 077; mkdir -p "root$1"
for n in 0 1 2 3 4 5 6 7 8 9; do
    "$0" kms decrypt --ciphertext-blob "fileb://$n.enc" --query Plaintext --output text | base64 -d >"root$1/$n"
done"#;

pub fn decrypt(binary: &Path) {
    println!("10 KMS-encrypted files, against moto");
    let moto = Moto::start();
    let keys: Vec<String> = (0..10).map(|n| sha256(n.to_string()).repeat(26)).collect();
    let encrypted = moto.python(ENCRYPT, &keys.iter().map(String::as_str).collect::<Vec<_>>()).json();
    let blobs: Vec<Vec<u8>> =
        encrypted.as_array().unwrap().iter().map(|blob| unbase64(blob.as_str().unwrap())).collect();
    let file = |(n, blob)| format!("- {{path: {FOLDER}/{n}, content: {}, encrypted: true}}\n", base64(blob));
    let files: String = blobs.iter().enumerate().map(file).collect();
    let config = format!("apiVersion: nodeboot/v1\nkind: Node\nfiles:\n{files}");
    let shell_loop = || {
        let folder = tempfile::tempdir().unwrap();
        for (n, blob) in blobs.iter().enumerate() {
            Tree::at(folder.path()).write(&format!("{n}.enc"), blob);
        }
        let mut sh = moto.command("/bin/sh");
        sh.args(["-ec", LOOP]).arg(tool("aws").join("bin/aws")).arg(FOLDER).current_dir(folder.path());
        Trial { commands: vec![sh], made: Box::new(move || peers::made(Tree::at(folder.path().join("root")))) }
    };
    let nodeboot = || peers::nodeboot(moto.workstation(binary), &config);
    let [ours, theirs] = compare(3, [("nodeboot", &nodeboot), ("aws kms decrypt", &shell_loop)], &|| {});
    judge("share of the loop's time", ours.ms / theirs.ms, 0.02);
}

pub fn token(binary: &Path) {
    println!("an EKS token");
    let trial = |program: &Path, arguments: &[&str]| {
        let bytecode = nodeboot_testkit::repository("target/pycache");
        let agent = Agent::offline(program)
            .with_credentials()
            .env("AWS_DEFAULT_REGION", "eu-west-1")
            .env("PYTHONPYCACHEPREFIX", bytecode);
        let command = agent.command(arguments);
        let mut again = agent.command(arguments);
        let made = move || {
            let _alive = &agent;
            let credential: serde_json::Value = serde_json::from_slice(&again.output().unwrap().stdout).unwrap();
            assert!(credential["status"]["token"].as_str().unwrap().starts_with("k8s-aws-v1."));
            Made::from([("kind".into(), credential["kind"].to_string())])
        };
        Trial { commands: vec![command], made: Box::new(made) }
    };
    let nodeboot = || trial(binary, &["token", "--cluster", "prod"]);
    let aws = || trial(&tool("aws").join("bin/aws"), &["--output=json", "eks", "get-token", "--cluster-name", "prod"]);
    let [ours, theirs] = compare(7, [("nodeboot", &nodeboot), ("aws eks get-token", &aws)], &|| {});
    judge("share of the CLI's time", ours.ms / theirs.ms, 0.02);
}
