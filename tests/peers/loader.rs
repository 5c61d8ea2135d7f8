//! The loader's script, with real curl, in a mount namespace where /run, /opt and /etc/nodeboot are a test's folders.
//!
//! The agent that it fetches is a shell, so `nodeboot install …` runs the script `install`. tests/boot has the real one.

use std::process::Command;

use nodeboot_testkit::http::Tunnel;
use nodeboot_testkit::{Agent, Aws, Fault, Moto, Outcome, Reply, Tree, isolated, repository, sha256, tool};

use crate::BINARY;

const SHELL: &str = "/bin/dash";
const ENTER: &str = r#"
mount --bind run /run; mount --bind opt /opt; mount -t overlay overlay -o lowerdir=etc:/etc /etc
[ ! -e /dev/console ] || mount --bind console /dev/console
exec "$@" /bin/sh loader"#;
const RECORDER: &str = "#!/bin/sh\necho \"${0##*/} $*\" >>calls\n";
/// Passes on what is for loopback. Any other request is only recorded.
const CAUTIOUS_CURL: &str = r#"#!/bin/sh
for url; do :; done
case $url in http://127.0.0.1:*) exec /usr/bin/curl "$@"; esac
echo "$url" >>elsewhere; exit 7"#;

struct Machine {
    here: Agent,
    environment: String,
}

impl Machine {
    /// With the loader that `here` packs for a document with these fields.
    fn new(here: Agent, imds: &Aws, to: &str, fields: &str) -> Self {
        here.work.write("node.yaml", format!("apiVersion: nodeboot/v1\nkind: Node\n{fields}"));
        let user_data = here.run(&["pack", "node.yaml", "--to", to, "--agent", SHELL]).succeeds().stdout;
        let script = user_data.split("#cloud-boothook\n").nth(1).unwrap().split("\n--//").next().unwrap();
        let disk = &here.root;
        disk.write("loader", script.replace("prefix='/usr'", "prefix='/opt'"));
        disk.write("install", "echo \"install $*\" >>calls; cp /opt/bin/.nodeboot /opt/bin/nodeboot");
        for name in ["systemctl", "systemd-run", "sleep"] {
            disk.write_executable(&format!("bin/{name}"), RECORDER);
        }
        for path in ["run/.keep", "opt/.keep", "console", "calls"] {
            disk.write(path, "");
        }
        Self { here, environment: format!("AWS_EC2_METADATA_SERVICE_ENDPOINT={}/\n", imds.url()) }
    }

    fn of(aws: &Aws, to: &str, fields: &str) -> Self {
        Self::new(Agent::new(BINARY, aws).with_credentials(), aws, to, fields)
    }

    fn with(mut self, line: &str) -> Self {
        self.environment += &format!("{line}\n");
        self
    }

    fn disk(&self) -> &Tree {
        &self.here.root
    }

    fn edit_loader(&self, from: &str, to: &str) {
        let script = self.disk().read("loader");
        assert!(script.contains(from), "{script}");
        self.disk().write("loader", script.replace(from, to));
    }

    fn load_under(&self, wrapper: &[&str]) -> Outcome {
        self.disk().write("etc/nodeboot/environment", &self.environment);
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-ec", ENTER, "sh"]).args(wrapper).current_dir(self.disk().path(""));
        command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", self.disk().path("bin").display()));
        Outcome::of(command)
    }

    fn load(&self) -> Outcome {
        self.load_under(&[])
    }

    #[track_caller]
    fn has_installed(&self) {
        assert!(self.disk().read("calls").ends_with("systemctl start --no-block nodeboot\n"));
        assert_eq!(self.disk().bytes("opt/bin/nodeboot"), std::fs::read(SHELL).unwrap());
        assert!(self.disk().exists("run/nodeboot/hold") && !self.disk().exists("run/nodeboot/loading"));
    }

    #[track_caller]
    fn is_held(&self) {
        let calls = self.disk().read("calls");
        assert!(
            calls.starts_with("systemctl daemon-reload\n") || calls.contains("\nsystemctl daemon-reload\n"),
            "{calls}"
        );
        assert!(
            calls.contains("systemd-run ") && !calls.contains("install") && !calls.contains("systemctl start"),
            "{calls}"
        );
        assert!(self.disk().exists("run/nodeboot/loading") && !self.disk().exists("opt/bin/.nodeboot"));
    }
}

