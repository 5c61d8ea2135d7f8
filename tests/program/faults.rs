//! Faults at every call: transient ones are ridden out, permanent ones end by their deadline with the cause.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use nodeboot_testkit::aws::Next;
use nodeboot_testkit::{Aws, Fault, Reply, Request};

use crate::{HEADER, agent};

/// The files that `every_call` delivers. Each holds its own path.
const FILES: [&str; 5] = ["/s3", "/http", "/kms", "/ssm", "/secret"];

/// A boot that makes every kind of call. `fetch` is that section's content.
fn every_call(fetch: &str) -> Aws {
    let aws = Aws::start();
    let url = aws.put_file("/plain", "/http");
    aws.put_object("s3://b/plain", "/s3");
    aws.put_object("s3://b/encrypted", aws.encrypt("/kms"));
    aws.put_parameter("parameter", "/ssm");
    aws.put_secret("secret", "/secret");
    let pin = nodeboot_testkit::sha256("/http");
    let files = format!(
        "{HEADER}files:
  - {{path: /s3, source: 's3://b/plain'}}
  - {{path: /http, source: '{url}', sha256: '{pin}'}}
  - {{path: /kms, source: 's3://b/encrypted', encrypted: true}}
  - {{path: /ssm, source: 'ssm://parameter'}}
  - {{path: /secret, source: 'secretsmanager://secret'}}\n"
    );
    aws.put_object("s3://b/node.yaml", files);
    aws.set_user_data(format!("{HEADER}fetch: {{{fetch}}}\ninclude: [{{source: 's3://b/node.yaml'}}]\n"));
    aws
}

/// A call's service, and the end of its path.
type Call = (&'static str, &'static str);

const TOKEN: Call = ("imds", "/api/token");
const USER_DATA: Call = ("imds", "/user-data");
const IDENTITY: Call = ("imds", "/document");
const ROLE_NAME: Call = ("imds", "/security-credentials/");
const CREDENTIALS: Call = ("imds", "/security-credentials/node");
const INCLUDE: Call = ("s3", "/node.yaml");
const S3_FILE: Call = ("s3", "/plain");
const HTTP_FILE: Call = ("http", "/plain");
const DECRYPT: Call = ("kms", "/");
const PARAMETER: Call = ("ssm", "/");
const SECRET: Call = ("secretsmanager", "/");

/// Each call of `every_call`.
const CALLS: [Call; 11] =
    [TOKEN, USER_DATA, IDENTITY, ROLE_NAME, CREDENTIALS, INCLUDE, S3_FILE, HTTP_FILE, DECRYPT, PARAMETER, SECRET];

type Trouble = fn(&Request, Next) -> Reply;

fn throttled(request: &Request, _: Next) -> Reply {
    match request.service() {
        "imds" | "http" => Reply::new(429, ""),
        "s3" => Reply::s3_error(403, "SlowDown", "Please reduce your request rate."),
        _ => Reply::json_error(400, "ThrottlingException", "Rate exceeded"),
    }
}

/// Answers one call with `trouble`, the first `times` that it is made.
fn afflict(aws: &Aws, (service, path): Call, times: usize, trouble: Trouble) {
    let seen = AtomicUsize::new(0);
    aws.intercept(move |request, next| {
        let is_the_call = request.service() == service && request.target.ends_with(path);
        if is_the_call && seen.fetch_add(1, SeqCst) < times { trouble(request, next) } else { next() }
    });
}

fn count(aws: &Aws, (service, path): Call) -> usize {
    aws.requests(service).iter().filter(|request| request.target.ends_with(path)).count()
}

#[track_caller]
fn assert_boots(aws: &Aws) {
    let agent = agent(aws);
    agent.run(&["run"]).succeeds();
    assert_eq!(FILES.map(|path| agent.root.read(path)), FILES);
}

fn rides_out(times: usize, trouble: Trouble) {
    thread::scope(|scope| {
        for call in CALLS {
            scope.spawn(move || {
                let aws = every_call("stallTimeout: 2s");
                afflict(&aws, call, times, trouble);
                assert_boots(&aws);
                assert!(count(&aws, call) > times, "{call:?} was not repeated");
            });
        }
    });
}

#[test]
fn server_errors_are_ridden_out_at_every_call() {
    rides_out(2, |_, _| Reply::new(503, "<html>busy</html>"));
}

#[test]
fn throttling_is_ridden_out_at_every_call_under_any_status() {
    rides_out(3, throttled);
}

#[test]
fn resets_are_ridden_out_at_every_call() {
    rides_out(2, |_, _| Reply::reset());
}

#[test]
fn a_body_cut_short_is_fetched_again_at_every_call_with_no_hash_to_tell() {
    rides_out(2, |_, next| next().fault(Fault::CutAfter(2)));
}

#[test]
fn stalls_are_ridden_out_at_every_call() {
    rides_out(1, |_, _| Reply::stall());
}

