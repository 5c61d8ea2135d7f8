//! What earlier releases stored still opens. The samples were written by those releases: never regenerate one.

use std::collections::BTreeSet;

use nodeboot_testkit::{Agent, Aws, Tree, repository, wait_until};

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

/// A disk as version 1 left it, after a power cut, with the AWS that it was booted against.
fn node_of_version_1(name: &str) -> (Aws, Agent) {
    let (aws, disk) = (Aws::start(), sample(&format!("v1/{name}/disk")));
    let (agent, document) = (agent(&aws), sample("v1").read("node.yaml"));
    disk.files().iter().for_each(|path| drop(agent.root.write(path, disk.bytes(path))));
    aws.put_object("s3://nodes/node.yaml", document.clone());
    aws.put_parameter("/node", &document);
    aws.put_object("s3://nodes/key", aws.encrypt("a made-up key"));
    aws.set_user_data(sample("v1").bytes(&format!("{name}/user-data")));
    aws.set_lifecycle("InService", Some("InService"));
    (aws, agent)
}

fn calls(aws: &Aws) -> BTreeSet<String> {
    let call = |request: nodeboot_testkit::Request| {
        format!("{} {} {}", request.service(), request.operation(), request.path())
    };
    aws.log().into_iter().map(|exchange| call(exchange.request)).collect()
}

/// `calls` are those that version 1 made on the same reboot.
#[test]
fn after_an_upgrade_a_reboot_repeats_nothing_and_asks_nothing_new() {
    for (name, log) in [
        ("finished", "once\nboot\nfragile\npost\nboot\n"),
        ("from-ssm", "once\nboot\nfragile\npost\nboot\n"),
        ("failed", "once\nboot\nboot\nfragile\npost\n"),
        ("warm", "once\nboot\nfragile\nboot\npost\n"),
    ] {
        let (aws, agent) = node_of_version_1(name);
        agent.root.write("/mended", "");
        agent.root.write("/var/lib/etcd/data", "");

        agent.run(&["run", "--with-hooks"]).succeeds();

        assert_eq!([agent.root.read("/log").as_str(), &agent.root.read("/run/key")], [log, "a made-up key"], "{name}");
        let theirs = sample("v1").read(&format!("{name}/calls"));
        assert_eq!(calls(&aws).iter().find(|call| !theirs.lines().any(|line| line == *call)), None, "{name}");

        agent.run(&["apply", "--with-hooks"]).succeeds();
        assert_eq!(
            (agent.root.read("/log").as_str(), &agent.root.json("/var/lib/nodeboot/state.json")["version"]),
            (log, &2.into())
        );
        aws.set_user_data(sample("v1").read(&format!("{name}/user-data")) + "proxy: null\n");
        agent.run(&["run"]).succeeds();
        assert!(
            agent.root.exists("/var/lib/etcd/data")
                && !agent.root.exists("/etc/systemd/system/kubelet.service.d/20-nodeboot-proxy.conf")
        );
        agent.run(&["clean"]).succeeds().prints("removed /etc/key");
    }
}

#[test]
fn a_node_that_version_1_left_in_a_warm_pool_goes_on_waiting() {
    let (aws, agent) = node_of_version_1("warm");
    aws.set_lifecycle("Warmed:Stopped", None);
    let running = agent.spawn(&["run", "--with-hooks"]);
    wait_until("the wait", || running.stderr().contains("until the instance leaves the warm pool"));
    assert!(!agent.root.read("/log").contains("post"));
    aws.set_lifecycle("Pending:Wait", Some("InService"));
    running.wait().succeeds();
}
