//! The helper that every other test trusts to keep the agent away from the real machine.

use nodeboot_testkit::{Agent, Aws};

use crate::BINARY;

#[test]
fn the_agent_always_gets_a_root_and_loopback_endpoints() {
    let aws = Aws::start();
    let agent = Agent::new(BINARY, &aws);
    for first in ["run", "status", "clean", "plan", "part-001"] {
        let command = agent.command(&[first]);
        let args: Vec<_> = command.get_args().collect();
        assert_eq!(args, [first, "--root", agent.root.path("").to_str().unwrap()]);
        let endpoints = command.get_envs();
        let endpoints = endpoints.filter(|(_, value)| *value == Some(aws.url().as_ref()));
        assert_eq!(endpoints.count(), 2);
    }
}
