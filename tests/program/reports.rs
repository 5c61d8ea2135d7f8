//! The verdict, off the node.

use nodeboot_testkit::aws::{GROUP, INSTANCE_ID};
use nodeboot_testkit::{Aws, Reply, base64, wait_until};
use serde_json::Value;

use crate::{HEADER, agent, power_cycle};

/// An instance at its launch hook, whose user data has all six reporters and `more`.
fn reporting(more: &str) -> Aws {
    let aws = Aws::start();
    aws.set_lifecycle("Pending:Wait", Some("InService"));
    let url = aws.put_file("/hush-path", "");
    aws.set_user_data(format!(
        "{HEADER}report:
  - {{type: instanceHealth}}
  - {{type: lifecycleHook, hook: launch}}
  - {{type: cloudFormation, stack: nodes, resource: Group}}
  - {{type: s3, url: 's3://b/status/{{{{ instance.id }}}}.json'}}
  - {{type: tag}}
  - {{type: webhook, url: '{url}', headers: {{Authorization: Bearer hush-header}}}}
{more}"
    ));
    aws
}

fn stored_report(aws: &Aws) -> Value {
    serde_json::from_slice(&aws.object(&format!("s3://b/status/{INSTANCE_ID}.json")).expect("a report")).unwrap()
}

/// What CloudFormation, the lifecycle hook and the group's health check were told, in that order.
fn decisions(aws: &Aws) -> Vec<String> {
    let fields = [
        ("SignalResource", "Status"),
        ("CompleteLifecycleAction", "LifecycleActionResult"),
        ("SetInstanceHealth", "HealthStatus"),
    ];
    fields.iter().flat_map(|(operation, field)| aws.sent(operation, field)).collect()
}

#[track_caller]
fn assert_all_report_failure(aws: &Aws, step: &str, cause: &str) {
    let report = stored_report(aws);
    assert_eq!([&report["state"], &report["error"]["step"]], ["failed", step]);
    assert!(report["error"]["message"].as_str().unwrap().contains(cause), "{report:#}");
    let tag = &aws.sent("CreateTags", "Tag.1.Value")[0];
    assert!(tag.starts_with(&format!("failed: {step}: ")) && tag.len() <= 256 && !tag.contains('\n'), "{tag}");
    assert_eq!(aws.requests("http")[0].json()["error"], report["error"]);
    assert_eq!(decisions(aws), ["FAILURE", "ABANDON", "Unhealthy"]);
}

#[test]
fn every_reporter_tells_of_success() {
    let aws = reporting("");
    let agent = agent(&aws);
    agent.run(&["run"]).succeeds().never_shows("not sent");
    assert_eq!([&stored_report(&aws)["state"], &stored_report(&aws)["instanceId"]], ["succeeded", INSTANCE_ID]);
    assert_eq!(stored_report(&aws)["configDigest"], agent.status()["configDigest"]);
    assert_eq!(aws.sent("CreateTags", "Tag.1.Key"), ["nodeboot:status"]);
    assert_eq!(aws.sent("CreateTags", "Tag.1.Value"), ["succeeded"]);
    assert_eq!(decisions(&aws), ["SUCCESS", "CONTINUE", "Healthy"]);
    assert_eq!(aws.sent("SignalResource", "UniqueId"), [INSTANCE_ID]);
    assert_eq!(aws.lifecycle_state().unwrap(), "Pending:Proceed");
    let post = &aws.requests("http")[0];
    assert_eq!((&*post.method, post.header("authorization")), ("POST", Some("Bearer hush-header")));
    assert_eq!(post.json()["text"], format!("nodeboot on {INSTANCE_ID} succeeded"));
}

#[test]
fn the_stubs_reporters_fire_when_nothing_else_can_be_loaded() {
    for (more, status, cause) in [
        ("include: [{source: 's3://b/missing'}]", 1, "s3://b/missing"),
        ("include: [{source: 'data:,- not a document'}]", 2, "data:"),
        ("kubelet: {lables: {}}", 2, "did you mean `labels`"),
        ("files: 7", 2, "expected a list"),
        ("cluster: {name: '${name}'}", 2, "${name}"),
        ("  - {type: pager}", 2, "unknown value `pager`"),
        ("proxy: {https: 'ftp://localhost'}", 2, "not a proxy's URL"),
    ] {
        let aws = reporting(more);
        agent(&aws).impatient().run(&["run"]).exits(status);
        assert_all_report_failure(&aws, "load", cause);
    }
}

