//! moto, an independent imitation of AWS, with signatures and IAM policies enforced.

use std::ffi::OsStr;
use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use crate::aws::{ACCOUNT, REGION};
use crate::{Agent, Aws, Outcome, Running, isolated, tool, wait_until};

const PORT: u16 = 5000;

/// Runs once the server is up: an administrator, a bucket and a key.
const SET_UP: &str = r#"
iam = boto3.client("iam")
iam.create_user(UserName="admin")
everything = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}
iam.put_user_policy(UserName="admin", PolicyName="all", PolicyDocument=json.dumps(everything))
admin = iam.create_access_key(UserName="admin")["AccessKey"]
where = {"LocationConstraint": os.environ["AWS_REGION"]}
boto3.client("s3").create_bucket(Bucket="nodes", CreateBucketConfiguration=where)
key = boto3.client("kms").create_key()["KeyMetadata"]["Arn"]
boto3.client("kms").create_alias(AliasName="alias/nodes", TargetKeyId=key)
print(json.dumps([admin["AccessKeyId"], admin["SecretAccessKey"], key]))
"#;

const SIGNING_KEY: &str = r#"
kms = boto3.client("kms")
key = kms.create_key(KeySpec="ECC_NIST_P256", KeyUsage="SIGN_VERIFY")["KeyMetadata"]["Arn"]
kms.create_alias(AliasName=sys.argv[1], TargetKeyId=key)
print(key)
"#;

const ASSUME_ROLE: &str = r#"
iam, name = boto3.client("iam"), "node-" + os.urandom(4).hex()
trust = {"Effect": "Allow", "Principal": {"AWS": boto3.client("sts").get_caller_identity()["Arn"]}, "Action": "sts:AssumeRole"}
role = iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps({"Version": "2012-10-17", "Statement": [trust]}))
iam.put_role_policy(RoleName=name, PolicyName="node", PolicyDocument=sys.argv[1])
session = boto3.client("sts").assume_role(RoleArn=role["Role"]["Arn"], RoleSessionName=sys.argv[2])["Credentials"]
print(json.dumps([session["AccessKeyId"], session["SecretAccessKey"], session["SessionToken"]]))
"#;

/// Has the bucket `nodes` and a KMS key, also called `alias/nodes`. Stops when dropped.
pub struct Moto {
    pub key_arn: String,
    access_key: String,
    secret_key: String,
    tools: PathBuf,
    server: Running,
}

impl Moto {
    /// Only inside [`isolated`], or on a thread that has entered the boot rig's namespace.
    pub fn start() -> Self {
        let network = |of: &str| std::fs::read_link(format!("/proc/{of}/ns/net")).ok();
        let sealed = isolated::is_isolated() || network("thread-self") != network("self");
        assert!(sealed, "moto must run inside isolated()");
        let tools = tool("aws");
        // Through the link `bin`, Python would not find its environment.
        let mut command = Command::new(tools.join("venv/bin/python"));
        command.arg(crate::repository("tests/kit/strict_moto.py"));
        command.args(["--host", "127.0.0.1", "--port", &PORT.to_string()]);
        command.env_clear().env("MOTO_ACCOUNT_ID", ACCOUNT);
        // The tools are installed without bytecode; this keeps it between runs.
        command.env("PYTHONPYCACHEPREFIX", bytecode());
        let mut server = Running::start(command, b"", Duration::MAX);
        wait_until("moto", || {
            assert!(server.is_running(), "moto: {}", server.stderr());
            TcpStream::connect(("127.0.0.1", PORT)).is_ok()
        });
        let mut moto =
            Self { key_arn: String::new(), access_key: "none".into(), secret_key: "none".into(), tools, server };
        [moto.access_key, moto.secret_key, moto.key_arn] = three_strings(moto.python(SET_UP, &[]).json());
        moto.set_checks(true);
        moto
    }

    /// Turns signatures and policies on or off.
    pub fn set_checks(&self, on: bool) {
        let unchecked_calls = if on { "0" } else { "inf" };
        let mut server = TcpStream::connect(("127.0.0.1", PORT)).expect("moto");
        let head = format!("Host: 127.0.0.1\r\nContent-Type: text/plain\r\nContent-Length: {}", unchecked_calls.len());
        write!(server, "POST /moto-api/reset-auth HTTP/1.0\r\n{head}\r\n\r\n{unchecked_calls}").expect("moto");
        let reply = std::io::read_to_string(server).expect("moto's reply");
        assert!(reply.contains(r#""status": "ok""#), "{reply}");
    }

    /// How many calls it has had to services other than S3.
    pub fn calls(&self) -> usize {
        self.server.stderr().matches("POST / ").count()
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{PORT}")
    }

    /// Any program, with the administrator's credentials and moto as its endpoint.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.environment());
        command.env("PATH", "/usr/bin:/bin");
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("PYTHONPYCACHEPREFIX", bytecode());
        command
    }

    /// Runs a script as the administrator, with boto3, base64, json, os and sys imported.
    #[track_caller]
    pub fn python(&self, script: &str, args: &[&str]) -> Outcome {
        let script = format!("import base64, boto3, json, os, sys\n{script}");
        let mut command = self.command(self.tools.join("venv/bin/python"));
        command.arg("-c").arg(script).args(args);
        Outcome::of(command).succeeds()
    }

    /// The agent on the administrator's workstation.
    pub fn workstation(&self, binary: impl AsRef<Path>) -> Agent {
        let variables = self.environment().into_iter();
        variables.fold(Agent::offline(binary), |agent, (name, value)| agent.env(name, value))
    }

    /// The agent on an instance whose role has only `policy`. `imds` is its metadata service.
    pub fn node(&self, binary: impl AsRef<Path>, imds: &Aws, policy: &str) -> Agent {
        self.give_role(imds, policy);
        Agent::new(binary, imds).with_reports().env("AWS_ENDPOINT_URL", self.url())
    }

    /// Makes a key that can sign a channel, and gives its ARN.
    pub fn create_signing_key(&self, alias: &str) -> String {
        self.python(SIGNING_KEY, &[alias]).stdout.trim_end().into()
    }

    /// Has `imds` hand out the credentials of a new role that has only `policy`.
    pub fn give_role(&self, imds: &Aws, policy: &str) {
        let session = three_strings(self.python(ASSUME_ROLE, &[policy, &imds.instance().id]).json());
        imds.edit_instance(|instance| [instance.access_key, instance.secret_key, instance.session_token] = session);
    }

    fn environment(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ENDPOINT_URL", self.url()),
            ("AWS_REGION", REGION.into()),
            ("AWS_DEFAULT_REGION", REGION.into()),
            ("AWS_ACCESS_KEY_ID", self.access_key.clone()),
            ("AWS_SECRET_ACCESS_KEY", self.secret_key.clone()),
        ]
    }
}

fn bytecode() -> PathBuf {
    crate::repository("target/pycache")
}

fn three_strings(strings: Value) -> [String; 3] {
    serde_json::from_value(strings).expect("three strings")
}
