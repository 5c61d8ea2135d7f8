//! The unit and cloud-init's call of the stub do the work once between them.

use nodeboot_testkit::{Agent, Aws, wait_until};

use crate::{HEADER, agent};

fn stub(hook: &str) -> String {
    format!("#!/usr/bin/nodeboot\n{HEADER}hooks: {{pre: [{{name: a, when: boot, run: '{hook}'}}]}}\n")
}

fn call_stub(agent: &Agent, stub: &str) -> nodeboot_testkit::Outcome {
    agent.run(&[&agent.work.write("part-001", stub), "--with-hooks"])
}

#[test]
fn the_second_to_come_takes_the_verdict_of_the_first() {
    for (ending, code) in [("true", 0), ("false", 1)] {
        let aws = Aws::start();
        let agent = agent(&aws);
        let stub = stub(&format!("echo ran >> log; {ending}"));
        aws.set_user_data(stub.replace('\n', "\r\n"));
        agent.run(&["run", "--from-unit", "--with-hooks"]).exits(code);
        let status = agent.status();
        call_stub(&agent, &stub).exits(code);
        assert_eq!((agent.root.read("/log").as_str(), agent.status()), ("ran\n", status));
    }
}

#[test]
fn a_wrong_stub_exits_2_for_cloud_init_too() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let stub = format!("{}oops: 1\n", stub("true"));
    aws.set_user_data(stub.clone());
    agent.run(&["run", "--from-unit"]).exits(2);
    call_stub(&agent, &stub).exits(2).says("unknown field `oops`");
}

#[test]
fn with_no_unit_or_for_another_file_the_call_does_the_run() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let own = stub("echo own >> log");
    let other = stub("echo other >> log");
    aws.set_user_data(nodeboot_testkit::scripts(&[&format!("{HEADER}files: [{{path: /beside, content: x}}]"), &own]));
    call_stub(&agent, &own).succeeds();
    call_stub(&agent, &other).succeeds();
    assert_eq!(agent.root.read("/log"), "own\nother\n");
    assert!(agent.root.exists("/beside"));
}

#[test]
fn pre_hooks_wait_for_the_scripts_before_the_stub() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let stub = stub("echo hook >> log") + "files: [{path: /file, content: x}]\n";
    aws.set_user_data(nodeboot_testkit::scripts(&["#!/bin/sh\ntrue", &stub]));
    agent.root.write("/run/cloud-init/status.json", "{}");
    let unit = agent.spawn(&["run", "--from-unit", "--with-hooks"]);
    wait_until("the wait for cloud-init", || agent.run(&["status"]).stdout.contains("waiting for cloud-init"));
    assert!(agent.root.exists("/file"));
    agent.root.write("/log", "script\n");
    call_stub(&agent, &stub).succeeds();
    assert_eq!(agent.root.read("/log"), "script\nhook\n");
    unit.wait().succeeds().says("hook a: succeeded");
}