#[test]
fn the_reason_is_stored_after_the_failure_hooks_and_before_the_instance_can_be_ended() {
    let hooks = r#"hooks:
  pre: [{name: check, run: 'echo no disk; exit 3'}]
  failure: [{name: collect, run: 'touch "$NODEBOOT_ROOT/collected"'}]"#;
    let aws = reporting(hooks);
    let agent = agent(&aws);
    let collected = agent.root.path("/collected");
    aws.intercept_first(1, "s3", move |_, next| {
        if collected.exists() {
            next().delay(std::time::Duration::from_millis(300))
        } else {
            Reply::new(400, "too early")
        }
    });
    agent.run(&["run", "--with-hooks"]).exits(1);
    assert_all_report_failure(&aws, "pre", "no disk");
    let first = |service| aws.log().into_iter().find(|exchange| exchange.request.service() == service).unwrap();
    assert!(first("s3").replied.unwrap() < first("autoscaling").arrived.min(first("cloudformation").arrived));
}

#[test]
fn a_failing_reporter_hides_neither_the_verdict_nor_the_others() {
    let aws = reporting("fetch: {timeout: 3s}");
    aws.intercept(|request, next| match request.service() {
        "s3" => Reply::s3_error(403, "AccessDenied", "Access Denied"),
        "http" => Reply::stall(),
        "cloudformation" => Reply::reset(),
        _ => next(),
    });
    let agent = agent(&aws);
    let outcome = agent.run(&["run"]).succeeds().says("allow s3:PutObject").never_shows("hush");
    outcome.says("the webhook report was not sent").says("the cloudFormation report was not sent");
    assert_eq!(agent.status()["state"], "succeeded");
    assert_eq!(aws.sent("CreateTags", "Tag.1.Value"), ["succeeded"]);
    assert_eq!(aws.lifecycle_state().unwrap(), "Pending:Proceed");
}

#[test]
fn transient_faults_are_ridden_out_by_every_reporter() {
    let aws = reporting("");
    for service in ["s3", "http", "ec2", "autoscaling", "cloudformation"] {
        aws.intercept_first(3, service, |_, _| Reply::query_error(503, "Throttling", "Rate exceeded"));
        aws.intercept_first(1, service, |_, _| Reply::reset());
    }
    agent(&aws).run(&["run"]).succeeds().never_shows("not sent");
    assert_eq!(stored_report(&aws)["state"], "succeeded");
    assert_eq!(aws.lifecycle_state().unwrap(), "Pending:Proceed");
}

#[test]
fn no_report_carries_a_secret_that_a_hook_printed() {
    let secret = "hush-decrypted-0123456789";
    let aws = reporting(&format!(
        r#"files: [{{path: /key, content: '{}', encrypted: true}}, {{path: /token, source: 'ssm://token'}}]
proxy: {{https: 'http://me:hush-proxy@localhost:1'}}
hooks: {{pre: [{{name: leak, run: 'cd "$NODEBOOT_ROOT"; echo $(cat key token) $HTTPS_PROXY leaking; exit 1'}}]}}"#,
        base64(Aws::start().encrypt(secret))
    ));
    aws.put_parameter("token", "hush-parameter-0123456789");
    agent(&aws).run(&["run", "--with-hooks"]).exits(1);
    assert_all_report_failure(&aws, "pre", "@localhost:1 leaking");
    assert!(aws.log().iter().all(|exchange| !String::from_utf8_lossy(&exchange.request.body).contains("hush")));
}

#[test]
fn reporters_merge_by_type_and_target() {
    let aws = Aws::start();
    let inherited = "report: [{type: tag}, {type: tag, key: old}, {type: s3, url: 's3://b/{{ instance.zone }}/'}]";
    aws.put_object("s3://b/defaults", format!("{HEADER}{inherited}"));
    let own = "report: [{type: tag, key: 'nodeboot:status'}, {type: tag, key: old, skip: true}]";
    aws.set_user_data(format!("{HEADER}include: [{{source: 's3://b/defaults'}}]\n{own}"));
    agent(&aws).run(&["run"]).succeeds();
    assert_eq!(aws.sent("CreateTags", "Tag.1.Key"), ["nodeboot:status"]);
    assert!(aws.object(&format!("s3://b/eu-west-1a/{INSTANCE_ID}.json")).is_some());
}

