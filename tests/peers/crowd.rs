//! A large scale-out against a service that throttles. It needs no peer, but is too much for a plain `cargo test`.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use nodeboot_testkit::{Agent, Aws, Reply};

use crate::BINARY;

const AGENTS: usize = 500;
const PER_SECOND: f64 = 100.0;
const PATIENCE: Duration = Duration::from_secs(600);

/// Holds every agent's first request until all have come, refuses them in one instant, and then admits `PER_SECOND`.
fn throttle(aws: &Aws) {
    let seen = Mutex::new(HashSet::new());
    let all_came = AtomicBool::new(false);
    let free_at = Mutex::new(Instant::now());
    let started = Instant::now();
    aws.intercept_first(usize::MAX, "s3", move |request, next| {
        let slow_down = Reply::s3_error(503, "SlowDown", "Please reduce your request rate.");
        if !all_came.load(SeqCst) {
            let mut seen = seen.lock().unwrap();
            seen.insert(request.access_key().unwrap().to_owned());
            all_came.store(seen.len() == AGENTS, SeqCst);
            drop(seen);
            while !all_came.load(SeqCst) && started.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(50));
            }
            return slow_down;
        }
        let now = Instant::now();
        let mut free_at = free_at.lock().unwrap();
        if *free_at > now + Duration::from_millis(200) {
            return slow_down;
        }
        *free_at = free_at.max(now) + Duration::from_secs_f64(1.0 / PER_SECOND);
        next()
    });
}

/// The pauses that an agent announced, in milliseconds.
fn pauses(log: &str) -> Vec<usize> {
    log.lines().filter_map(|line| line.split_once("trying again in ")?.1.split_once("ms")?.0.parse().ok()).collect()
}

#[test]
fn five_hundred_agents_all_finish_and_their_retries_spread_out() {
    let aws = Aws::start();
    throttle(&aws);
    aws.put_object("s3://b/k", "content");
    let stub = "fetch: {timeout: 10m, stallTimeout: 10m}\nfiles: [{path: /a, source: 's3://b/k'}]";
    aws.set_user_data(format!("apiVersion: nodeboot/v1\nkind: Node\n{stub}"));
    let numbered =
        |n| Agent::new(BINARY, &aws).with_credentials().env("AWS_ACCESS_KEY_ID", format!("AKIA{n}")).deadline(PATIENCE);
    let agents = Vec::from_iter((0..AGENTS).map(numbered));
    let running = Vec::from_iter(agents.iter().map(|agent| agent.spawn(&["run"])));
    let logs = running.into_iter().map(|agent| agent.wait().succeeds().stderr);
    let pauses_by_agent = Vec::from_iter(logs.map(|log| pauses(&log)));
    assert!(agents.iter().all(|agent| agent.root.read("/a") == "content"));

    // The first pauses lie between 50 and 100 ms: each tenth of that should hold about a tenth of the agents.
    let crowding = |tenth: usize| pauses_by_agent.iter().filter(|pauses| pauses[0] / 5 == 10 + tenth).count();
    assert!((0..10).map(crowding).all(|count| (AGENTS / 50..AGENTS / 4).contains(&count)));
    assert!(pauses_by_agent.iter().all(|pauses| pauses.iter().take(7).is_sorted()), "pauses must grow");
    let requests = aws.requests("s3").len();
    assert!(requests < 12 * AGENTS, "{requests} requests");

    let s3_calls = aws.log().into_iter().filter(|call| call.request.service() == "s3");
    let times = Vec::from_iter(s3_calls.filter_map(|call| call.replied));
    let (first, last) = (*times.iter().min().unwrap(), *times.iter().max().unwrap());
    let second = |n| times.iter().filter(|time| (**time - first).as_secs() == n).count();
    let by_second = Vec::from_iter((0..=(last - first).as_secs()).map(second));
    println!("{requests} requests in {:.1?}; by second: {by_second:?}", last - first);
}
