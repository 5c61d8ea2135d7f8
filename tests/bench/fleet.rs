//! Summing up a large fleet's reports, beside merely downloading them.

use std::path::Path;

use nodeboot_testkit::{Agent, Aws, repository, tool};

use crate::downloads::REPLY;
use crate::measure::wall_ms;

const NODES: usize = 5_000;
const PREFIX: &str = "s3://nodes/status/";

pub fn summary(binary: &Path) {
    println!("5,000 reports in S3, 30 ms a reply");
    let aws = Aws::start();
    aws.set_user_data("apiVersion: nodeboot/v1\nkind: Node\nfiles: [{path: /etc/motd, content: hello}]\n");
    let node = Agent::new(binary, &aws);
    node.run(&["run"]).succeeds();
    let mut report = node.run(&["status", "--json"]).succeeds().json();
    report["rehearsal"] = false.into();
    for number in 0..NODES {
        report["instanceId"] = format!("i-{number:017}").into();
        aws.put_object(&format!("{PREFIX}i-{number:017}.json"), report.to_string());
    }
    aws.intercept(|_, next| next().delay(REPLY));

    let ours = Agent::new(binary, &aws).with_credentials().run(&["status", PREFIX, "--json"]).succeeds();
    assert_eq!(ours.json()["succeeded"], NODES);
    let ours = ours.elapsed.as_secs_f64();

    let cli = Agent::new(tool("aws").join("bin/aws"), &aws).with_credentials();
    let cli = cli.env("AWS_DEFAULT_REGION", "eu-west-1").env("PYTHONPYCACHEPREFIX", repository("target/pycache"));
    let folder = tempfile::tempdir().unwrap();
    let sync = ["--output=json", "s3", "sync", "--quiet", PREFIX, folder.path().to_str().unwrap()];
    let theirs = wall_ms(vec![cli.command(&sync)]) / 1e3;
    assert_eq!(folder.path().read_dir().unwrap().count(), NODES);
    println!("nodeboot {ours:.1} s; aws s3 sync {theirs:.1} s; nodeboot takes {:.2} of its time", ours / theirs);
}
