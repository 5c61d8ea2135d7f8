//! What earlier releases stored still opens. The samples were written by those releases: never regenerate one.

use nodeboot_testkit::{Aws, Tree, repository};

use crate::agent;

fn sample(version: &str) -> Tree {
    Tree::at(repository("tests/program/stored").join(version))
}

#[test]
fn a_node_with_state_of_version_1_reboots_without_its_configuration() {
    let (aws, sample) = (Aws::start(), sample("v1"));
    let agent = agent(&aws);
    for path in sample.files().iter().filter(|path| path.starts_with("/state/")) {
        agent.root.write(&path.replace("/state/", "/var/lib/nodeboot/"), sample.bytes(path));
    }
    agent.run(&["status"]).succeeds().prints("succeeded in");
    aws.set_user_data(sample.bytes("user-data"));
    agent.run(&["run", "--with-hooks"]).succeeds();

    assert_eq!(agent.root.read("/log"), "boot https://api.prod.example http://proxy.example:3128\n");
    assert_eq!((agent.root.read("/run/app/plain").as_str(), agent.root.mode("/run/app/plain")), ("plain", 0o640));
    assert_eq!((agent.root.read("/run/token").as_str(), agent.root.mode("/run/token")), ("a made-up token", 0o600));
    assert_eq!((agent.root.read("/run/link").as_str(), agent.root.mode("/run/app")), ("plain", 0o750));
    assert!(aws.object("s3://nodes/status.json").is_some());
    agent.run(&["clean"]).succeeds().prints("removed /run/token");
}

#[test]
fn a_sealed_file_of_version_1_opens() {
    let aws = Aws::start();
    let agent = agent(&aws).with_credentials();
    agent.work.write("key.enc", sample("v1").bytes("sealed.enc"));
    agent.run(&["unseal", "key.enc"]).succeeds();
    assert_eq!(agent.work.read("key"), "a made-up key\n");
}
