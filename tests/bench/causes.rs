//! How long the cause of a fault takes to reach S3.

use std::path::Path;
use std::time::Duration;

use crate::boot::baked;
use crate::faults::*;
use crate::measure::judge;

/// The agent meets a missing sandbox image only as a Node that is not Ready, and a loader that is denied not at all.
const MET_BY_THE_AGENT: [Fault; 11] = [
    WRONG_CA,
    NO_ROUTE,
    NO_DNS,
    DEAD_PROXY,
    UNAUTHORIZED,
    EXPIRED_CERTIFICATE,
    WRONG_CLOCK,
    DENIED_BUCKET,
    DENIED_KEY,
    HUNG_HOOK,
    PANIC,
];

pub fn until_stored(binary: &Path) {
    println!("from the start of the step that meets a fault, until a report in S3 names its cause");
    let time = |fault: &Fault| {
        let rig = baked(binary);
        let (user_data, _kept) = (fault.cause)(&rig);
        rig.aws.set_user_data(user_data);
        rig.power_on();
        let report = await_cause(&rig, fault);
        let name = report["error"]["step"].as_str().or(report["underWay"]["step"].as_str());
        let step = report["steps"].as_array().unwrap().iter().find(|step| step["name"].as_str() == name).unwrap();
        let run_began = humantime::parse_rfc3339(report["startedAt"].as_str().unwrap()).unwrap();
        let step_began = run_began + Duration::from_millis(step["startMs"].as_u64().unwrap());
        step_began.elapsed().unwrap().as_secs_f64()
    };
    let mut slowest = 0.0_f64;
    for fault in MET_BY_THE_AGENT {
        let seconds = time(&fault);
        println!("{:<24} {seconds:>5.1} s", fault.name);
        slowest = slowest.max(seconds);
    }
    judge("the slowest, in seconds", slowest, 15.0);
}
