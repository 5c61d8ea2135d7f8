//! A rollout over a fleet in which no instance comes or goes.

use std::time::Duration;

use nodeboot_testkit::Outcome;
use nodeboot_testkit::fleet::{TAG, document, instance_id};

use super::{CHANNEL, SIGNED, Site, states, word};
use crate::HEADER;

#[test]
fn a_good_revision_reaches_all_and_back_brings_the_previous_one() {
    let site = Site::with_nodes(5);
    site.roll_out(&["--back"]).exits(1).says("only one revision");
    site.pack("two");

    let outcome = site.roll_out(&["--canaries", "2", "--batch", "40%", "--json"]).succeeds();

    assert_eq!(states(&outcome), ["updated"; 5].join(" "));
    assert_eq!((&outcome.json()["state"], &outcome.json()["current"]), (&"succeeded".into(), &"two".into()));
    assert_eq!((site.words(), site.revisions()), (["two"; 5].join(" "), "one two -".into()));
    assert!(site.fleet.most_at_once() == 2 && site.contents()["rollout"].is_null());
    assert!(site.nodes.iter().all(|node| !node.root.exists("/etc/app/only-one")));

    site.roll_out(&["--back"]).succeeds().prints("5 updated\none is current");
    assert_eq!((site.words(), site.revisions()), (["one"; 5].join(" "), "two one -".into()));
}

#[test]
fn a_failure_stops_at_the_canary_or_is_taken_back_from_the_rest() {
    let site = Site::with_nodes(4);
    site.pack("bad");
    let cause = format!("{} failed: check: ", instance_id(0));
    site.roll_out(&[]).exits(1).prints(&cause).prints("the app is down").prints("1 failed, 3 untouched");
    assert!(site.nodes[1..].iter().all(|node| node.root.read("/had") == "one\n"));

    site.pack("two");
    site.nodes[2].root.write("/rejects-two", "");
    let outcome = site.roll_out(&["--json"]).exits(1);

    assert_eq!(states(&outcome), "rolledBack rolledBack failed untouched");
    assert_eq!((site.words(), site.revisions()), (["one"; 4].join(" "), "- one two".into()));
    assert!(site.nodes.iter().all(|node| !node.root.exists("/etc/app/only-two")));
    assert_eq!(site.nodes[3].root.read("/had"), "one\n");
}

#[test]
fn a_node_goes_back_to_what_it_had_and_one_that_was_not_changed_stays() {
    let site = Site::with_nodes(3);
    site.release("two");
    site.pack("three");
    site.nodes[1].root.write("/rejects-three", "");
    site.roll_out(&[]).exits(1).prints("two stays current");
    assert_eq!(site.words(), "one one one");
}

#[test]
fn with_nothing_staged_it_rotates_secrets() {
    let site = Site::with_nodes(2);
    site.aws.put_parameter("/password", "the first");
    site.pack_with(&format!("{HEADER}files: [{{path: /password, source: 'ssm:///password'}}]"), &SIGNED).succeeds();
    site.roll_out(&[]).succeeds();
    let revisions = site.revisions();

    site.aws.put_parameter("/password", "the second");
    site.roll_out(&[]).succeeds().never_shows("the second");

    assert!(site.nodes.iter().all(|node| node.root.read("/password") == "the second"));
    assert_eq!(site.revisions(), revisions);
}

