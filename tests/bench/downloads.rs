//! Work that comes over the network, from the stand-in.

use std::path::Path;
use std::time::Duration;

use nodeboot_testkit::{Agent, Aws, Exchange, sha256, sha512};
use serde_json::json;

use crate::measure::{compare, judge, warm_free_memory};
use crate::peers::{self, FOLDER, ignition_config};

pub const REPLY: Duration = Duration::from_millis(30);

fn config(sources: &[(String, String)]) -> String {
    let file = |(n, (source, hash)): (usize, &(String, String))| {
        let contents = json!({"source": source, "verification": {"hash": format!("sha512-{hash}")}});
        json!({"path": format!("{FOLDER}/{n}"), "mode": 420, "contents": contents})
    };
    ignition_config(sources.iter().enumerate().map(file).collect(), Vec::new())
}

pub fn two_hundred_megabytes() -> Vec<u8> {
    (0..3_125).flat_map(|n| sha256(n.to_string()).repeat(1_000).into_bytes()).collect()
}

pub fn remote_files(binary: &Path) {
    println!("20 remote files of 20 KB, 30 ms a reply");
    let aws = Aws::start();
    aws.intercept(|_, next| next().delay(REPLY));
    let served = |n: u8| (aws.put_file(&format!("/{n}"), vec![n; 20_000]), sha512(vec![n; 20_000]));
    let config = config(&(0..20).map(served).collect::<Vec<_>>());
    let nodeboot = || peers::nodeboot(Agent::new(binary, &aws), &config);
    let ignition = || peers::ignition(&config);
    let [ours, ignition] = compare(11, [("nodeboot", &nodeboot), ("Ignition", &ignition)], &|| {});
    judge("share of Ignition's time", ours.ms / ignition.ms, 0.12);
}

pub fn large(binary: &Path) {
    println!("one download of 200 MB with a sha512");
    let aws = Aws::start();
    let bytes = two_hundred_megabytes();
    let hash = sha512(&bytes);
    let config = config(&[(aws.put_file("/large", bytes), hash)]);
    let nodeboot = || peers::nodeboot(Agent::new(binary, &aws), &config);
    let ignition = || peers::ignition(&config);
    let [ours, ignition] = compare(7, [("nodeboot", &nodeboot), ("Ignition", &ignition)], &warm_free_memory);
    judge("share of Ignition's time", ours.ms / ignition.ms, 1.0);
    judge("MiB", ours.mib, 16.0);
}

/// Ignition cannot be pointed at another S3, so its one connection fetches the same bytes over http.
pub fn ranges(binary: &Path) {
    println!("the same from S3, at 25 MB/s a connection");
    let aws = Aws::start();
    let bytes = two_hundred_megabytes();
    aws.intercept(|_, next| next().bytes_per_second(25_000_000));
    let hash = sha512(&bytes);
    aws.put_object("s3://nodes/large", bytes.clone());
    let from_s3 = config(&[("s3://nodes/large".into(), hash.clone())]);
    let from_http = config(&[(aws.put_file("/large", bytes), hash)]);
    let nodeboot = || peers::nodeboot(Agent::new(binary, &aws).with_credentials(), &from_s3);
    let ignition = || peers::ignition(&from_http);
    let [ours, single] = compare(3, [("nodeboot", &nodeboot), ("one connection", &ignition)], &|| {});
    judge("share of one connection's time", ours.ms / single.ms, 0.3);
}

/// The data forces six: the token, the role's name, its credentials, the document, a ciphertext, and KMS.
pub fn round_trips(binary: &Path) {
    println!("stub, S3 and KMS for ten keys, 30 ms a reply");
    let aws = Aws::start();
    aws.intercept(|_, next| next().delay(REPLY));
    let header = "apiVersion: nodeboot/v1\nkind: Node\n";
    let file = |n| {
        aws.put_object(&format!("s3://nodes/{n}.enc"), aws.encrypt(format!("key {n}")));
        format!("- {{path: {FOLDER}/{n}, source: {n}.enc, encrypted: true}}\n")
    };
    aws.put_object("s3://nodes/node.yaml", format!("{header}files:\n{}", (0..10).map(file).collect::<String>()));
    aws.set_user_data(format!("{header}include: [{{source: s3://nodes/node.yaml}}]"));
    let agent = Agent::new(binary, &aws);
    let took = agent.run(&["run"]).succeeds().elapsed;
    assert_eq!(peers::made(agent.root.clone()).len(), 10);
    println!("{} requests in {} ms", aws.log().len(), took.as_millis());
    judge("round trips in sequence", longest_sequence(aws.log()).into(), 6.0);
}

/// The most requests of which each began after the one before had been answered.
pub fn longest_sequence(mut log: Vec<Exchange>) -> u32 {
    log.sort_by_key(|exchange| exchange.arrived);
    let mut count = 0;
    let mut answered_at = None;
    for Exchange { arrived, .. } in log {
        if answered_at.is_none_or(|answered| arrived >= answered) {
            count += 1;
            answered_at = Some(arrived + REPLY);
        }
    }
    count
}
