//! The agent is killed at seeded random moments. `NODEBOOT_TEST_KILLS=1000` makes it the long run.

use nodeboot_testkit::{Aws, Interruption, sha256};

use crate::{BINARY, HEADER, agent};

#[test]
fn at_any_moment_nothing_is_partial_and_the_next_run_finishes() {
    for boot in Interruption::both(BINARY) {
        kill_often(boot);
    }
}

/// A kill between the swap and the removal of the old file leaves that under the draft's name.
#[test]
fn a_records_draft_is_removed_by_a_run_that_has_no_reason_to_write_the_record() {
    let aws = Aws::start();
    aws.set_user_data(format!("{HEADER}files: [{{path: /etc/motd, content: new}}]"));
    let agent = agent(&aws);
    agent.run(&["run"]).succeeds();
    let clean = agent.root.files();
    for record in ["manifest.json", "state.json", "attempts.json"] {
        agent.root.write(&format!("/var/lib/nodeboot/.{record}.new"), "{}");
    }

    agent.run(&["run"]).succeeds();

    assert_eq!(agent.root.files(), clean);
}

fn kill_often(mut boot: Interruption) {
    let kills: u32 = std::env::var("NODEBOOT_TEST_KILLS").map_or(30, |count| count.parse().unwrap());
    let mut span = boot.clean_time;
    let mut killed = 0;
    for seed in 0..kills * 20 {
        let random = u16::from_str_radix(&sha256(seed.to_string())[..4], 16).unwrap();
        let fraction = f64::from(random) / 65536.0;
        let agent = boot.agent();
        let running = agent.spawn(boot.arguments);
        std::thread::sleep(span.mul_f64(fraction));
        // The span follows the machine's load, so that the moments stay spread over a whole boot.
        let was_killed = running.kill().code == -1;
        span = span.mul_f64(if was_killed { 1.02 } else { 0.85 });
        if was_killed {
            killed += 1;
        }
        boot.check_and_finish(&agent);
        if killed == kills {
            break;
        }
    }
    assert_eq!(killed, kills);
    println!("the step at which each run ended: {:?}", boot.steps_hit);
}