fn endpoint(url: String) -> String {
    format!("AWS_ENDPOINT_URL={url}")
}

#[test]
fn moto_accepts_the_signature_from_any_curl_and_any_shell_and_no_credential_shows() {
    isolated(|| {
        let moto = Moto::start();
        let imds = Aws::start();
        let read =
            r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:Get*", "Resource": "*"}]}"#;
        moto.give_role(&imds, read);
        let machine =
            || Machine::new(moto.workstation(BINARY), &imds, "s3://nodes/a%20b", "").with(&endpoint(moto.url()));

        let traced = machine();
        let strace = tool("strace").join("bin/strace");
        let outcome = traced.load_under(&[strace.to_str().unwrap(), "-fv", "-s9999", "-etrace=execve", "-otrace"]);
        traced.has_installed();
        let seen = traced.disk().read("trace") + &outcome.stdout + &outcome.stderr;
        let role = imds.instance();
        assert!(seen.contains("/nodes/a%20b/node/sha256/"), "{seen}");
        for credential in [&role.secret_key, &role.session_token, &role.access_key, "stand-in-token", "Signature="] {
            assert!(!seen.contains(credential), "{credential}");
        }

        let old = machine();
        std::os::unix::fs::symlink(tool("old-curl").join("bin/curl"), old.disk().path("bin/curl")).unwrap();
        old.load_under(&["sh", "-c", "curl --version && exec bash --posix loader"]).succeeds().prints("curl 7.61");
        old.has_installed();

        // As the Terraform module names it: one version of a key that has been written again since.
        let put = "s3 = boto3.client('s3')
s3.put_bucket_versioning(Bucket='nodes', VersioningConfiguration={'Status': 'Enabled'})
print(s3.put_object(Bucket='nodes', Key='a b/node/sha256/agent', Body=open(sys.argv[1], 'rb').read())['VersionId'])
s3.put_object(Bucket='nodes', Key='a b/node/sha256/agent', Body=b'later')";
        let versioned = machine();
        let pin = sha256(std::fs::read(SHELL).unwrap());
        versioned.edit_loader(&pin, &format!("{pin} agent?versionId={}", moto.python(put, &[SHELL]).stdout.trim()));
        versioned.load().succeeds();
        versioned.has_installed();

        imds.edit_instance(|instance| instance.secret_key.replace_range(..4, "1234"));
        let refused = machine();
        refused.load().exits(1).says("HTTP 403 SignatureDoesNotMatch").never_shows(&role.session_token);
        refused.is_held();
    });
}

#[test]
fn it_holds_first_signs_every_header_rides_out_faults_and_then_needs_no_network() {
    isolated(|| {
        let aws = Aws::bind("[::1]:0");
        let machine = Machine::of(&aws, "s3://nodes", "").with("# a comment").with("NOTE=two words; exit 1");
        let machine = machine
            .with(&format!("AWS_ENDPOINT_URL_S3=\"{}\"\r", aws.url()))
            .with("AWS_ENDPOINT_URL=http://127.0.0.1:1");
        machine.disk().write_executable("opt/bin/nodeboot", "another agent");
        let calls = machine.disk().path("calls");
        aws.intercept(move |request, next| match request.region() {
            Some(_) if !std::fs::read_to_string(&calls).unwrap().contains("daemon-reload") => {
                Reply::new(200, "too soon")
            }
            Some("eu-west-1") => {
                Reply::s3_error(301, "PermanentRedirect", "").header("x-amz-bucket-region", "us-east-2")
            }
            _ => next(),
        });
        aws.intercept_first(1, "s3", |_, _| Reply::s3_error(503, "SlowDown", ""));
        aws.intercept_first(1, "s3", |_, _| Reply::new(200, vec![0; 1000]).fault(Fault::CutAfter(10)));
        aws.intercept_first(1, "imds", |_, _| Reply::reset());

        machine.load().succeeds();

        machine.has_installed();
        assert_eq!(machine.disk().read("calls").matches("sleep ").count(), 4);
        let dropin = |unit| machine.disk().read(&format!("run/systemd/system/{unit}.service.d/10-nodeboot-hold.conf"));
        for unit in ["kubelet", "nodeadm-run", "nodeboot"] {
            assert!(dropin(unit).starts_with("[Unit]\nConditionPathExists=!/run/nodeboot/loading\n"));
        }
        let shadowed = Tree::at(repository("units")).read("kubelet.service.d/10-nodeboot-hold.conf");
        assert!(shadowed.lines().all(|line| line.starts_with('#') || dropin("kubelet").contains(line)));
        let request = aws.requests("s3").pop().unwrap();
        let sent: Vec<_> = request.headers.keys().filter(|name| name.starts_with("x-amz-")).cloned().collect();
        assert_eq!(sent, ["x-amz-content-sha256", "x-amz-date", "x-amz-security-token"]);
        let signed = format!("/us-east-2/s3/aws4_request,SignedHeaders=host;{},", sent.join(";"));
        assert!(request.header("authorization").unwrap().contains(&signed), "{request:?}");

        let before = (aws.log().len(), machine.disk().entries());
        machine.load().succeeds();
        assert!((aws.log().len(), machine.disk().entries()) == before);

        // As after an install that failed at its very end.
        machine.disk().write("run/nodeboot/loading", "");
        machine.load().succeeds();
        machine.has_installed();
    });
}