#[test]
fn stalls_within_a_body_are_ridden_out_at_every_call() {
    rides_out(1, |_, next| next().fault(Fault::StallAfter(2)));
}

#[test]
fn a_permanent_fault_at_any_call_ends_with_its_cause_and_writes_nothing() {
    let troubles: [(Trouble, &str); 4] = [
        (|_, _| Reply::new(503, ""), "503 Service Unavailable"),
        (|_, _| Reply::reset(), "connection closed"),
        (|_, next| next().fault(Fault::CutAfter(2)), "connection closed"),
        (|_, _| Reply::stall(), "no complete reply came in time"),
    ];
    thread::scope(|scope| {
        for (call, (trouble, cause)) in CALLS.into_iter().flat_map(|call| troubles.map(|trouble| (call, trouble))) {
            scope.spawn(move || {
                let aws = every_call("");
                afflict(&aws, call, usize::MAX, trouble);
                let agent = agent(&aws);
                agent.run(&["run", "--fetch-timeout", "4s"]).exits(1).says(cause).says("gave up");
                assert_eq!(agent.root.node_entries(), Default::default(), "{call:?}");
                assert_eq!(agent.status()["state"], "failed");
            });
        }
    });
}

#[test]
fn a_reply_that_only_trickles_ends_at_the_deadline() {
    let aws = every_call("timeout: 3s");
    aws.put_object("s3://b/plain", vec![0; 1 << 20]);
    afflict(&aws, S3_FILE, usize::MAX, |_, next| next().bytes_per_second(100));
    agent(&aws).run(&["run"]).exits(1).says("cannot fetch s3://b/plain").says("in time");
}

#[test]
fn a_metadata_service_that_starts_late_is_waited_for() {
    let aws = every_call("");
    // Nothing else binds this address, so the port stays free.
    let late = std::net::TcpListener::bind("[::1]:0").unwrap().local_addr().unwrap();
    let agent = agent(&aws).env("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{late}"));
    let running = agent.spawn(&["run"]);
    nodeboot_testkit::wait_until("a refused connection", || running.stderr().contains("refused"));
    let _server = nodeboot_testkit::http::Server::start(&late.to_string(), aws.handler());
    running.wait().succeeds();
}

#[test]
fn an_expired_token_is_replaced() {
    for call in [USER_DATA, IDENTITY, ROLE_NAME, CREDENTIALS] {
        let aws = every_call("");
        afflict(&aws, call, 1, |_, _| Reply::new(401, ""));
        assert_boots(&aws);
        assert_eq!(count(&aws, TOKEN), 2, "{call:?}");
    }
}

#[test]
fn a_refused_token_is_final_and_no_request_goes_without_one() {
    let aws = every_call("");
    afflict(&aws, TOKEN, usize::MAX, |_, _| Reply::new(403, ""));
    agent(&aws).run(&["run"]).exits(1).says("HttpEndpoint");
    assert!(aws.log().iter().all(|exchange| exchange.request.method == "PUT"));
}

