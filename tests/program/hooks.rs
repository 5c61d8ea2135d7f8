//! How hooks are run, stopped and reported.

use std::process::Command;

use nodeboot_testkit::{Agent, Aws, INSTANCE_ID, Outcome, scripts, wait_until};

use crate::{HEADER, agent, boot};

fn run_hooks(hooks: &str) -> (Agent, Outcome) {
    let aws = Aws::start();
    let agent = agent(&aws);
    let outcome = boot(&aws, &agent, &format!("hooks:\n{hooks}"));
    (agent, outcome)
}

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

fn signal(name: &str, pid: &str) {
    let mut kill = Command::new("bash");
    kill.args(["-c", r#"kill -"$0" "$1""#, name, pid.trim()]);
    Outcome::of(kill).succeeds();
}

/// Starts three processes, and writes their IDs to the files 1, 2 and 3: a plain child, one that ignores SIGTERM,
/// and one that has left both its group and its parent.
const FAMILY: &str = "sleep 300 & echo $! > 1; (trap '' TERM; sleep 300) & echo $! > 2; \
                      (setsid sleep 300 & echo $! > 3)";

#[test]
fn a_script_has_its_own_interpreter_or_bash_that_stops_at_an_error() {
    let (agent, outcome) = run_hooks(
        r##"  pre:
    - {name: own, run: "#!/bin/sh -u\r\necho $- > own\r\n"}
    - {name: argument, run: it's $(text), interpreter: [sh, -c, 'echo "$0" > argument']}
    - {name: stops, run: "[[ -n $BASH ]]\necho oops >&2\nfalse\ntouch past"}
  post: [{name: never, run: touch post}]"##,
    );
    outcome.exits(1).says("[stops] oops").says("the pre hook `stops` exited with status 1");
    assert!(agent.root.read("/own").contains('u'));
    assert_eq!(agent.root.read("/argument"), "it's $(text)\n");
    assert!(!agent.root.exists("/past") && !agent.root.exists("/post"));
    assert!(agent.root.exists("/run/nodeboot/hold"), "kubelet is kept down");
    let status = agent.status();
    assert_eq!(status["error"]["step"], "pre");
    assert!(status["error"]["message"].as_str().unwrap().ends_with("oops"));
    let states: Vec<_> = status["steps"].as_array().unwrap().iter().map(|step| step["state"].clone()).collect();
    assert_eq!(states, ["succeeded", "succeeded", "succeeded", "failed", "skipped", "skipped", "skipped", "succeeded"]);
}

#[test]
fn facts_arrive_as_environment_and_never_in_the_text() {
    let (agent, outcome) = run_hooks(
        "  post: [{name: a, run: 'echo $NODEBOOT_INSTANCE_ID $NODEBOOT_INSTANCE_LIFECYCLE {{ .Instance }} > $NODEBOOT_ROOT/out'}]",
    );
    outcome.succeeds();
    assert_eq!(agent.root.read("/out"), format!("{INSTANCE_ID} on-demand {{{{ .Instance }}}}\n"));
    assert!(!agent.root.exists("/run/nodeboot/hold"));
}

#[test]
fn a_hook_that_fails_or_times_out_is_stopped_with_its_children() {
    for (ending, cause) in [("exit 3", "exited with status 3"), ("sleep 300", "timed out after 3s")] {
        let (agent, outcome) = run_hooks(&format!("  pre: [{{name: a, timeout: 3s, run: \"{FAMILY}; {ending}\"}}]"));
        outcome.exits(1).says(cause);
        for child in ["/1", "/2", "/3"] {
            assert!(!is_alive(&agent.root.read(child)), "{child} lives on after `{ending}`");
        }
    }
}

#[test]
fn a_hook_is_stopped_with_the_agent() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.set_user_data(format!("{HEADER}hooks: {{pre: [{{name: a, run: \"{FAMILY}; touch ready; sleep 300\"}}]}}"));
    let running = agent.spawn(&["run", "--with-hooks"]);
    wait_until("the hook", || agent.root.exists("/ready"));
    signal("TERM", &running.id().to_string());
    running.wait().exits(-1);
    assert!(!["/1", "/2", "/3"].iter().any(|child| is_alive(&agent.root.read(child))));
}

#[test]
fn a_daemon_neither_hangs_the_boot_nor_dies_with_it() {
    let daemon = "(for _ in {1..1200}; do echo tick; echo >> ticks; sleep 0.1; done) & echo $! > daemon";
    let (agent, outcome) = run_hooks(&format!(
        "  pre: [{{name: a, run: '{daemon}; touch ticks'}}, {{name: b, run: 'false', onFailure: continue}}]"
    ));
    outcome.succeeds();
    let ticks = agent.root.read("/ticks").len();
    let pid = agent.root.read("/daemon");
    wait_until("the daemon to print again", || agent.root.read("/ticks").len() > ticks + 2);
    signal("KILL", &pid);
}

#[test]
fn retries_and_continue() {
    let (agent, outcome) = run_hooks(
        "  pre:
    - {name: flaky, retries: 3, run: 'echo >> tries; [ $(wc -l < tries) = 2 ]'}
    - {name: optional, run: exit 9, onFailure: continue}
    - {name: last, run: touch last}",
    );
    outcome.succeeds();
    assert_eq!(agent.root.read("/tries"), "\n\n");
    let hooks = agent.status()["steps"][3]["hooks"].clone();
    assert_eq!([&hooks[0]["state"], &hooks[1]["state"], &hooks[2]["state"]], ["succeeded", "failed", "succeeded"]);
    agent
        .run(&["status"])
        .succeeds()
        .prints("warning: going on, although the pre hook `optional` exited with status 9");
}

#[test]
fn failure_hooks_learn_the_cause_even_when_an_include_is_missing() {
    let aws = Aws::start();
    let agent = agent(&aws).impatient();
    let hooks =
        "[{name: broken, run: 'false'}, {name: collect, run: 'echo $NODEBOOT_FAILED_STEP $NODEBOOT_ERROR > why'}]";
    boot(&aws, &agent, &format!("include: [{{source: s3://nodes/gone}}]\nhooks: {{failure: {hooks}}}")).exits(1);
    let why = agent.root.read("/why");
    assert!(why.starts_with("load ") && why.contains("s3://nodes/gone"), "{why}");
    agent.run(&["status"]).exits(1).prints("failed in the load step").prints("collect");
}

#[test]
fn in_a_folder_hooks_wait_for_with_hooks() {
    let aws = Aws::start();
    let agent = agent(&aws);
    aws.set_user_data(format!("{HEADER}hooks: {{pre: [{{name: a, run: touch ran}}]}}"));
    agent.run(&["run"]).succeeds();
    assert_eq!(agent.status()["steps"][3]["state"], "skipped");
    assert!(!agent.root.exists("/ran"));
    agent.run(&["run", "--with-hooks"]).succeeds();
    assert!(agent.root.exists("/ran"));
}

#[test]
fn many_hooks_are_recorded_one_by_one_without_saving_the_whole_state() {
    let aws = Aws::start();
    let agent = agent(&aws);
    let hook = |number| match number {
        70 => "{name: cut, run: 'test -e cut || { touch cut; kill -KILL $PPID; }'},".to_owned(),
        _ => format!("{{name: h{number}, run: 'echo {number} $(cksum <var/lib/nodeboot/state.json) >>log'}},"),
    };
    let document = format!("hooks: {{pre: [{}]}}", String::from_iter((0..80).map(hook)));
    boot(&aws, &agent, &document).exits(-1);
    boot(&aws, &agent, &document).succeeds();
    boot(&aws, &agent, &document).succeeds();
    let log = agent.root.read("/log");
    let (numbers, states): (Vec<_>, std::collections::HashSet<_>) =
        log.lines().filter_map(|line| line.split_once(' ')).unzip();
    assert_eq!(numbers, Vec::from_iter((0..80).filter(|number| *number != 70).map(|number| number.to_string())));
    assert!(states.len() <= 4, "{states:?}");
    agent.run(&["run", "--with-hooks", "--force"]).succeeds();
    assert_eq!(agent.root.read("/log").lines().count(), 2 * 79);
}

#[test]
fn a_reboot_that_could_loop_or_lose_a_script_is_refused_and_a_folder_has_none() {
    let aws = Aws::start();
    let hook = "name: driver, run: touch one, reboot: true";
    let agent = agent(&aws);
    let stub = format!("#!/usr/bin/nodeboot\n{HEADER}hooks: {{pre: [{{{hook}}}, {{name: next, run: touch two}}]}}");
    for (user_data, fault) in [
        (format!("{HEADER}hooks: {{pre: [{{{hook}, when: boot}}]}}"), "would reboot on every boot"),
        (format!("{HEADER}hooks: {{failure: [{{{hook}}}]}}"), "a failure hook cannot have `reboot`"),
        (scripts(&[&stub, "#!/bin/sh\ntrue"]), "reboots before cloud-init has finished"),
        (scripts(&["#!/bin/sh\n/etc/eks/bootstrap.sh prod", &stub]), "reboots before cloud-init has finished"),
    ] {
        agent.run_with_input(&["validate", "-"], &user_data).exits(2).says(fault);
        aws.set_user_data(user_data);
        agent.run(&["run"]).exits(2).says(fault);
    }

    aws.set_user_data(scripts(&["#!/bin/sh\ntrue", &stub]));
    agent.run(&["plan"]).succeeds().prints("pre hook driver (then reboots)");
    agent.run(&["run", "--with-hooks"]).succeeds();
    assert!(agent.root.exists("/one") && agent.root.exists("/two"));
}

#[test]
fn a_failure_early_in_a_pipe_fails_the_hook() {
    let aws = Aws::start();
    boot(&aws, &agent(&aws), "hooks: {pre: [{name: a, run: '(exit 22) | sh'}]}").exits(1).says("exited with status 22");
    boot(&aws, &agent(&aws), "hooks: {pre: [{name: a, run: \"#!/bin/bash -e\\nfalse | sh\"}]}").succeeds();
}