#[test]
fn a_failure_names_its_cause_and_leaves_the_hold() {
    isolated(|| {
        type Mishap = fn(&Aws, &Machine);
        let mishaps: [(Mishap, &str); 5] = [
            (
                |aws, _| {
                    for url in aws.objects().keys() {
                        aws.put_object(url, "echo ran >>calls");
                    }
                },
                "its SHA-256 is wrong",
            ),
            (
                |aws, _| {
                    for url in aws.objects().keys() {
                        aws.delete_object(url);
                    }
                },
                "HTTP 404 NoSuchKey",
            ),
            (|aws, _| aws.edit_instance(|instance| instance.role = None), "the instance has no role"),
            (|aws, _| aws.intercept(|_, _| Reply::new(403, "")), "returned error: 403"),
            (
                |_, machine| {
                    machine.disk().write_executable("bin/uname", "#!/bin/sh\necho riscv64");
                },
                "none was packed for riscv64",
            ),
        ];
        for (mishap, cause) in mishaps {
            let aws = Aws::start();
            let machine = Machine::of(&aws, "s3://nodes", "").with(&endpoint(aws.url()));
            mishap(&aws, &machine);

            machine
                .load()
                .exits(1)
                .says("nodeboot: kubelet is held: cannot install s3://nodes/node/sha256/")
                .says(cause);

            machine.is_held();
        }
    });
}

#[test]
fn the_stubs_proxy_serves_s3_but_not_the_metadata_service() {
    isolated(|| {
        let aws = Aws::start();
        let proxy = Tunnel::to(aws.address());
        let fields = format!(
            "kms: {{key: alias/nodes}}\nproxy: {{http: \"http://me:it's$(x)@{}\", noProxy: ['*.corp.test']}}",
            proxy.address()
        );
        let machine = Machine::of(&aws, "s3://nodes", &fields).with("AWS_ENDPOINT_URL=http://s3.test");

        machine.load().succeeds();

        machine.has_installed();
        let [head] = &proxy.heads()[..] else { panic!("{:?}", proxy.heads()) };
        assert!(
            head.starts_with("CONNECT s3.test:80 ") && head.contains(&nodeboot_testkit::base64("me:it's$(x)")),
            "{head}"
        );
    });
}

