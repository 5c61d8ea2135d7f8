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
