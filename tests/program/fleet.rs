//! `nodeboot status s3://…`.

use nodeboot_testkit::Aws;
use serde_json::json;

use crate::agent;

#[test]
fn real_reports_are_counted_and_their_failures_grouped() {
    let aws = Aws::start();
    let missing = "files: [{path: /a, source: 's3://b/keys/{{ instance.id }}'}]";
    for (number, more) in ["", missing, "", "kubelet: 1", missing, ""].into_iter().enumerate() {
        aws.edit_instance(|instance| instance.id = format!("i-0{number}"));
        aws.set_user_data(format!(
            "apiVersion: nodeboot/v1\nkind: Node\nreport: [{{type: s3, url: 's3://b/s/'}}]\n{more}"
        ));
        agent(&aws).impatient().run(&["run"]);
    }
    aws.put_object("s3://b/s/notes.txt", "not a report");
    let workstation = agent(&aws).with_credentials();
    workstation.run(&["status", "s3://b/s/"]).succeeds().prints("0 of 0 nodes").prints("--root, left out: 6");
    for (url, report) in aws.objects().into_iter().filter(|(url, _)| url.ends_with(".json")) {
        aws.put_object(&url, String::from_utf8(report).unwrap().replace("\"rehearsal\": true", "\"rehearsal\": false"));
    }
    let text = workstation.run(&["status", "s3://b/s/"]).exits(1).prints("3 of 6 nodes came up, 3 failed");
    let text = text.prints("2 failed in fetch: ").prints("s3://b/keys/INSTANCE: NoSuchKey").prints("  i-01, i-04\n");
    text.prints("1 failed in load: ").prints("median").prints("Not status documents: 1, such as s/notes.txt");
    let summary = workstation.run(&["status", "s3://b/s/", "--json"]).json();
    assert_eq!(summary["failures"][0]["instances"], json!(["i-01", "i-04"]));
    assert_eq!([&summary["steps"][0]["name"], &summary["steps"][0]["nodes"]], [&json!("load"), &json!(3)]);
}

#[test]
fn a_fleet_past_one_page_is_read_whole() {
    let aws = Aws::start();
    for number in 1..=1100 {
        let steps = json!([{"name": "fetch", "state": "succeeded", "durationMs": number}]);
        aws.put_object(&format!("s3://b/s/{number}"), json!({"state": "succeeded", "steps": steps}).to_string());
    }
    let summary = agent(&aws).with_credentials().run(&["status", "s3://b/s/", "--json"]).succeeds().json();
    assert_eq!(
        summary["steps"],
        json!([{"name": "fetch", "nodes": 1100, "medianMs": 550, "p90Ms": 990, "maxMs": 1100}])
    );
}

#[test]
fn a_place_without_reports_is_an_error() {
    let aws = Aws::start();
    let workstation = agent(&aws).with_credentials();
    workstation.run(&["status", "s3://b/none/"]).exits(1).says("no status document lies under s3://b/none/");
    workstation.run(&["status", "b/none/"]).exits(2).says("s3://BUCKET/PREFIX/");
}

#[test]
fn a_summary_gives_causes_warnings_versions_and_those_that_never_finished() {
    let aws = Aws::start();
    let failure = |last: &str| json!({"step": "pre", "message": format!("the pre hook `a` exited with status 1\n  begun\n  {last}")});
    let reports = [
        json!({"state": "failed", "error": failure("09:00:01 no space on /dev/xvdb"), "configDigest": "new"}),
        json!({"state": "failed", "error": failure("\x1b[31mno such package"), "configDigest": "new"}),
        json!({"state": "failed", "error": failure("09:07:30 no space on /dev/xvdb"), "configDigest": "new"}),
        json!({"warnings": ["cannot tag i-3", "slow"], "agentVersion": "0.2.0"}),
        json!({"warnings": ["cannot tag i-4"], "startedAt": "2020-01-01T07:59:59.999Z"}),
        json!({"state": "running", "underWay": {"step": "pre", "hook": "b", "deadline": "2100-01-01T00:00:00Z"}}),
        json!({"state": "running", "steps": [{"name": "pool", "state": "running"}]}),
        json!({"state": "failed", "rehearsal": true}),
    ];
    for (number, overrides) in reports.into_iter().enumerate() {
        let mut report = json!({"state": "succeeded", "steps": [], "instanceId": format!("i-{number}"),
            "configDigest": "old", "agentVersion": "0.1.0", "startedAt": "2020-01-01T08:00:00.000Z"});
        report.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        aws.put_object(&format!("s3://b/s/{number}"), report.to_string());
    }
    let workstation = agent(&aws).with_credentials();
    let expected = "\
2 of 7 nodes came up, 3 failed, 1 unfinished, 1 waiting in a warm pool

3 failed in pre: the pre hook `a` exited with status 1
  i-0, i-2
    | begun
    | 09:00:01 no space on /dev/xvdb
  i-1
    | begun
    | no such package

Began, and have not finished:
  i-5, since 2020-01-01T08:00:00.000Z: pre: running the hook `b`

Warnings:
      2  cannot tag INSTANCE
      1  slow

Revisions:
      4  old
      3  new, 3 failed

Agent versions:
      6  0.1.0, 3 failed
      1  0.2.0
";
    let all = workstation.run(&["status", "s3://b/s/"]).exits(1).prints(expected).prints("--root, left out: 1");
    assert_eq!(all.stderr, "");
    let since = |time| workstation.run(&["status", "s3://b/s/", "--json", "--since", time]);
    for (time, nodes, earlier) in [("2020-01-01T10:00:00+02:00", 6, 1), ("50years", 7, 0), ("1h", 0, 7)] {
        let code = if nodes > 0 { 1 } else { 0 };
        let summary = since(time).exits(code).json();
        assert_eq!([&summary["nodes"], &summary["earlier"]], [nodes, earlier]);
    }
    since("yesterday").exits(2).says("an age, such as 1h");
}

