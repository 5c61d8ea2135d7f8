//! The reports and logs of a slow or failed node, and `doctor`, as far as a folder can show them.
//! tests/boot has the drill.

use flate2::read::GzDecoder;
use nodeboot_testkit::aws::INSTANCE_ID;
use nodeboot_testkit::{Aws, Reply, wait_until};
use serde_json::Value;

use crate::{HEADER, agent, boot};

const REPORT: &str = "report: [{type: s3, url: 's3://b/status/'}]\n";
const FAILS: &str = "hooks: {pre: [{name: a, run: 'echo no disk; exit 1'}]}\n";

fn uploads(aws: &Aws) -> Vec<nodeboot_testkit::Request> {
    aws.requests("s3").into_iter().filter(|request| request.method == "PUT").collect()
}

fn uploaded_log(aws: &Aws) -> Option<String> {
    let object = aws.object(&format!("s3://b/status/{INSTANCE_ID}.log.gz"))?;
    Some(std::io::read_to_string(GzDecoder::new(&*object)).unwrap())
}

#[test]
fn a_slow_hook_is_reported_with_its_masked_error_and_the_verdict_comes_last() {
    let aws = Aws::start();
    aws.put_parameter("/key", "a-made-up-secret-0123456789");
    let hook = "{name: driver, retries: 1, run: 'if mkdir tried; then echo no $(cat key); exit 1; fi; until test -e go; do sleep 0.1; done'}";
    aws.set_user_data(format!(
        "{HEADER}{REPORT}files: [{{path: /key, source: 'ssm:///key'}}]\nhooks: {{pre: [{hook}]}}"
    ));
    let agent = agent(&aws);
    let running = agent.spawn(&["run", "--with-hooks"]);

    wait_until("a report", || !uploads(&aws).is_empty());
    agent.root.write("/go", "");
    running.wait().succeeds();

    let reports = Vec::from_iter(uploads(&aws).iter().map(|request| request.json()));
    let under_way = &reports[0]["underWay"];
    assert_eq!([&reports[0]["state"], &under_way["step"], &under_way["hook"]], ["running", "pre", "driver"]);
    assert!(under_way["error"].as_str().unwrap().ends_with("no [secret]"), "{under_way}");
    let last = reports.last().unwrap();
    assert_eq!((&last["state"], &last["underWay"], uploaded_log(&aws)), (&"succeeded".into(), &Value::Null, None));
}

#[test]
fn the_log_of_a_failure_has_its_end_within_a_mebibyte() {
    let aws = Aws::start();
    let hook = "hooks: {pre: [{name: a, run: 'seq -f %0300.0f 9000; echo the end; exit 1'}]}";

    boot(&aws, &agent(&aws), &format!("{REPORT}{hook}")).exits(1);

    let log = uploaded_log(&aws).unwrap();
    assert!(log.contains("[a] the end") && (100_000..=1 << 20).contains(&log.len()), "{}", log.len());
}

#[test]
fn a_log_that_is_off_or_denied_changes_nothing_else() {
    let aws = Aws::start();
    boot(&aws, &agent(&aws), &format!("{}{FAILS}", REPORT.replace('}', ", logs: false}"))).exits(1);
    assert_eq!(uploads(&aws).len(), 1);

    aws.intercept(|request, next| match request.path().ends_with(".gz") {
        true => Reply::s3_error(403, "AccessDenied", "Access Denied"),
        false => next(),
    });
    let agent = agent(&aws);
    boot(&aws, &agent, &format!("{REPORT}{FAILS}")).exits(1).says("the log was not stored").never_shows("not sent");
    assert_eq!((uploads(&aws).len(), &agent.status()["error"]["step"]), (3, &"pre".into()), "it is tried once");
}

#[test]
fn the_policy_allows_the_log_unless_it_is_off() {
    let agent = agent(&Aws::start());
    let policy = |report: &str| {
        agent.run_with_input(&["plan", "--iam", "--config", "-"], format!("{HEADER}{report}")).succeeds()
    };
    policy(REPORT).prints("arn:aws:s3:::b/status/*.log.gz").prints("arn:aws:s3:::b/status/*.json");
    policy(&REPORT.replace('}', ", logs: false}")).never_shows("log.gz");
}

#[test]
fn a_hooks_panic_is_quoted_from_its_first_line() {
    let aws = Aws::start();
    let agent = agent(&aws);
    boot(&aws, &agent, "hooks: {pre: [{name: a, run: 'echo starting; echo panic: no map; seq 500; exit 2'}]}").exits(1);
    let message = agent.status()["error"]["message"].as_str().unwrap().to_owned();
    assert!(message.contains("lines:\n  panic: no map\n  1\n") && message.ends_with("\n  500"), "{message}");
}

#[test]
fn doctor_skips_what_it_cannot_try_and_writes_nothing() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let checks_in_state = |code: i32, state: &str| {
        let before = agent.root.entries();
        let doctor = agent.run(&["doctor", "--json"]).exits(code).json();
        assert!(agent.root.entries() == before);
        let checks = doctor["checks"].as_array().unwrap().iter().filter(|check| check["state"] == state);
        Vec::from_iter(checks.map(|check| check["name"].as_str().unwrap().to_owned()))
    };
    assert_eq!(checks_in_state(0, "passed"), ["metadata", "role", "clock"]);
    agent.run(&["doctor"]).prints("its hop limit is 1");

    boot(&aws, &agent, "files: [{path: /a, content: a}]").succeeds();
    assert_eq!(checks_in_state(0, "passed"), ["metadata", "role", "clock", "drift", "boot"]);

    for name in ["state", "manifest", "status"] {
        agent.root.write(&format!("/var/lib/nodeboot/{name}.json"), "\0");
    }
    assert_eq!(checks_in_state(1, "failed"), ["drift", "boot"]);

    agent.root.write("/var/lib/nodeboot/status.json", "{}");
    aws.edit_instance(|instance| instance.role = None);
    assert_eq!(checks_in_state(1, "failed"), ["role", "drift", "boot"]);

    aws.intercept(|_, _| Reply::stall());
    assert_eq!(checks_in_state(1, "failed"), ["metadata", "drift", "boot"]);
}
