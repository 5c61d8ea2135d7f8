//! A rollout while instances come, go and stay away, and while another rollout runs.

use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use nodeboot_testkit::fleet::{Condition, document, instance_id};
use nodeboot_testkit::{Agent, DEADLINE, Outcome, Running, wait_until};

use super::{CHANNEL, SIGNED, Site, states, word};
use crate::BINARY;

fn with_lifecycle_hook(word: &str) -> String {
    document(word) + "report: [{type: lifecycleHook, hook: launch}]\n"
}

#[test]
fn a_node_that_cannot_be_reached_is_named_and_keeps_the_revision_from_being_current() {
    let site = Site::with_nodes(5);
    let absent = [(0, Condition::Offline), (2, Condition::Silent), (3, Condition::Unmanaged)];
    for (number, condition) in absent {
        site.fleet.set(number, condition);
    }
    site.pack("two");

    let outcome = site.roll_out(&[]).exits(1).prints("2 updated, 3 unreachable").prints("DeliveryTimedOut");

    assert!(absent.iter().all(|(number, _)| outcome.stdout.contains(&format!("{} unreachable", instance_id(*number)))));
    assert_eq!((site.words(), site.revisions()), ("one two one one two".into(), "- one two".into()));

    for (number, _) in absent {
        site.fleet.set(number, Condition::Online);
    }
    site.roll_out(&[]).succeeds().prints("5 updated");
    assert_eq!((site.words(), site.revisions()), (["two"; 5].join(" "), "one two -".into()));
}

#[test]
fn a_canary_that_falls_silent_is_a_failure() {
    let site = Site::with_nodes(2);
    site.fleet.set(0, Condition::Silent);
    site.pack("two");
    assert_eq!(
        (states(&site.roll_out(&["--json"]).exits(1)), site.words()),
        ("failed untouched".into(), "one one".into())
    );
}

#[test]
fn a_node_that_is_lost_before_the_way_back_is_not_called_rolled_back() {
    let site = Site::with_nodes(2);
    site.nodes[1].root.write("/rejects-two", "");
    site.fleet.before_next_script(1, |fleet| fleet.set(0, Condition::Silent));
    site.pack("two");
    let outcome = site.roll_out(&["--json"]).exits(1);
    assert_eq!((states(&outcome), site.words()), ("notRolledBack failed".into(), "two one".into()));
}

#[test]
fn nodes_that_are_terminated_midway_are_no_failure_and_no_success() {
    let site = Site::with_nodes(6);
    // Node 4 goes before its turn, node 1 before it reports its result, and node 3 as the shutdown kills its script.
    site.fleet.before_next_script(1, |fleet| {
        fleet.set(1, Condition::Terminated);
        fleet.set(4, Condition::Terminated);
    });
    site.fleet.add(3, |_| Outcome { code: 143, stdout: String::new(), stderr: String::new(), elapsed: Duration::ZERO });
    site.fleet.before_next_script(3, |fleet| fleet.set(3, Condition::Terminated));
    site.pack("two");

    let outcome = site.roll_out(&["--json"]).succeeds();

    assert_eq!(states(&outcome), "updated terminated updated terminated terminated updated");
    assert_eq!((word(&site.nodes[5]), site.revisions()), ("two".into(), "one two -".into()));
}

#[test]
fn a_canary_that_is_gone_when_it_is_sent_to_makes_way_for_another() {
    let site = Site::with_nodes(3);
    site.pack("two");
    let fleet = site.fleet.clone();
    site.aws.intercept(move |request, next| {
        if request.operation() == "SendCommand" {
            fleet.set(0, Condition::Terminated);
        }
        next()
    });
    assert_eq!(states(&site.roll_out(&["--canaries", "2", "--json"]).succeeds()), "terminated updated updated");
}

