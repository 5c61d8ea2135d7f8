//! What a channel costs a boot, and what a rollout costs a workstation and Run Command.

use std::path::Path;
use std::time::Duration;

use nodeboot_testkit::fleet::{Fleet, TAG, document};
use nodeboot_testkit::{Agent, Aws, Outcome, tool};
use serde_json::json;

use crate::downloads::{REPLY, longest_sequence};
use crate::measure::judge;

const CHANNEL: &str = "--channel workers --sign release";

fn pack(binary: &Path, aws: &Aws, word: &str, options: &str) -> String {
    let here = Agent::new(binary, aws).with_credentials();
    here.work.write("workers.yaml", document(word));
    let line = format!("pack workers.yaml --to s3://nodes/prod --key alias/nodes {options}");
    here.run(&Vec::from_iter(line.split_whitespace())).succeeds().stdout
}

pub fn round_trips(binary: &Path) {
    println!("a sealed folder, from a pinned stub and from a channel, 30 ms a reply");
    let [pinned, followed] = ["", CHANNEL].map(|options| {
        let aws = Aws::start();
        aws.set_user_data(pack(binary, &aws, "one", options));
        let before = aws.log().len();
        aws.intercept(|_, next| next().delay(REPLY));
        let took = Agent::new(binary, &aws).run(&["run"]).succeeds().elapsed;
        let log = aws.log().split_off(before);
        let requests = log.len();
        let trips = longest_sequence(log);
        println!("{requests} requests, {trips} in sequence, in {} ms", took.as_millis());
        f64::from(trips)
    });
    judge("more round trips in sequence", followed - pinned, 1.0);
}

pub fn large_rollout(binary: &Path) {
    println!("a rollout over simulated nodes, whose output fills all that Run Command keeps");
    let [(few_calls, _), (calls, mib)] = [500, 5_000].map(|nodes| roll_out(binary, nodes));
    judge("calls for ten times the nodes, as a multiple", calls / few_calls, 10.0);
    judge("MiB", mib, 100.0);
}

/// The calls, and the peak of memory in MiB. The stand-in refuses any call that is past one of the API's limits.
fn roll_out(binary: &Path, nodes: usize) -> (f64, f64) {
    let aws = Aws::start();
    let fleet = Fleet::behind(&aws);
    for number in 0..nodes {
        fleet.add(number, simulated);
    }
    for word in ["one", "two"] {
        pack(binary, &aws, word, CHANNEL);
    }
    let before = aws.log().len();
    let time = tool("time").join("bin/time");
    let here = Agent::new(binary, &aws).with_credentials().deadline(Duration::from_secs(600));
    let here = here.under(&[time.to_str().unwrap(), "--format=%M", "--output=peak"]);

    let outcome = here.run(&["rollout", "s3://nodes/prod/channels/workers", "--tag", TAG]).succeeds();

    let took = outcome.prints(&format!("{nodes} updated\n")).elapsed;
    let log = aws.log().split_off(before);
    let mib = here.work.read("peak").trim().parse::<f64>().unwrap() / 1024.0;
    let ssm_calls = log.iter().filter(|call| call.request.service() == "ssm");
    let times = Vec::from_iter(ssm_calls.map(|call| call.arrived));
    let in_a_second = |from| times.iter().filter(|time| (from..from + Duration::from_secs(1)).contains(*time)).count();
    println!(
        "{nodes} nodes, {} at a time: {} calls, at most {} a second to Systems Manager; {:.1} s, {mib:.1} MiB",
        fleet.most_at_once(),
        log.len(),
        times.iter().copied().map(in_a_second).max().unwrap(),
        took.as_secs_f64()
    );
    (log.len() as f64, mib)
}

/// The script ends with the rollout's ID.
fn simulated(script: &str) -> Outcome {
    let rollout: u64 = script.rsplit(' ').next().unwrap().parse().unwrap();
    let stdout = format!("{}\n", json!({"rollout": rollout, "outcome": "applied"}));
    Outcome { code: 0, stdout, stderr: "a line of the log\n".repeat(200), elapsed: Duration::ZERO }
}