/// The addresses are compared as text. None is dialled.
#[test]
fn the_addresses_follow_the_partition_the_instance_and_the_switches() {
    isolated(|| {
        let asked = |machine: Machine| {
            machine.disk().write_executable("bin/curl", CAUTIOUS_CURL);
            machine.edit_loader(" 1 2 4 8 16 32 0", " 0");
            machine.load().exits(1);
            machine.disk().read("elsewhere")
        };
        let (usual, china) = (("eu-west-1", "amazonaws.com"), ("cn-north-1", "amazonaws.com.cn"));
        let ignored = "AWS_ENDPOINT_URL=http://127.0.0.1:1\nAWS_IGNORE_CONFIGURED_ENDPOINT_URLS=True";
        for (bucket, (region, domain), has_ipv4, fields, variables, expected) in [
            ("nodes", usual, true, "", ignored, "nodes.s3.eu-west-1.amazonaws.com"),
            ("a.b", china, true, "", "", "s3.cn-north-1.amazonaws.com.cn/a.b"),
            ("nodes", china, false, "", "", "nodes.s3.dualstack.cn-north-1.amazonaws.com.cn"),
            (
                "nodes",
                usual,
                false,
                "fetch: {dualStack: false}",
                "AWS_USE_DUALSTACK_ENDPOINT=true",
                "nodes.s3.eu-west-1.amazonaws.com",
            ),
            (
                "nodes",
                ("us-iso-east-1", "c2s.ic.gov"),
                true,
                "fetch: {fips: true}",
                "",
                "nodes.s3-fips.us-iso-east-1.c2s.ic.gov",
            ),
        ] {
            let aws = Aws::start();
            let machine = Machine::of(&aws, &format!("s3://{bucket}/prod"), fields).with(variables);
            aws.edit_instance(|instance| {
                instance.region = region.into();
                instance.domain = domain.into();
                if !has_ipv4 {
                    instance.private_ip = None;
                }
            });
            let url = asked(machine);
            assert!(url.starts_with(&format!("https://{expected}/prod/node/sha256/")), "{url}");
        }

        let (v4, v6) = ("169.254.169.254/latest/api/token\n", "[fd00:ec2::254]/latest/api/token\n");
        for (mode, expected) in [("", format!("{v4}{v6}")), ("IPv6", v6.into()), ("IPv4", v4.into())] {
            let environment = format!("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE={mode}");
            assert_eq!(asked(Machine { environment, ..Machine::of(&Aws::start(), "s3://nodes", "") }), expected);
        }
    });
}

#[test]
fn a_loader_that_is_denied_stores_a_report_that_the_fleets_summary_shows() {
    isolated(|| {
        let moto = Moto::start();
        let imds = Aws::start();
        let policy = r#"{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:PutObject", "Resource": "*"}]}"#;
        moto.give_role(&imds, policy);
        for (url, prefix) in [
            ("s3://nodes/status/", "s3://nodes/status/i-0123456789abcdef0.json"),
            ("s3://nodes/zone={{ instance.zone }}/{{instance.id}}", "s3://nodes/zone=eu-west-1a/i-0123456789abcdef0"),
        ] {
            let fields = format!("metadata: {{name: workers, revision: r1}}\nreport: [{{type: s3, url: '{url}'}}]");
            let machine =
                Machine::new(moto.workstation(BINARY), &imds, "s3://nodes", &fields).with(&endpoint(moto.url()));

            machine.load().exits(1);

            machine.is_held();
            let summary = machine.here.run(&["status", prefix, "--name", "workers"]).exits(1);
            summary
                .prints("1 failed in loader: cannot install s3://nodes/")
                .prints("HTTP 403 AccessDenied")
                .prints("workers r1");
        }
    });
}

#[test]
fn a_report_is_json_whatever_the_cause_holds_and_one_that_is_refused_changes_nothing() {
    isolated(|| {
        let aws = Aws::start();
        let machine =
            Machine::of(&aws, "s3://nodes", "report: [{type: s3, url: s3://b/status.json}]").with(&endpoint(aws.url()));
        machine.disk().write("install", r#"printf '%s\n' 'a "quote", a \ and 100%d' "$(printf '\033')é"; exit 1"#);

        machine.load().exits(1);

        let report: serde_json::Value = serde_json::from_slice(&aws.object("s3://b/status.json").unwrap()).unwrap();
        assert!(report["error"]["message"].as_str().unwrap().contains("a 'quote', a / and 100%d"), "{report}");

        aws.intercept(|request, next| match (&*request.method, request.service()) {
            ("PUT", "s3") => Reply::s3_error(403, "AccessDenied", ""),
            _ => next(),
        });
        machine.load().exits(1).says("kubelet is held: cannot install");
    });
}