#[test]
fn a_revision_under_which_canaries_keep_going_away_has_failed() {
    let site = Site::with_nodes(3);
    for number in 0..3 {
        site.fleet.before_next_script(number, move |fleet| fleet.set(number, Condition::Terminated));
    }
    site.pack("two");
    assert_eq!(states(&site.roll_out(&["--json"]).exits(1).prints("went away")), "failed failed untouched");
}

#[test]
fn a_node_that_waits_in_a_warm_pool_is_no_canary() {
    let site = Site::with_nodes(0);
    site.aws.set_user_data(site.pack_with(&with_lifecycle_hook("two"), &SIGNED).succeeds().stdout);
    site.workstation.run(&["rollout", CHANNEL, "--new-nodes-only"]).succeeds();
    let nodes = [Agent::new(BINARY, &site.aws).with_reports().into(), site.launch(), site.launch()];
    for (number, node) in nodes.iter().enumerate() {
        site.fleet.add_node(number, node);
    }
    site.aws.set_lifecycle("Warmed:Pending:Wait", Some("Warmed:Running"));
    let _waiting = nodes[0].spawn(&["run", "--with-hooks"]);
    wait_until("the pool", || site.aws.lifecycle_state().unwrap() == "Warmed:Pending:Proceed");
    site.pack_with(&with_lifecycle_hook("bad"), &SIGNED).succeeds();

    let outcome = site.roll_out(&["--json"]).exits(1).says(&format!("first on {}", instance_id(1)));

    assert_eq!((states(&outcome), word(&nodes[0])), ("rolledBack failed untouched".into(), "two".into()));
}

#[test]
fn nodes_that_are_launched_midway_are_taken_once_they_can_be() {
    let site = Site::with_nodes(2);
    let booted = site.blank();
    let booting = site.blank();
    let late = [booted.clone(), booting.clone()];
    site.fleet.before_next_script(1, move |fleet| {
        late[0].run(&["run", "--with-hooks"]).succeeds();
        for (number, node) in (2..).zip(&late) {
            fleet.add_node(number, node);
            fleet.launch_now(number);
        }
        fleet.set(2, Condition::Unmanaged);
    });
    site.pack("two");

    let running = site.begin_rollout(&["--json"]);
    wait_until("the wait", || running.stderr().contains("waiting for 2 new instances"));
    assert_eq!((word(&booted), site.revisions()), ("one".into(), "one two -".into()));
    site.fleet.set(2, Condition::Online);
    booting.run(&["run", "--with-hooks"]).succeeds();

    assert_eq!(states(&running.wait().succeeds()), ["updated"; 4].join(" "));
    assert_eq!([word(&booted), word(&booting)], ["two", "two"]);
}

#[test]
fn a_node_in_a_stopped_warm_pool_holds_nothing_up_and_takes_the_revision_as_it_leaves() {
    let site = Site::with_nodes(1);
    site.aws.set_user_data(site.pack_with(&with_lifecycle_hook("warm"), &SIGNED).succeeds().stdout);
    site.roll_out(&[]).succeeds();
    site.aws.set_lifecycle("Warmed:Pending:Wait", Some("Warmed:Stopped"));
    let pooled = Agent::new(BINARY, &site.aws).with_reports().into();
    site.fleet.add_node(1, &pooled);
    let warming = pooled.spawn(&["run", "--with-hooks"]);
    wait_until("the pool", || site.aws.lifecycle_state().unwrap() == "Warmed:Pending:Proceed");
    warming.kill();
    site.fleet.set(1, Condition::Stopped);
    site.pack_with(&with_lifecycle_hook("two"), &SIGNED).succeeds();

    site.roll_out(&["--canaries", "0"]).succeeds().prints(&format!("{} stopped\n1 updated, 1 stopped", instance_id(1)));
    assert_eq!(word(&pooled), "warm");

    site.aws.set_lifecycle("Pending:Wait", Some("InService"));
    crate::power_cycle(&pooled);
    pooled.run(&["run", "--with-hooks"]).succeeds();
    assert!(word(&pooled) == "two" && !pooled.root.exists("/etc/app/only-warm"));
}

