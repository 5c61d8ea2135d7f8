//! Channels and rollouts, with nodes in folders. tests/boot has a real node among fifty, and tests/peers real signatures.

mod forgeries;
mod node;
mod pack;
mod rollouts;
mod upsets;

use std::sync::Arc;

use nodeboot_testkit::fleet::{Fleet, TAG, document};
use nodeboot_testkit::{Agent, Aws, Outcome, Running};
use serde_json::Value;

use crate::BINARY;

const CHANNEL: &str = "s3://nodes/prod/channels/workers";
const PACK: [&str; 6] = ["pack", "workers.yaml", "--to", "s3://nodes/prod", "--key", "alias/nodes"];
const SIGNED: [&str; 4] = ["--channel", "workers", "--sign", "release"];

/// A channel whose current revision is `one`, and the nodes that have booted from it.
struct Site {
    aws: Aws,
    workstation: Agent,
    fleet: Fleet,
    nodes: Vec<Arc<Agent>>,
}

impl Site {
    fn with_nodes(count: usize) -> Self {
        let aws = Aws::start();
        let workstation = Agent::new(BINARY, &aws).with_credentials();
        let fleet = Fleet::behind(&aws);
        let mut site = Self { aws, workstation, fleet, nodes: Vec::new() };
        site.aws.set_user_data(site.pack("one").stdout);
        for number in 0..count {
            site.nodes.push(site.launch());
            site.fleet.add_node(number, &site.nodes[number]);
        }
        site
    }

    #[track_caller]
    fn pack(&self, word: &str) -> Outcome {
        self.pack_with(&document(word), &SIGNED).succeeds()
    }

    fn pack_with(&self, document: &str, options: &[&str]) -> Outcome {
        self.workstation.work.write("workers.yaml", document);
        self.workstation.run(&[&PACK, options].concat())
    }

    /// A node that has not booted yet.
    fn blank(&self) -> Arc<Agent> {
        Agent::new(BINARY, &self.aws).into()
    }

    #[track_caller]
    fn launch(&self) -> Arc<Agent> {
        let node = self.blank();
        node.run(&["run", "--with-hooks"]).succeeds();
        node
    }

    fn begin_rollout(&self, options: &[&str]) -> Running {
        self.workstation.spawn(&[&["rollout", CHANNEL, "--tag", TAG], options].concat())
    }

    fn roll_out(&self, options: &[&str]) -> Outcome {
        self.begin_rollout(options).wait()
    }

    /// Packs the revision `word` and makes it current, with no change to running nodes.
    #[track_caller]
    fn release(&self, word: &str) {
        self.pack(word);
        self.workstation.run(&["rollout", CHANNEL, "--new-nodes-only"]).succeeds();
    }

    fn object(&self) -> Vec<u8> {
        self.aws.object(CHANNEL).unwrap()
    }

    /// The JSON in the channel's object, which lies between its first and its last line.
    fn contents(&self) -> Value {
        let text = String::from_utf8(self.object()).unwrap();
        let (_first_line, rest) = text.split_once('\n').unwrap();
        let (json, _last_line) = rest.trim_end().rsplit_once('\n').unwrap();
        serde_json::from_str(json).unwrap()
    }

    /// The previous, the current and the staged revision, with `-` for none.
    fn revisions(&self) -> String {
        let contents = self.contents();
        ["previous", "current", "staged"].map(|role| contents[role]["revision"].as_str().unwrap_or("-")).join(" ")
    }

    /// The [`word`] of each node, with spaces between.
    fn words(&self) -> String {
        Vec::from_iter(self.nodes.iter().map(|node| word(node))).join(" ")
    }
}

/// The revision that the node runs: `document(word)` writes its word to this file.
fn word(node: &Agent) -> String {
    node.root.read("/etc/app/word")
}

/// The state of each node in the output of `rollout --json`, with spaces between.
fn states(outcome: &Outcome) -> String {
    let report = outcome.json();
    let nodes = report["nodes"].as_array().unwrap();
    Vec::from_iter(nodes.iter().map(|node| node["state"].as_str().unwrap())).join(" ")
}