#[test]
fn a_status_says_which_node_and_agent_it_is_about() {
    let aws = Aws::start();
    aws.set_private_dns_name("ip-10-0-1-23.ec2.internal");
    let agent = agent(&aws);
    let instance = aws.instance();
    agent.root.write_executable("/usr/bin/kubelet", "#!/bin/sh\necho Kubernetes v1.33.5");
    let cluster = "{name: a, endpoint: 'https://localhost:1', certificateAuthority: Q0EK, serviceCidr: 10.100.0.0/16}";
    crate::boot(&aws, &agent, &format!("cluster: {cluster}")).succeeds();
    let values =
        ["node", "instanceType", "zone", "image", "agentVersion", "rehearsal"].map(|key| agent.status()[key].take());
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(
        json!(values),
        json!(["ip-10-0-1-23.ec2.internal", instance.instance_type, instance.zone, instance.image, version, true])
    );
}

/// Stores a status document of a success, with `overrides` in place of its usual fields.
fn put_report(aws: &Aws, key: &str, overrides: serde_json::Value) {
    let mut report =
        json!({"state": "succeeded", "steps": [], "instanceId": key, "configName": "workers", "configRevision": "r2"});
    report.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    aws.put_object(&format!("s3://b/s/{key}.json"), report.to_string());
}

#[test]
fn a_group_is_picked_by_its_name_and_held_to_a_revision_whatever_its_digests() {
    let aws = Aws::start();
    put_report(&aws, "i-1", json!({"configDigest": "beside spot"}));
    put_report(&aws, "i-2", json!({"configDigest": "beside on-demand"}));
    put_report(&aws, "i-3", json!({"configName": "gpu", "configRevision": "r1"}));
    aws.put_object("s3://b/s/i-3.log.gz", "a log");
    let workstation = agent(&aws).with_credentials();
    let status = |more: &[&str]| workstation.run(&[&["status", "s3://b/s/"], more].concat());

    status(&[]).succeeds().prints("Revisions:\n      2  workers r2\n      1  gpu r1\n").never_shows("Not status");
    status(&["--expect", "r2"]).exits(1).prints("2 of 3 run revision r2; not i-3");
    status(&["--name", "workers", "--expect", "r2"]).succeeds().prints("2 of 2 nodes came up");
    status(&["--name", "workers", "--expect", "r2", "--since", "1h"]).exits(1);
    status(&["--name", "nobody"]).exits(1).says("has the name nobody");
    assert!(aws.requests("s3").iter().all(|request| !request.path().ends_with(".gz")));

    put_report(&aws, "i-4", json!({"state": "running"}));
    status(&["--name", "workers", "--expect", "r2"]).exits(1).prints("not i-4");
}

#[test]
fn a_node_past_its_deadline_has_failed_and_a_report_under_anothers_key_is_ignored() {
    let aws = Aws::start();
    let under_way = json!({"step": "pre", "hook": "driver", "deadline": "2020-01-01T00:00:00Z"});
    put_report(&aws, "i-1", json!({"state": "running", "underWay": under_way}));
    put_report(&aws, "i-2", json!({"state": "running", "startedAt": "2020-01-01T00:00:00Z"}));
    put_report(&aws, "i-3", json!({"instanceId": "i-1"}));

    let summary = agent(&aws).with_credentials().run(&["status", "s3://b/s/"]).exits(1);

    let summary = summary.prints("0 of 2 nodes came up, 2 failed\n").says("another instance's key, such as s/i-3.json");
    summary.prints("1 failed in pre: it is past its deadline; its last word was: running the hook `driver`");
}
