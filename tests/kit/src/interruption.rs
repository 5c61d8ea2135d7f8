//! A boot with something of everything in it, and what must hold wherever it is cut short.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Agent, Aws, Entry, base64};

const SECRET: &str = "a secret that only root may read";
const HOOKS: [&str; 3] = ["pre/first", "pre/second", "post/third"];
const LOG: &str = "/hooks.log";
const EARLIER: &str = r#"{"ignition": {"version": "3.3.0"}, "storage": {"files": [
    {"path": "/etc/hosts", "append": [{"source": "data:,earlier%0A"}]},
    {"path": "/etc/fresh", "contents": {"source": "data:,earlier"}},
    {"path": "/opt/gone/file", "contents": {"source": "data:,earlier"}}]}}"#;

pub struct Interruption {
    aws: Aws,
    binary: PathBuf,
    before: BTreeMap<String, Entry>,
    after: BTreeMap<String, Entry>,
    own_files: Vec<String>,
    /// For `apply`: the user data that the node first boots from, and then its own.
    user_data: Option<[String; 2]>,
    pub arguments: &'static [&'static str],
    pub clean_time: Duration,
    /// How often each step was the one under way, or for `apply` each state that of `lastApply`.
    pub steps_hit: BTreeMap<String, u32>,
}

impl Interruption {
    /// A first boot, and the same as an `apply` on a node that had other files.
    pub fn both(binary: &str) -> [Self; 2] {
        [Self::new(binary, false), Self::new(binary, true)]
    }

    pub fn new(binary: impl Into<PathBuf>, is_apply: bool) -> Self {
        let aws = Aws::start();
        let ciphertext = base64(aws.encrypt(SECRET));
        aws.put_object("s3://nodes/large", "large\n".repeat(100_000));
        aws.put_object(
            "s3://nodes/config.ign",
            r#"{"ignition": {"version": "3.3.0"}, "storage": {"files": [
                {"path": "/etc/hosts", "append": [{"source": "data:,added%0A"}]},
                {"path": "/etc/fresh", "contents": {"source": "data:,fresh"}}]}}"#,
        );
        let document = format!(
            r#"apiVersion: nodeboot/v1
kind: Node
include: [{{source: s3://nodes/config.ign}}]
decrypt: [/etc/ssl/*.enc]
files:
- {{path: /etc/motd, content: new}}
- {{path: /opt/deep/large, source: s3://nodes/large, mode: 755}}
- {{path: /etc/ssl/key.enc, content: {ciphertext}}}
- {{path: /run/key, content: {ciphertext}, encrypted: true}}
directories: [{{path: /srv/data, mode: 750}}]
units: [{{name: a.service, content: "[Install]\nWantedBy=b.target", enabled: true}}]
report: [{{type: s3, url: s3://nodes/status.json}}]
hooks:
  pre: [{{name: first, run: echo pre/first >> hooks.log}}, {{name: second, run: echo pre/second >> hooks.log}}]
  post: [{{name: third, run: echo post/third >> hooks.log}}]
"#
        );
        aws.set_user_data(document.clone());
        let user_data = is_apply.then(|| [EARLIER.into(), document]);
        let arguments: &[&str] =
            if is_apply { &["apply", "--with-hooks", "--prune"] } else { &["run", "--with-hooks"] };
        let mut boot = Self {
            aws,
            binary: binary.into(),
            before: BTreeMap::new(),
            after: BTreeMap::new(),
            own_files: Vec::new(),
            user_data,
            arguments,
            clean_time: Duration::ZERO,
            steps_hit: BTreeMap::new(),
        };
        let agent = boot.agent();
        boot.before = snapshot(&agent);
        boot.clean_time = agent.run(arguments).succeeds().elapsed;
        boot.after = snapshot(&agent);
        boot.own_files = agent.root.entries().into_keys().collect();
        assert_eq!(agent.root.read("/etc/hosts"), "localhost\nadded\n");
        assert_eq!(agent.root.files_containing(SECRET), ["/etc/ssl/key", "/run/key"]);
        boot
    }

    /// On a disk that has not had this configuration yet.
    pub fn agent(&self) -> Agent {
        let agent = Agent::new(&self.binary, &self.aws).with_reports();
        agent.root.write("/etc/motd", "old");
        agent.root.write("/etc/hosts", "localhost\n");
        if let Some([earlier, own]) = self.user_data.clone() {
            self.aws.set_user_data(earlier);
            agent.run(&["run"]).succeeds();
            self.aws.set_user_data(own);
        }
        agent
    }

    /// Checks the disk as it was left, runs the agent again, and checks that it ends as a clean run does.
    pub fn check_and_finish(&mut self, agent: &Agent) {
        for (path, entry) in snapshot(agent) {
            let is_whole = [&self.before, &self.after].iter().any(|tree| tree.get(&path) == Some(&entry));
            assert!(is_whole, "{path} is neither as it was nor as it should be");
        }
        for path in agent.root.files_containing(SECRET) {
            assert_eq!(agent.root.mode(&path), 0o600, "{path} holds the secret");
        }
        let read = |path: &str| if agent.root.exists(path) { agent.root.json(path) } else { serde_json::Value::Null };
        // While the undo log is there, even a state that is in place is taken back.
        let is_final = !agent.root.exists("/var/lib/nodeboot/undo");
        let state = read("/var/lib/nodeboot/state.json");
        let status = read("/var/lib/nodeboot/status.json");
        let running = status["steps"].as_array().into_iter().flatten().find(|step| step["state"] == "running");
        let step = match self.user_data {
            Some(_) => &status["lastApply"]["state"],
            None => running.map_or(&status["state"], |step| &step["name"]),
        };
        let step = step.as_str().unwrap_or("start");
        *self.steps_hit.entry(step.into()).or_default() += 1;

        agent.run(self.arguments).succeeds();
        assert!(snapshot(agent) == self.after, "the resumed run ended with another tree");
        assert_eq!(agent.root.entries().into_keys().collect::<Vec<_>>(), self.own_files);
        let log = agent.root.read(LOG);
        let runs = HOOKS.map(|hook| log.matches(hook).count());
        for (hook, runs) in HOOKS.into_iter().zip(runs) {
            let was_finished = is_final && state["done"].as_array().is_some_and(|done| done.contains(&hook.into()));
            assert!(runs == 1 || (runs == 2 && !was_finished), "{hook} ran {runs} times");
        }
        // An `apply` that is taken back has its hooks to run again.
        let repeats = if self.user_data.is_some() { HOOKS.len() } else { 1 };
        assert!(
            runs.iter().sum::<usize>() <= HOOKS.len() + repeats,
            "only the hook that was cut short may repeat: {log}"
        );
    }
}

/// The node's entries, less the log that the hooks write.
fn snapshot(agent: &Agent) -> BTreeMap<String, Entry> {
    let mut entries = agent.root.node_entries();
    entries.remove(LOG);
    entries
}
