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
    here: Agent,
    fleet: Fleet,
    nodes: Vec<Arc<Agent>>,
}

impl Site {
    fn with_nodes(count: usize) -> Self {
        let aws = Aws::start();
        let (here, fleet) = (Agent::new(BINARY, &aws).with_credentials(), Fleet::behind(&aws));
        let mut site = Self { aws, here, fleet, nodes: Vec::new() };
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
        self.here.work.write("workers.yaml", document);
        self.here.run(&[&PACK, options].concat())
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
        self.here.spawn(&[&["rollout", CHANNEL, "--tag", TAG], options].concat())
    }

    fn roll_out(&self, options: &[&str]) -> Outcome {
        self.begin_rollout(options).wait()
    }

    /// Packs it, and makes it current.
    #[track_caller]
    fn release(&self, word: &str) {
        self.pack(word);
        self.here.run(&["rollout", CHANNEL, "--new-nodes-only"]).succeeds();
    }

    fn object(&self) -> Vec<u8> {
        self.aws.object(CHANNEL).unwrap()
    }

    fn contents(&self) -> Value {
        let text = String::from_utf8(self.object()).unwrap();
        serde_json::from_str(text.split_once('\n').unwrap().1.trim_end().rsplit_once('\n').unwrap().0).unwrap()
    }

    /// The previous, the current and the staged one.
    fn revisions(&self) -> String {
        let contents = self.contents();
        ["previous", "current", "staged"].map(|role| contents[role]["revision"].as_str().unwrap_or("-")).join(" ")
    }

    /// What each node runs.
    fn words(&self) -> String {
        Vec::from_iter(self.nodes.iter().map(|node| word(node))).join(" ")
    }
}

fn word(node: &Agent) -> String {
    node.root.read("/etc/app/word")
}

/// Of each node, in the output of `rollout --json`.
fn states(outcome: &Outcome) -> String {
    let report = outcome.json();
    Vec::from_iter(report["nodes"].as_array().unwrap().iter().map(|node| node["state"].as_str().unwrap())).join(" ")
}