#[test]
fn the_group_and_the_stack_come_from_the_instances_tags() {
    let aws = Aws::start();
    aws.set_lifecycle("Pending:Wait", Some("InService"));
    let tags = [
        ("aws:autoscaling:groupName", GROUP),
        ("aws:cloudformation:stack-name", "s"),
        ("aws:cloudformation:logical-id", "r"),
    ];
    aws.edit_instance(|instance| instance.tags = tags.map(|(key, value)| (key.into(), value.into())).into());
    aws.set_user_data(format!("{HEADER}report: [{{type: cloudFormation}}, {{type: lifecycleHook, hook: launch}}]"));
    agent(&aws).run(&["run"]).succeeds().never_shows("not sent");
    assert_eq!(
        [aws.sent("SignalResource", "StackName"), aws.sent("SignalResource", "LogicalResourceId")],
        [["s"], ["r"]]
    );
    assert_eq!(aws.requests("autoscaling").len(), 1);
}

#[test]
fn a_boot_that_outruns_its_lifecycle_hook_waits_for_it() {
    let aws = reporting("");
    aws.set_lifecycle("Pending", Some("InService"));
    let agent = agent(&aws);
    let running = agent.spawn(&["run"]);
    wait_until("a second try", || aws.sent("CompleteLifecycleAction", "InstanceId").len() > 1);
    aws.set_lifecycle("Pending:Wait", Some("InService"));
    running.wait().succeeds().never_shows("not sent");
    assert_eq!(aws.lifecycle_state().unwrap(), "Pending:Proceed");
}

#[test]
fn a_group_that_does_not_list_the_instance_yet_is_asked_again() {
    let aws = Aws::start();
    aws.set_user_data(format!("{HEADER}report: [{{type: lifecycleHook, hook: launch}}]"));
    aws.set_lifecycle("Pending:Wait", Some("InService"));
    aws.intercept_first(3, "autoscaling", |_, _| Reply::new(200, "<AutoScalingInstances/>"));
    agent(&aws).run(&["run"]).succeeds().never_shows("not sent");
    assert_eq!(aws.lifecycle_state().unwrap(), "Pending:Proceed");
}

#[test]
fn a_reboot_reports_again_and_finds_nothing_amiss_in_a_settled_group_and_stack() {
    let aws = reporting("");
    let agent = agent(&aws);
    agent.run(&["run"]).succeeds();
    aws.set_lifecycle("InService", Some("InService"));
    aws.intercept_first(1, "cloudformation", |_, _| {
        Reply::query_error(400, "ValidationError", "Stack is in CREATE_COMPLETE state and cannot be signaled")
    });
    power_cycle(&agent);
    agent.run(&["run"]).succeeds().never_shows("not sent");
    assert_eq!(aws.sent("CreateTags", "Tag.1.Value"), ["succeeded"; 2]);
}

#[test]
fn wrong_reporters_are_all_named_offline() {
    let agent = agent(&Aws::start());
    let report = "report:
  - {type: s3, url: 'https://example/x'}
  - {type: tag, url: 's3://b/k'}
  - {type: lifecycleHook}
  - {type: webhook, url: 'https://example/{{ instance.di }}'}
  - {type: tag, key: 'aws:x'}
  - {type: instanceHealth}
  - {type: instanceHealth}\n";
    agent.work.write("n.yaml", format!("{HEADER}{report}"));
    let outcome = agent.run(&["validate", "n.yaml"]).exits(2);
    for (line, cause) in [
        (4, "needs a `url`"),
        (5, "takes no `url`"),
        (6, "needs `hook`"),
        (7, "did you mean `instance.id`"),
        (8, "start with aws:"),
        (10, "already listed"),
    ] {
        let is_named = |said: &str| said.contains(&format!("n.yaml:{line}:")) && said.contains(cause);
        assert!(outcome.stderr.lines().any(is_named), "{cause}: {}", outcome.stderr);
    }
}
