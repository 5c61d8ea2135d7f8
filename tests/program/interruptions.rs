//! An agent that is killed, or told to stop: the status and the reports tell the truth.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use nodeboot_testkit::{Agent, Aws, Reply, Running, wait_until};

use crate::{HEADER, agent};

const LISTENERS: &str = "report: [{type: tag}, {type: s3, url: s3://nodes/status.json}, {type: instanceHealth}]\n";

/// An agent that is in the middle of a slow hook. A second run of the hook passes only if the first has been stopped.
fn in_a_hook(aws: &Aws) -> (Agent, Running) {
    let hook = "if test -e first; then flock -n held true; else exec flock held sh -c \"touch first; sleep 100\"; fi";
    aws.set_user_data(format!(
        "{HEADER}{LISTENERS}hooks: {{pre: [{{name: slow, run: '{hook}'}}], failure: [{{name: f, run: touch f}}]}}"
    ));
    let agent = agent(aws);
    let running = agent.spawn(&["run", "--with-hooks"]);
    wait_until("the hook", || agent.root.exists("/first"));
    assert_eq!(agent.run(&["status", "--json"]).succeeds().json()["state"], "running");
    (agent, running)
}

fn signal(running: &Running, signal: Signal) {
    kill(Pid::from_raw(running.id().cast_signed()), signal).unwrap();
}

#[test]
fn a_killed_agent_is_a_failure_and_its_hook_is_stopped_before_the_next() {
    let aws = Aws::start();
    let (agent, mut running) = in_a_hook(&aws);
    signal(&running, Signal::SIGKILL);
    wait_until("the agent's end", || !running.is_running());

    let status = agent.run(&["status", "--wait", "--json"]).exits(1).json();
    assert_eq!((&status["state"], &status["error"]["step"]), (&"failed".into(), &"pre".into()));
    agent.run(&["status"]).exits(1).prints("killed").prints("running the hook slow");

    agent.run(&["run", "--with-hooks"]).succeeds();
}

#[test]
fn an_agent_that_is_told_to_stop_says_so_and_cannot_end_the_instance() {
    let aws = Aws::start();
    let (agent, running) = in_a_hook(&aws);
    signal(&running, Signal::SIGTERM);
    running.wait().says("interrupted");

    agent.run(&["status"]).exits(1).prints("told to stop");
    assert!(aws.sent("CreateTags", "Tag.1.Value")[0].starts_with("failed: pre: interrupted"));
    let report = String::from_utf8(aws.object("s3://nodes/status.json").unwrap()).unwrap();
    assert!(report.contains("interrupted"));
    assert!(aws.sent("SetInstanceHealth", "InstanceId").is_empty() && !agent.root.exists("/f"));
}

#[test]
fn the_stubs_reporters_hear_of_a_stop_while_an_include_is_awaited() {
    let aws = Aws::start();
    aws.set_user_data(format!("{HEADER}report: [{{type: tag}}]\ninclude: [{{source: s3://nodes/node.yaml}}]"));
    aws.intercept_first(1000, "s3", |_, _| Reply::s3_error(503, "SlowDown", ""));
    let agent = agent(&aws);
    let running = agent.spawn(&["run"]);
    wait_until("the first try", || !aws.requests("s3").is_empty());
    signal(&running, Signal::SIGTERM);
    running.wait();

    assert!(aws.sent("CreateTags", "Tag.1.Value")[0].starts_with("failed: load: interrupted"));
}

#[test]
fn a_stop_in_a_warm_pool_is_no_failure() {
    let aws = Aws::start();
    aws.set_user_data(format!("{HEADER}report: [{{type: tag}}, {{type: lifecycleHook, hook: launch}}]"));
    aws.set_lifecycle("Warmed:Pending:Wait", Some("Warmed:Stopped"));
    let agent = agent(&aws);
    let running = agent.spawn(&["run"]);
    wait_until("the hook", || aws.lifecycle_state().unwrap() == "Warmed:Pending:Proceed");
    signal(&running, Signal::SIGTERM);
    running.wait();

    agent.run(&["status"]).succeeds().prints("warm pool");
    assert_eq!(aws.sent("CreateTags", "Tag.1.Value"), ["warm"]);
}