#[test]
fn a_dry_run_and_a_mistake_send_and_write_nothing() {
    let site = Site::with_nodes(2);
    site.pack("two");
    let before = site.object();

    let canary = format!("{} untouched: it would be a canary", instance_id(0));
    site.roll_out(&["--dry-run"]).succeeds().prints(&canary).prints("two would go to 2 instances");
    site.roll_out(&["--dry-run", "--new-nodes-only"]).succeeds().prints("two would be current");
    site.roll_out(&["--tag", "team=typo"]).exits(1).says("no running instance has");
    site.roll_out(&["--tag", TAG].repeat(5)).exits(2).says("at most 5 tags");
    for wrong in [["--batch", "0"], ["--batch", "101%"], ["--canaries", "51"], ["--timeout", "3d"], ["--tag", "a=*"]] {
        site.roll_out(&wrong).exits(2).says(wrong[0]);
    }
    site.workstation.run(&["rollout", CHANNEL]).exits(2).says("--tag");
    site.workstation
        .run(&["rollout", "s3://nodes/prod/channels/none", "--tag", TAG])
        .exits(1)
        .says("there is no channel");

    assert!(site.object() == before && site.aws.requests("ssm").iter().all(|call| call.operation() != "SendCommand"));
}

#[test]
fn no_text_of_a_user_or_a_node_is_in_the_command() {
    const ODD: &str = "a b'\"$(touch ran)`touch ran`;é";
    let site = Site::with_nodes(0);
    let prefix = format!("s3://nodes/{ODD}");
    let tag = format!("team={ODD}");
    let pack = |word: &str| {
        site.workstation
            .work
            .write("odd.yaml", document(word).replace("echo the app is down", "echo \"\\$(touch ran)\""));
        site.workstation
            .run(&[&["pack", "odd.yaml", "--to", &prefix, "--key", "alias/nodes"], &SIGNED[..]].concat())
            .succeeds()
    };
    site.aws.set_user_data(pack("one").stdout);
    let node = site.launch();
    site.fleet.add_node(0, &node);
    site.fleet.retag(0, &tag);
    let roll_out = || site.workstation.run(&["rollout", &format!("{prefix}/channels/workers"), "--tag", &tag]);

    pack("two");
    roll_out().succeeds();
    pack("bad");
    roll_out().exits(1).prints("$(touch ran)");

    let sent = site.aws.requests("ssm").into_iter().filter(|call| call.operation() == "SendCommand");
    let mut scripts = Vec::from_iter(sent.map(|call| call.json()["Parameters"]["commands"].to_string()));
    assert!(scripts.len() >= 3 && word(&node) == "two" && !node.work.exists("ran"));
    // Less the numbers and the channel's hash, all of them are one fixed text.
    for script in &mut scripts {
        script.retain(|c| !c.is_ascii_hexdigit());
    }
    scripts.dedup();
    // "touch" and "workers" would have lost their hex digits too.
    assert!(scripts.len() == 1 && !scripts[0].contains("tou") && !scripts[0].contains("workr"), "{scripts:?}");
}

#[test]
fn a_long_cause_survives_the_cut_that_run_command_makes() {
    let site = Site::with_nodes(1);
    let noisy = "echo the real cause; for n in $(seq 15); do printf \"\\033[31m%0300d\\n\" 0; done; exit 1";
    site.pack_with(&format!("{HEADER}hooks: {{pre: [{{name: noisy, run: '{noisy}'}}]}}"), &SIGNED).succeeds();
    site.roll_out(&[]).exits(1).prints("failed: pre: ").prints("noisy").never_shows("no answer").never_shows("\x1b");
}

#[test]
fn only_a_nodes_own_answer_to_this_rollout_is_a_success() {
    let site = Site::with_nodes(1);
    site.pack("two");
    let in_time = Duration::ZERO;
    for (stdout, elapsed, why) in [
        ("", in_time, "it gave no answer"),
        (r#"{"rollout": 1, "outcome": "applied"}"#, in_time, "it gave no answer"),
        ("", Duration::from_secs(3600), "ExecutionTimedOut"),
    ] {
        site.fleet.add(1, move |_| Outcome { code: 0, stdout: stdout.into(), stderr: String::new(), elapsed });
        let outcome = site.roll_out(&["--json"]).exits(1).prints(why);
        assert_eq!((states(&outcome), site.revisions()), ("rolledBack failed".into(), "- one two".into()));
    }
}