#[test]
fn a_stopped_node_that_holds_up_run_commands_queue_is_gone_round() {
    let site = Site::with_nodes(3);
    site.fleet.let_absent_nodes_hold_their_turn();
    site.fleet.set(0, Condition::Stopped);
    site.pack("two");
    assert_eq!(states(&site.roll_out(&["--timeout", "15s", "--json"]).succeeds()), "stopped updated updated");
}

#[test]
fn a_node_on_another_channel_is_no_canary_takes_nothing_and_is_not_counted() {
    let site = Site::with_nodes(3);
    let other = |word| site.pack_with(&document(word), &["--channel", "other", "--sign", "release"]).succeeds().stdout;
    site.nodes[0].run_with_input(&["apply", "-"], other("theirs")).succeeds();
    other("next");
    site.workstation.run(&["rollout", &CHANNEL.replace("workers", "other"), "--new-nodes-only"]).succeeds();
    let before = site.nodes[0].root.read("/var/lib/nodeboot/status.json");

    site.pack("bad");
    assert_eq!(states(&site.roll_out(&["--json"]).exits(1)), "otherChannel failed untouched");
    site.pack("two");
    assert_eq!(states(&site.roll_out(&["--json"]).succeeds()), "otherChannel updated updated");

    assert_eq!(site.words(), "theirs two two");
    assert_eq!(site.nodes[0].root.read("/var/lib/nodeboot/status.json"), before);
}

/// A rollout of `two` over four nodes, which has reached the first two. It goes on when the sender is dropped.
fn halfway() -> (Site, Running, Sender<()>) {
    let site = Site::with_nodes(4);
    site.pack("two");
    let (arrive, arrived) = channel();
    let (gate, opened) = channel::<()>();
    site.fleet.before_next_script(2, move |_| {
        arrive.send(()).unwrap();
        opened.recv_timeout(DEADLINE).ok();
    });
    let running = site.begin_rollout(&["--json"]);
    arrived.recv_timeout(DEADLINE).unwrap();
    (site, running, gate)
}

/// `rollout` handles no signal, so this is what Ctrl-C does to it.
fn interrupt(running: Running) {
    assert_eq!(running.kill().code, -1);
}

#[test]
fn of_two_rollouts_at_once_the_later_one_takes_over() {
    let (site, first, gate) = halfway();
    site.pack("three");
    let second = site.begin_rollout(&["--json"]);
    wait_until("the second claim", || second.stderr().contains("rolling out three"));
    drop(gate);

    let first = first.wait().exits(1);
    let second = second.wait().succeeds();

    assert_eq!(first.json()["state"], "superseded");
    assert_eq!(
        (states(&first), states(&second)),
        ("updated updated untouched untouched".into(), ["updated"; 4].join(" "))
    );
    assert_eq!((site.words(), site.revisions()), (["three"; 4].join(" "), "one three -".into()));
    assert_eq!(site.nodes[2].root.read("/had"), "one\nthree\n");
}

#[test]
fn a_second_run_finishes_after_a_ctrl_c() {
    let (site, running, gate) = halfway();
    interrupt(running);
    drop(gate);
    wait_until("Run Command", || site.fleet.is_idle());
    assert_eq!(site.revisions(), "- one two");

    site.roll_out(&[]).succeeds().says("an earlier rollout has not ended").prints("4 updated");

    assert_eq!(site.revisions(), "one two -");
    assert!(site.nodes.iter().all(|node| node.root.read("/had") == "one\ntwo\n"));
}

#[test]
fn a_second_run_that_fails_also_takes_back_what_the_first_had_changed() {
    let (site, running, gate) = halfway();
    interrupt(running);
    site.pack("bad");
    let second = site.begin_rollout(&["--json"]);
    wait_until("the second claim", || second.stderr().contains("rolling out bad"));
    drop(gate);

    assert_eq!(states(&second.wait().exits(1)), "failed rolledBack untouched untouched");
    assert_eq!(site.words(), ["one"; 4].join(" "));
}
