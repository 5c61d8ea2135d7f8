//! Rollouts over one booted node and fifty whose root is a folder.
//! S3 and KMS are moto, under the policy that `plan --iam` prints.

use std::sync::Arc;
use std::time::Duration;

use nodeboot_testkit::fleet::{Fleet, TAG, document, instance_id};
use nodeboot_testkit::{Agent, Aws, Moto, Outcome};

use crate::rig::{Rig, sh};

const BINARY: &str = env!("CARGO_BIN_EXE_nodeboot");
const FOLDERS: usize = 50;
/// The real node comes first, so it is the canary, and this folder is the 30th node.
const FRAGILE: usize = 28;

fn count(outcome: &Outcome, state: &str) -> usize {
    outcome.json()["nodes"].as_array().unwrap().iter().filter(|node| node["state"] == state).count()
}

#[test]
fn a_fleet_takes_a_good_revision_and_is_spared_two_bad_ones() {
    let rig = Rig::new();
    let moto = Moto::start();
    let fleet = Fleet::behind(&rig.aws);
    moto.create_signing_key("alias/release");
    let here = moto.workstation(BINARY).deadline(Duration::from_secs(900));
    let here = here.env("AWS_ENDPOINT_URL_SSM", rig.aws.url()).env("AWS_ENDPOINT_URL_EC2", rig.aws.url());
    let pack = |word: &str| {
        here.work.write("workers.yaml", document(word));
        let options = "--to s3://nodes/prod --key alias/nodes --channel workers --sign alias/release";
        let mut args = vec!["pack", "workers.yaml"];
        args.extend(options.split(' '));
        here.run(&args).succeeds().stdout
    };
    let stub = pack("one");
    let roll_out = |word: &str| {
        assert_eq!(pack(word), stub);
        here.run(&["rollout", "s3://nodes/prod/channels/workers", "--tag", TAG, "--json"])
    };

    let policy = here.run_with_input(&["plan", "--iam", "--config", "-"], &stub).succeeds().stdout;
    moto.give_role(&rig.aws, &policy);
    let imds = Aws::start();
    imds.edit_instance(|instance| *instance = rig.aws.instance());
    imds.set_user_data(stub.as_str());
    let launch = || {
        let node = Agent::new(BINARY, &imds).env("AWS_ENDPOINT_URL", moto.url());
        node.run(&["run", "--with-hooks"]).succeeds();
        Arc::new(node)
    };
    let nodes = Vec::from_iter((0..FOLDERS).map(|_| launch()));
    for (index, node) in nodes.iter().enumerate() {
        fleet.add_node(index + 1, node);
    }
    rig.bake_endpoint(&moto.url());
    rig.boot(format!("{stub}---\napiVersion: nodeboot/v1\nkind: Node\n{}", rig.bake_cluster()));
    rig.joined();
    let kubelet = rig.unit("kubelet", "MainPID");
    let endpoint = moto.url();
    fleet.add(0, move |script| sh(&format!("export AWS_ENDPOINT_URL={endpoint}\n{script}")));
    let all_have = |word: &str| {
        assert_eq!(rig.sh("cat /etc/app/word; ls /etc/app").stdout, format!("{word}only-{word}\nword\n"));
        let newcomer = launch();
        assert!(nodes.iter().chain([&newcomer]).all(|node| node.root.read("/etc/app/word") == word));
    };

    assert_eq!(count(&roll_out("two").succeeds(), "updated"), FOLDERS + 1);
    all_have("two");
    assert_eq!(fleet.most_at_once(), 5);

    let stopped = roll_out("bad").exits(1).prints("the app is down");
    assert_eq!(stopped.json()["nodes"][0]["state"], "failed");
    assert_eq!(count(&stopped, "untouched"), FOLDERS);
    assert!(nodes.iter().all(|node| node.root.read("/had") == "one\ntwo\n"));
    all_have("two");

    nodes[FRAGILE].root.write("/rejects-three", "");
    let taken_back = roll_out("three").exits(1).prints(&format!("three has failed on {}", instance_id(FRAGILE + 1)));
    // Rolled back are the 29 nodes before the fragile one, and the four that were in progress beside it.
    assert_eq!(["rolledBack", "failed", "untouched"].map(|state| count(&taken_back, state)), [33, 1, 17]);
    assert_eq!(nodes.iter().filter(|node| node.root.read("/had").contains("three")).count(), 33);
    all_have("two");

    let history = rig.sh("nodeboot history | awk 'NR > 1 {print $3, $5}'").stdout;
    assert_eq!(history, "one superseded\ntwo superseded\nbad failed:\nthree superseded\ntwo current\n");
    rig.ready_node();
    assert_eq!(rig.unit("kubelet", "MainPID"), kubelet);
}
