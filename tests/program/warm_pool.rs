//! Warm pools, as far as a folder can show them. tests/boot has kubelet's part.

use std::sync::atomic::{AtomicUsize, Ordering};

use nodeboot_testkit::{Agent, Aws, Reply, Running, wait_until};

use crate::agent;

const STUB: &str = r#"apiVersion: nodeboot/v1
kind: Node
files: [{path: /prepared, source: 's3://b/k'}]
hooks:
  pre: [{name: pre, run: 'echo pre >> "$NODEBOOT_ROOT/notes"'}]
  post: [{name: post, run: 'echo post >> "$NODEBOOT_ROOT/notes"'}]
report:
  - {type: lifecycleHook, hook: launch}
  - {type: cloudFormation, stack: s, resource: r}
  - {type: tag}
"#;

/// Boots into the pool, and returns once the first hook is completed.
fn warmed(target: Option<&str>) -> (Aws, Agent, Running) {
    let aws = Aws::start();
    aws.set_user_data(STUB);
    aws.put_object("s3://b/k", "content");
    aws.set_lifecycle("Warmed:Pending:Wait", target);
    let agent = agent(&aws);
    let running = agent.spawn(&["run", "--with-hooks"]);
    wait_until("the first hook", || aws.lifecycle_state().unwrap() == "Warmed:Pending:Proceed");
    assert_eq!([agent.root.read("/prepared"), agent.root.read("/notes")], ["content", "pre\n"]);
    assert_eq!(aws.sent("CreateTags", "Tag.1.Value"), ["warm"]);
    assert!(aws.requests("cloudformation").is_empty());
    agent.run(&["status"]).succeeds().prints("warm pool");
    (aws, agent, running)
}

#[track_caller]
fn enters_service(aws: &Aws, agent: &Agent, running: Running) {
    aws.set_lifecycle("Pending:Wait", Some("InService"));
    running.wait().succeeds().never_shows("not sent");
    assert_eq!(aws.lifecycle_state().unwrap(), "Pending:Proceed");
    assert_eq!(agent.root.read("/notes"), "pre\npost\n");
    assert_eq!(aws.sent("SignalResource", "Status"), ["SUCCESS"]);
    assert_eq!(aws.requests("s3").len(), 2, "once to prepare, and once on leaving");
}

fn polls(aws: &Aws) -> usize {
    aws.requests("imds").iter().filter(|request| request.target.ends_with("target-lifecycle-state")).count()
}

#[test]
fn a_running_instance_waits_and_completes_the_hook_at_each_transition() {
    let (aws, agent, running) = warmed(Some("Warmed:Running"));
    // As after hibernation.
    aws.expire_tokens();
    enters_service(&aws, &agent, running);
    assert_eq!(aws.sent("CompleteLifecycleAction", "LifecycleActionResult"), ["CONTINUE"; 2]);
    assert_eq!(agent.status()["steps"][4]["name"], "pool");
}

#[test]
fn a_stopped_instance_goes_on_at_its_next_boot_but_not_before_it_has_a_target() {
    let (aws, agent, running) = warmed(Some("Warmed:Stopped"));
    running.kill();
    aws.set_lifecycle("Warmed:Stopped", None);
    let before = polls(&aws);
    let running = agent.spawn(&["run", "--with-hooks"]);
    wait_until("the agent to keep asking", || polls(&aws) > before + 2);
    enters_service(&aws, &agent, running);
}

#[test]
fn a_boot_that_outruns_its_target_state_asks_the_group() {
    let (aws, agent, running) = warmed(None);
    enters_service(&aws, &agent, running);
}

#[test]
fn a_target_that_is_missing_at_first_is_asked_for_again() {
    let aws = Aws::start();
    aws.set_user_data(STUB.replace("hook: launch", "hook: launch, group: workers"));
    aws.put_object("s3://b/k", "content");
    aws.set_lifecycle("Warmed:Pending:Wait", Some("Warmed:Running"));
    let asked = AtomicUsize::new(0);
    aws.intercept(move |request, next| {
        let asks_for_target = request.target.ends_with("target-lifecycle-state");
        let is_early = asks_for_target && asked.fetch_add(1, Ordering::SeqCst) < 2;
        if is_early { Reply::new(404, "") } else { next() }
    });
    let agent = agent(&aws);
    let running = agent.spawn(&["run", "--with-hooks"]);
    wait_until("the first hook", || aws.lifecycle_state().unwrap() == "Warmed:Pending:Proceed");
    assert!(aws.sent("DescribeAutoScalingInstances", "Action").is_empty());
    enters_service(&aws, &agent, running);
}

#[test]
fn a_node_that_cannot_be_prepared_is_abandoned_at_once() {
    let aws = Aws::start();
    aws.set_user_data(STUB);
    aws.set_lifecycle("Warmed:Pending:Wait", Some("Warmed:Stopped"));
    agent(&aws).impatient().run(&["run"]).exits(1);
    assert_eq!(aws.lifecycle_state().unwrap(), "Terminating");
}

#[test]
fn a_node_that_cannot_look_for_changes_joins_as_it_is_and_is_degraded() {
    let (aws, agent, running) = warmed(Some("Warmed:Running"));
    aws.intercept(|request, next| if request.service() == "s3" { Reply::new(503, "") } else { next() });

    aws.set_lifecycle("Pending:Wait", Some("InService"));

    running.wait().succeeds();
    assert_eq!([agent.root.read("/prepared"), agent.root.read("/notes")], ["content", "pre\npost\n"]);
    assert_eq!(aws.lifecycle_state().unwrap(), "Pending:Proceed");
    agent.run(&["status"]).exits(1).prints("degraded: the warm pool").prints("run `nodeboot apply`");
}