#[test]
fn credentials_that_come_late_are_waited_for() {
    let no_role: Trouble = |_, _| Reply::new(404, "");
    let not_yet: Trouble = |_, _| Reply::new(200, r#"{"Code": "AssumeRoleUnauthorizedAccess", "Message": "no"}"#);
    for (call, trouble) in [(ROLE_NAME, no_role), (CREDENTIALS, not_yet)] {
        let aws = every_call("");
        afflict(&aws, call, 4, trouble);
        assert_boots(&aws);
    }
}

#[test]
fn expired_credentials_are_asked_for_again() {
    let aws = every_call("");
    afflict(&aws, INCLUDE, 1, |_, _| Reply::s3_error(400, "ExpiredToken", "The provided token has expired."));
    assert_boots(&aws);
    assert_eq!(count(&aws, CREDENTIALS), 2);
}

#[test]
fn an_instance_without_a_role_is_told_so_unless_its_objects_are_public() {
    let aws = Aws::start();
    aws.edit_instance(|instance| instance.role = None);
    aws.set_user_data(format!("{HEADER}files: [{{path: /a, source: 's3://b/a'}}]"));
    agent(&aws).run(&["run", "--fetch-timeout", "3s"]).exits(1).says("s3://b/a").says("no IAM role");
    aws.put_file("/b/a", "public");
    let agent = agent(&aws);
    agent.run(&["run"]).succeeds();
    assert_eq!(agent.root.read("/a"), "public");
}

#[test]
fn a_final_failure_does_not_wait_for_the_retries_of_others() {
    let aws = every_call("timeout: 1h");
    aws.delete_object("s3://b/encrypted");
    // The final failure comes only once the missing object has been asked for again.
    let tries_of_missing = AtomicUsize::new(0);
    aws.intercept(move |request, next| {
        if request.service() == "http" {
            nodeboot_testkit::wait_until("a second try", || tries_of_missing.load(SeqCst) > 1);
            return Reply::new(410, "");
        }
        if request.target.ends_with("/encrypted") {
            tries_of_missing.fetch_add(1, SeqCst);
        }
        next()
    });
    afflict(&aws, PARAMETER, usize::MAX, throttled);
    let agent = agent(&aws);
    agent.run(&["run"]).exits(1).says("410 Gone");
    let message = agent.status()["error"]["message"].to_string();
    assert!(message.contains("s3://b/encrypted: NoSuchKey") && !message.contains("ssm://"), "{message}");
}

#[test]
fn a_denied_call_names_the_action_to_allow() {
    let actions = [
        ("s3", "s3:GetObject"),
        ("kms", "kms:Decrypt"),
        ("ssm", "ssm:GetParameter"),
        ("secretsmanager", "secretsmanager:GetSecretValue"),
    ];
    thread::scope(|scope| {
        for (service, action) in actions {
            scope.spawn(move || {
                let aws = every_call("timeout: 4s");
                afflict(&aws, (service, ""), usize::MAX, denied);
                agent(&aws).run(&["run"]).exits(1).says(&format!("allow {action} for the node's role")).says("gave up");
            });
        }
    });
}

fn denied(request: &Request, _: Next) -> Reply {
    match request.service() {
        "s3" => Reply::s3_error(403, "AccessDenied", "Access Denied"),
        _ => Reply::json_error(400, "AccessDeniedException", "no"),
    }
}

#[test]
fn a_node_waits_for_a_new_policy_or_object_and_a_workstation_does_not() {
    let missing: Trouble = |request, _| match request.service() {
        "s3" => Reply::s3_error(404, "NoSuchKey", ""),
        "ssm" => Reply::json_error(400, "ParameterNotFound", ""),
        "kms" => Reply::json_error(400, "NotFoundException", ""),
        _ => Reply::json_error(400, "ResourceNotFoundException", ""),
    };
    for trouble in [denied, missing] {
        let aws = every_call("");
        for call in [INCLUDE, S3_FILE, DECRYPT, PARAMETER, SECRET] {
            afflict(&aws, call, 2, trouble);
        }
        assert_boots(&aws);
        afflict(&aws, INCLUDE, 1, trouble);
        agent(&aws).with_credentials().run(&["plan"]).exits(1).says("s3://b/node.yaml").never_shows("trying again");
    }
}

#[test]
fn a_cluster_that_is_being_created_is_awaited_past_the_timeout_of_a_call() {
    let aws = Aws::start();
    // Seven pauses take more than six seconds.
    aws.intercept_first(8, "eks", |_, _| Reply::json(200, &serde_json::json!({"cluster": {"status": "FAILED"}})));
    aws.intercept_first(7, "eks", |_, _| Reply::json(200, &serde_json::json!({"cluster": {"status": "CREATING"}})));
    aws.intercept_first(usize::MAX, "ec2", |_, _| Reply::new(200, nodeboot_testkit::eks::described_instance("node")));
    aws.set_user_data(format!("{HEADER}cluster: {{name: prod}}"));
    agent(&aws).impatient().run(&["run"]).exits(1).says("still CREATING").says("its status is FAILED");
}

#[test]
fn an_untroubled_boot_makes_each_call_once() {
    let aws = every_call("");
    assert_boots(&aws);
    assert_eq!(CALLS.map(|call| count(&aws, call)), [1; CALLS.len()]);
}

#[test]
fn a_boot_needs_no_second_thread() {
    let aws = every_call("");
    aws.put_object("s3://b/plain", vec![7; 9 << 20]);
    // No thread can be given a stack of this size.
    let agent = agent(&aws).env("RUST_MIN_STACK", (1_u64 << 60).to_string());
    let agent = agent.env("AWS_ENDPOINT_URL", aws.url().replace("127.0.0.1", "localhost"));
    agent.run(&["run"]).succeeds();
    crate::boot(&aws, &agent, "hooks: {pre: [{name: a, run: echo it ran}]}").succeeds().says("[a] it ran");
}

#[test]
fn a_fifo_in_the_place_of_any_of_the_agents_files_hangs_nothing() {
    let aws = Aws::start();
    aws.set_user_data(format!("{HEADER}hooks: {{pre: [{{name: a, run: 'false'}}]}}"));
    let first = agent(&aws);
    first.run(&["run", "--with-hooks"]).exits(1);
    let agents_files = Vec::from_iter(first.root.files().into_iter().filter(|path| path.contains("/nodeboot/")));
    assert!(agents_files.contains(&"/run/nodeboot/lock".into()));
    for path in agents_files {
        let agent = agent(&aws);
        std::fs::remove_file(agent.root.write(&path, "")).unwrap();
        nix::unistd::mkfifo(&agent.root.path(&path), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let outcome = agent.run(&["run", "--with-hooks"]).exits(1);
        if path.ends_with("lock") {
            outcome.says(&path).says("not a regular file");
        }
        for command in ["status", "apply", "clean"] {
            assert!(matches!(agent.run(&[command]).code, 0 | 1), "{command} with a pipe at {path}");
        }
    }
}
