//! One folder, packed with a key and without.

use std::path::Path;

use nodeboot_testkit::{Agent, Aws, KEY_ARN};

use crate::downloads::{REPLY, longest_sequence, two_hundred_megabytes};
use crate::measure::{compare, judge, warm_free_memory};
use crate::peers::{self, FOLDER};

/// The stubs of a document with these local files: sealed, and not.
fn stubs(binary: &Path, aws: &Aws, files: &[Vec<u8>]) -> [String; 2] {
    let here = Agent::new(binary, aws).with_credentials();
    let mut document = String::from("apiVersion: nodeboot/v1\nkind: Node\nfiles:\n");
    for (index, bytes) in files.iter().enumerate() {
        here.work.write(&format!("file-{index}"), bytes);
        document += &format!("- {{path: {FOLDER}/{index}, source: file-{index}}}\n");
    }
    here.work.write("node.yaml", document);
    let pack = |more: &[&str]| here.run(&[&["pack", "node.yaml", "--to", "s3://nodes"], more].concat()).succeeds();
    let sealed = pack(&["--key", KEY_ARN]).stdout;
    assert_eq!(pack(&["--key", KEY_ARN]).says(" 0 uploaded").stdout, sealed);
    [sealed, pack(&[]).stdout]
}

fn beside_unsealed(binary: &Path, aws: &Aws, [sealed, unsealed]: &[String; 2], rounds: usize, before: &dyn Fn()) {
    let boot = |stub: &str| peers::nodeboot(Agent::new(binary, aws).with_credentials(), stub);
    let [sealed, unsealed] = compare(rounds, [("sealed", &|| boot(sealed)), ("unsealed", &|| boot(unsealed))], before);
    judge("times the unsealed time", sealed.ms / unsealed.ms, 1.2);
    judge("times the unsealed memory", sealed.mib / unsealed.mib, 1.1);
}

fn small_files(count: u8) -> Vec<Vec<u8>> {
    (0..count).map(|byte| vec![byte; 20_000]).collect()
}

pub fn remote_files(binary: &Path) {
    println!("20 packed files of 20 KB, 30 ms a reply");
    let aws = Aws::start();
    let stubs = stubs(binary, &aws, &small_files(20));
    aws.intercept(|_, next| next().delay(REPLY));
    beside_unsealed(binary, &aws, &stubs, 11, &|| {});
}

pub fn large(binary: &Path) {
    println!("one packed file of 200 MB");
    let aws = Aws::start();
    beside_unsealed(binary, &aws, &stubs(binary, &aws, &[two_hundred_megabytes()]), 11, &warm_free_memory);
}

pub fn round_trips(binary: &Path) {
    println!("stub, a sealed document and ten sealed files, 30 ms a reply");
    let aws = Aws::start();
    let [sealed, _] = stubs(binary, &aws, &small_files(10));
    aws.set_user_data(sealed);
    aws.intercept(|_, next| next().delay(REPLY));
    let agent = Agent::new(binary, &aws);
    let requests_by_pack = aws.log().len();
    agent.run(&["run"]).succeeds();
    assert_eq!(peers::made(agent.root.clone()).len(), 10);
    judge("round trips in sequence", longest_sequence(aws.log().split_off(requests_by_pack)).into(), 6.0);
}
