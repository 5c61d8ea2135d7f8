//! What earlier releases stored still opens. The samples were written by those releases: never regenerate one.

use std::collections::BTreeSet;

use nodeboot_testkit::fleet::{Fleet, TAG};
use nodeboot_testkit::{Agent, Aws, Request, Tree, repository, wait_until};

use crate::agent;

fn sample(version: &str) -> Tree {
    Tree::at(repository("tests/program/stored").join(version))
}

#[test]
fn a_node_with_state_of_version_1_reboots_without_its_configuration() {
    let aws = Aws::start();
    let sample = sample("v1");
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

const VERSIONS: [&str; 3] = ["v1", "v2", "v3"];

/// A disk as that version left it after a power cut, with the AWS that it was booted against.
/// Every version was booted from version 1's document.
fn stored_node(version: &str, name: &str) -> (Aws, Agent) {
    let aws = Aws::start();
    let disk = sample(&format!("{version}/{name}/disk"));
    let agent = agent(&aws);
    let document = sample("v1").read("node.yaml");
    for path in disk.files() {
        agent.root.write(&path, disk.bytes(&path));
    }
    aws.put_object("s3://nodes/node.yaml", document.clone());
    aws.put_parameter("/node", &document);
    aws.put_object("s3://nodes/key", aws.encrypt("a made-up key"));
    aws.set_user_data(sample(version).bytes(&format!("{name}/user-data")));
    aws.set_lifecycle("InService", Some("InService"));
    (aws, agent)
}

fn calls(aws: &Aws) -> BTreeSet<String> {
    let call = |request: Request| format!("{} {} {}", request.service(), request.operation(), request.path());
    aws.log().into_iter().map(|exchange| call(exchange.request)).collect()
}

/// `calls` are those that version 1 made on the same reboot. Only the metadata service may be asked more,
/// and S3 by a node that leaves a warm pool, which looks for changes.
#[test]
fn after_an_upgrade_a_reboot_repeats_nothing_and_asks_nothing_new() {
    let situations = [
        ("finished", "once\nboot\nfragile\npost\nboot\n"),
        ("from-ssm", "once\nboot\nfragile\npost\nboot\n"),
        ("failed", "once\nboot\nboot\nfragile\npost\n"),
        ("warm", "once\nboot\nfragile\nboot\npost\n"),
    ];
    for (version, (name, log)) in VERSIONS.into_iter().flat_map(|version| situations.map(|each| (version, each))) {
        let (aws, agent) = stored_node(version, name);
        agent.root.write("/mended", "");
        agent.root.write("/var/lib/etcd/data", "");

        agent.run(&["run", "--with-hooks"]).succeeds();

        assert_eq!(
            [agent.root.read("/log").as_str(), &agent.root.read("/run/key")],
            [log, "a made-up key"],
            "{version} {name}"
        );
        let old_calls = sample("v1").read(&format!("{name}/calls"));
        let is_allowed = |call: &str| call.starts_with("imds ") || (name == "warm" && call.starts_with("s3 GET "));
        let is_new = |call: &&String| !is_allowed(call) && !old_calls.lines().any(|line| line == *call);
        assert_eq!(calls(&aws).iter().find(is_new), None, "{version} {name}");

        agent.run(&["apply", "--with-hooks"]).succeeds();
        let state = agent.root.json("/var/lib/nodeboot/state.json");
        assert_eq!((agent.root.read("/log").as_str(), &state["version"]), (log, &3.into()));
        agent.run(&["history"]).succeeds().prints("current").never_shows("superseded");
        aws.set_user_data(sample(version).read(&format!("{name}/user-data")) + "proxy: null\n");
        agent.run(&["run"]).succeeds();
        assert!(
            agent.root.exists("/var/lib/etcd/data")
                && !agent.root.exists("/etc/systemd/system/kubelet.service.d/20-nodeboot-proxy.conf")
        );
        agent.run(&["clean"]).succeeds().prints("removed /etc/key");
    }
}

#[test]
fn a_node_that_was_left_in_a_warm_pool_goes_on_waiting() {
    for version in VERSIONS {
        let (aws, agent) = stored_node(version, "warm");
        aws.set_lifecycle("Warmed:Stopped", None);
        let running = agent.spawn(&["run", "--with-hooks"]);
        wait_until("the wait", || running.stderr().contains("until the instance leaves the warm pool"));
        assert!(!agent.root.read("/log").contains("post"));
        aws.set_lifecycle("Pending:Wait", Some("InService"));
        running.wait().succeeds();
    }
}

#[test]
fn a_layer_and_a_secret_in_the_user_data_outlast_an_upgrade_and_a_changed_document() {
    for version in ["v2", "v3"] {
        let (aws, agent) = stored_node(version, "layered");
        let document = sample("v1").read("node.yaml");
        aws.put_object("s3://nodes/node.yaml", document.replace("echo boot", "echo changed"));

        agent.run(&["run", "--with-hooks"]).succeeds();
        assert_eq!(
            [agent.root.read("/log"), agent.root.read("/run/inline")],
            ["once\nboot\nfragile\npost\nboot\n", "a made-up secret"]
        );

        aws.put_object("s3://nodes/node.yaml", document);
        agent.run_with_input(&["apply", "-"], format!("#!/usr/bin/nodeboot\n{}", crate::HEADER)).succeeds();
        assert!(!agent.root.exists("/etc/a"), "{version}");
        agent.run(&["rollback"]).succeeds();
        assert_eq!([agent.root.read("/etc/a"), agent.root.read("/etc/key")], ["layer", "a made-up key"], "{version}");
    }
}

/// Version 2 kept no copies to undo an apply with. It did record what it had written, so `--prune` can remove that.
#[test]
fn half_of_an_apply_that_was_killed_before_an_upgrade_can_be_removed() {
    for (version, is_taken_back) in [("v2", false), ("v3", true)] {
        let (_aws, agent) = stored_node(version, "cut");
        assert!(agent.root.exists("/etc/a"));
        agent.run(&["run"]).succeeds();
        assert_eq!(agent.root.exists("/etc/a"), !is_taken_back);
        agent.run(&["apply", "--prune"]).succeeds();
        assert!(!agent.root.exists("/etc/a") && !agent.root.exists("/var/lib/nodeboot/manifest.next.json"));
    }
}

/// `objects` is the bucket as that release's `pack` left it.
#[test]
fn the_stubs_of_earlier_releases_boot_and_need_only_the_folder_that_they_had() {
    for version in ["v1", "v3"] {
        let aws = Aws::start();
        let packed = sample(&format!("{version}/packed"));
        for path in packed.files() {
            if let Some(key) = path.strip_prefix("/objects/") {
                aws.put_object(&format!("s3://nodes/{key}"), packed.bytes(&path));
            }
        }
        aws.set_user_data(packed.bytes("stub"));
        let (node, here) = (agent(&aws), agent(&aws).with_credentials());

        node.run(&["run"]).succeeds();

        let written = ["/etc/motd", "/etc/key"].map(|path| (node.root.read(path), node.root.mode(path)));
        assert_eq!(written, [("hello\n".into(), 0o644), ("a made-up key\n".into(), 0o600)], "{version}");
        let policy = here.run_with_input(&["plan", "--iam", "--config", "-"], packed.bytes("stub"));
        policy.succeeds().prints(":::nodes/prod/sha256/*").never_shows("nodeboot:name");
    }
}

/// The channel's current revision is `two`, and `three` is staged. The node has `two`, and has had `one`.
#[test]
fn a_channel_of_version_1_and_its_node_go_on() {
    const CHANNEL: &str = "s3://nodes/prod/channels/workers";
    let aws = Aws::start();
    let stored = sample("v3/channel");
    let node = agent(&aws).into();
    let new = agent(&aws);
    let here = agent(&aws).with_credentials();
    let fleet = Fleet::behind(&aws);
    fleet.add_node(0, &node);
    for path in stored.files() {
        if let Some(key) = path.strip_prefix("/objects/") {
            aws.put_object(&format!("s3://nodes/{key}"), stored.bytes(&path));
        } else if let Some(on_disk) = path.strip_prefix("/disk") {
            node.root.write(on_disk, stored.bytes(&path));
        }
    }
    aws.set_user_data(stored.bytes("stub"));

    new.run(&["run"]).succeeds();
    node.run(&["run"]).succeeds();
    node.run(&["rollback"]).succeeds();
    assert_eq!([new.root.read("/etc/app/word"), node.root.read("/etc/app/word")], ["two", "one"]);

    aws.put_object(CHANNEL, stored.bytes("older-object"));
    node.run(&["apply"]).exits(1).says("which this node has seen");
    aws.put_object(CHANNEL, stored.bytes("objects/prod/channels/workers"));
    here.run(&["rollout", CHANNEL, "--tag", TAG]).succeeds();
    assert_eq!(node.root.read("/etc/app/word"), "three");
}
