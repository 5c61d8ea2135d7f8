//! The unit goes on trying after a failure whose cause lies outside the node. tests/boot has the real unit.

use nodeboot_testkit::{Agent, Aws, Reply, Running, scripts, wait_until};

use crate::{HEADER, agent};

const UNIT: [&str; 3] = ["run", "--from-unit", "--with-hooks"];
const STUB: &str = "fetch: {timeout: 1s}\nfiles: [{path: /a, source: s3://nodes/a}]\nhooks: {failure: [{name: f, run: echo f >> log}]}\n";

/// Starts the unit while S3 is down, and returns once the failure has been reported.
fn start_in_an_outage(aws: &Aws, agent: &Agent) -> Running {
    aws.put_object("s3://nodes/a", "a");
    aws.intercept_first(usize::MAX, "s3", |_, _| Reply::s3_error(503, "ServiceUnavailable", ""));
    let running = agent.spawn(&UNIT);
    wait_until("the failure", || running.stderr().contains("trying again in"));
    running
}

#[test]
fn a_failure_is_reported_once_and_then_the_recovery() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let stub = format!("#!/usr/bin/nodeboot\n{HEADER}{STUB}report: [{{type: tag}}]");
    aws.set_user_data(stub.clone());
    let running = start_in_an_outage(&aws, &agent);
    wait_until("a second failure", || running.stderr().matches("error: failed in the fetch step").count() >= 2);
    agent.run(&["status", "--wait"]).exits(1).prints("goes on trying");
    agent.run(&[&agent.work.write("part-001", stub)]).exits(1).says("s3://nodes/a");

    aws.clear_interceptors();

    running.wait().succeeds();
    agent.run(&["status"]).succeeds();
    assert_eq!([agent.root.read("/a"), agent.root.read("/log")], ["a", "f\n"]);
    let tags = aws.sent("CreateTags", "Tag.1.Value");
    assert!(
        matches!(&tags[..], [failed, last] if failed.starts_with("failed: fetch") && last == "succeeded"),
        "{tags:?}"
    );
}

#[test]
fn it_does_not_after_a_mistake_a_failed_hook_or_a_report_that_ends_the_instance() {
    for (fields, code) in [
        ("file: []".to_owned(), 2),
        ("hooks: {pre: [{name: a, run: exit 1}]}".into(), 1),
        (format!("{STUB}report: [{{type: instanceHealth}}]"), 1),
    ] {
        let aws = Aws::start();
        aws.set_lifecycle("InService", Some("InService"));
        aws.set_user_data(format!("{HEADER}{fields}"));
        let agent = agent(&aws);
        agent.run(&UNIT).exits(code);
        assert_eq!(agent.status()["error"].get("retrying"), None);
    }
}

#[test]
fn a_script_that_failed_without_its_files_keeps_the_node_out() {
    for (failures, code) in [(1, 0), (2, 1)] {
        let aws = Aws::start();
        let agent = agent(&aws);
        let stub = format!("#!/usr/bin/nodeboot\n{HEADER}{STUB}");
        aws.set_user_data(scripts(&["#!/bin/sh\ncat /a", &stub]));
        agent.root.write("/run/cloud-init/status.json", "{}");
        let running = start_in_an_outage(&aws, &agent);
        agent.run(&[&agent.work.write("part-002", stub)]).exits(1);
        let error = format!("('scripts-user', RuntimeError('Runparts: {failures} failures in 2 attempted commands'))");
        agent.root.write("/run/cloud-init/result.json", serde_json::json!({"v1": {"errors": [error]}}).to_string());

        aws.clear_interceptors();

        let verdict = if code == 1 { "before the node's files were written" } else { "succeeded" };
        running.wait().exits(code).says(verdict);
        crate::power_cycle(&agent);
        agent.run(&UNIT).exits(code);
        agent.run(&["run", "--force"]).succeeds();
    }
}
