//! Seeded lives of a node: stubs, layers, prunes, rollbacks, reboots and kills. `NODEBOOT_SEEDS=0..1000` is the long run.

use std::collections::{BTreeMap, HashMap};
use std::os::unix::fs::{MetadataExt, symlink};

use nodeboot_testkit::dice::{Dice, seeds};
use nodeboot_testkit::{Agent, Aws, Entry, KillSwitch, base64, sha256};
use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};

use super::{as_planned, image, is_below};
use crate::power_cycle;

const STEPS: usize = 7;
/// `/link` leads to `/real`, so the last two are one place.
const PATHS: [&str; 11] =
    ["/a", "/a/b", "/a/b/c", "/a/d", "/e", "/e/f", "/g", "/h/i/j", "/run/k", "/real/x", "/link/x"];

/// Each path, and for a file the first path that has its inode.
type Tree = BTreeMap<String, (Entry, Option<String>)>;

/// The files in the working directory that hold the node's documents.
#[derive(Clone)]
struct Configuration {
    stub: String,
    layer: Option<String>,
}

struct Life<'a> {
    aws: &'a Aws,
    switch: &'a KillSwitch,
    seed: u64,
    dice: Dice,
    agent: Agent,
    user_data: String,
    current: Configuration,
    by_number: HashMap<u64, Configuration>,
    /// No path is left over that the configuration does not list.
    is_pruned: bool,
    /// All that has happened, for a failure's message.
    story: String,
    counts: &'a mut Counts,
}

#[derive(Debug, Default)]
struct Counts {
    changes: usize,
    refusals: usize,
    rollbacks: usize,
    kills: usize,
    compared_with_a_fresh_boot: usize,
}

#[test]
fn a_node_is_always_wholly_one_revision_and_what_a_fresh_boot_of_that_would_be() {
    let aws = Aws::start();
    let switch = KillSwitch::build();
    let mut counts = Counts::default();
    for seed in seeds(12) {
        Life::begin(&aws, &switch, seed, &mut counts).live();
    }
    println!("{counts:?}");
    let Counts { changes, refusals, rollbacks, kills, compared_with_a_fresh_boot } = counts;
    assert!([changes, refusals, rollbacks, kills, compared_with_a_fresh_boot].iter().all(|count| *count > 0));
}

fn new_machine(aws: &Aws, seed: u64) -> Agent {
    let agent = image(aws, seed);
    agent.root.write("/real/x", "the image's");
    symlink("real", agent.root.path("/link")).unwrap();
    agent
}

fn tree(agent: &Agent) -> Tree {
    let mut first_names = HashMap::new();
    let with_inode = |(path, entry): (String, Entry)| {
        let inode = agent.root.path(&path).symlink_metadata().unwrap().ino();
        let first = match entry {
            Entry::File { .. } => Some(first_names.entry(inode).or_insert(path.clone()).clone()),
            _ => None,
        };
        (path, (entry, first))
    };
    agent.root.node_entries().into_iter().map(with_inode).collect()
}

impl<'a> Life<'a> {
    fn begin(aws: &'a Aws, switch: &'a KillSwitch, seed: u64, counts: &'a mut Counts) -> Self {
        let mut life = Self {
            aws,
            switch,
            seed,
            dice: Dice::new(seed),
            agent: new_machine(aws, seed),
            user_data: String::new(),
            current: Configuration { stub: String::new(), layer: None },
            by_number: HashMap::new(),
            is_pruned: true,
            story: String::new(),
            counts,
        };
        // A document may ask for what the image makes impossible.
        loop {
            life.current.stub = life.write_document(true);
            life.user_data = life.agent.work.read(&life.current.stub);
            aws.set_user_data(life.user_data.clone());
            if life.agent.run(&["run"]).code == 0 {
                life.remember();
                return life;
            }
        }
    }

    fn live(mut self) {
        for _ in 0..STEPS {
            match self.dice.below(10) {
                0..4 => {
                    let stub = self.write_document(true);
                    self.change(&["apply", &stub], Configuration { stub: stub.clone(), layer: None }, true);
                }
                4..6 => {
                    let layer = self.write_document(false);
                    let prunes = self.dice.chance(50);
                    let mut command = vec!["apply", "--config", &layer];
                    if prunes {
                        command.push("--prune");
                    }
                    self.change(&command, Configuration { layer: Some(layer.clone()), ..self.current.clone() }, prunes);
                }
                6 => self.fail_in_a_hook(),
                7..9 => self.roll_back(),
                _ => self.reboot(),
            }
        }
        self.agent.work.write("nothing", "#!/usr/bin/nodeboot\napiVersion: nodeboot/v1\nkind: Node\n");
        self.agent.run(&["apply", "nothing"]).succeeds();
        self.assert_tree(&tree(&new_machine(self.aws, self.seed)), "removing everything did not give the image back");
    }

    #[track_caller]
    fn assert_tree(&self, expected: &Tree, otherwise: &str) {
        let found = tree(&self.agent);
        let differs = |path: &&String| found.get(*path) != expected.get(*path);
        if let Some(path) = found.keys().chain(expected.keys()).find(differs) {
            let (found, expected) = (found.get(path), expected.get(path));
            panic!("seed {}: {otherwise}: {path} is {found:?}, and not {expected:?}{}", self.seed, self.story);
        }
    }

    /// The oldest first, without the failed attempts.
    fn revision_numbers(&self) -> Vec<u64> {
        let history = self.agent.run(&["history", "--json"]).succeeds().json();
        let revisions = history["revisions"].as_array().unwrap().iter().filter(|entry| entry["state"] != "failed");
        revisions.map(|entry| entry["number"].as_u64().unwrap()).collect()
    }

    fn remember(&mut self) {
        self.by_number.insert(self.revision_numbers().pop().unwrap(), self.current.clone());
    }

    fn change(&mut self, command: &[&str], next: Configuration, prunes: bool) {
        self.story += &format!("\n{command:?}");
        let has_worked = if self.dice.chance(25) {
            self.kill_before_each_rename(command)
        } else if command[0] == "rollback" {
            self.agent.run(command).code == 0
        } else {
            as_planned(&self.agent, command, &format!("seed {}{}", self.seed, self.story)).is_some()
        };
        let fresh = self.fresh_boot(&next);
        if !has_worked {
            self.counts.refusals += 1;
            let cause = &self.agent.status()["lastApply"]["error"];
            assert!(
                !prunes || fresh.is_none(),
                "seed {}: only a fresh boot takes it: {cause}{}",
                self.seed,
                self.story
            );
            self.story += " was refused";
            return;
        }
        self.counts.changes += 1;
        self.current = next;
        self.is_pruned = prunes;
        self.remember();
        if prunes && let Some(fresh) = fresh {
            self.counts.compared_with_a_fresh_boot += 1;
            self.assert_tree(&fresh, "a fresh boot gives another tree");
        }
    }

    /// Runs `command` again and again, killed one rename later each time, until it ends. Says whether it succeeded.
    fn kill_before_each_rename(&mut self, command: &[&str]) -> bool {
        let old = tree(&self.agent);
        let numbers = self.revision_numbers();
        for rename in 1.. {
            let code = self.agent.run_until(command, self.switch, rename).code;
            if code != -1 {
                return code == 0;
            }
            self.counts.kills += 1;
            // What is left over under /run does not outlive a reboot.
            if self.is_pruned && self.dice.chance(30) {
                power_cycle(&self.agent);
            }
            // Going back may be cut short too.
            if self.dice.chance(30) {
                self.agent.run_until(&["run"], self.switch, 1 + self.dice.below(rename));
            }
            self.agent.run(&["run"]).succeeds();
            let state = self.agent.root.json("/var/lib/nodeboot/state.json");
            let has_new_revision = state["current"]["number"] != numbers[numbers.len() - 1];
            if has_new_revision {
                return true;
            }
            // A change that makes no new revision may have ended too.
            if tree(&self.agent) != old && self.agent.run(&["plan", "--check", "--prune"]).code == 0 {
                return true;
            }
            self.assert_tree(&old, &format!("a kill before rename {rename} left part of the change"));
        }
        unreachable!()
    }

    /// The tree of a new machine that boots from `configuration`, or `None` if the image makes that impossible.
    fn fresh_boot(&self, configuration: &Configuration) -> Option<Tree> {
        let texts =
            [&configuration.stub].into_iter().chain(&configuration.layer).map(|name| self.agent.work.read(name));
        self.aws.set_user_data(Vec::from_iter(texts).join("\n---\n"));
        let fresh = new_machine(self.aws, self.seed);
        let has_booted = fresh.run(&["run"]).code == 0;
        self.aws.set_user_data(self.user_data.clone());
        has_booted.then(|| tree(&fresh))
    }

    fn roll_back(&mut self) {
        let mut earlier = self.revision_numbers();
        earlier.pop();
        if earlier.is_empty() {
            self.agent.run(&["rollback"]).exits(1);
            return;
        }
        self.counts.rollbacks += 1;
        let number = self.dice.pick(&earlier);
        self.change(&["rollback", &number.to_string()], self.by_number[&number].clone(), true);
    }

    fn fail_in_a_hook(&mut self) {
        let stub = self.write_document(true);
        let old = tree(&self.agent);
        let hook = "\n---\n{apiVersion: nodeboot/v1, kind: Node, hooks: {post: [{name: bad, run: 'false'}]}}";
        self.agent.work.write(&stub, self.agent.work.read(&stub) + hook);
        self.story += &format!("\n{stub} with a hook that fails");
        assert_ne!(self.agent.run(&["apply", "--with-hooks", &stub]).code, 0);
        self.assert_tree(&old, "a failed change left a part of itself");
    }

    fn reboot(&mut self) {
        self.story += "\na reboot";
        let old = tree(&self.agent);
        power_cycle(&self.agent);
        let requests = self.aws.requests("s3").len();
        self.agent.run(&["run"]).succeeds();
        assert_eq!(self.aws.requests("s3").len(), requests);
        if self.is_pruned {
            self.assert_tree(&old, "a reboot changed the tree");
        }
    }

    /// Writes a random stub or layer, and gives its file's name. A layer may hold no secret.
    fn write_document(&mut self, is_stub: bool) -> String {
        let dice = &mut self.dice;
        let on_image = new_machine(self.aws, self.seed).root.node_entries();
        let mut lists: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
        let mut leaves: Vec<&str> = Vec::new();
        let percent_skipped = if is_stub { 65 } else { 85 };
        for path in PATHS {
            if dice.chance(percent_skipped) || leaves.iter().any(|leaf| is_below(path, leaf)) {
                continue;
            }
            // What `overwrite` empties is gone for good.
            let empties = matches!(on_image.get(path), Some(Entry::Directory { .. }));
            let forced = if empties { None } else { Some(true) };
            let overwrite = dice.pick(&[None, None, forced]);
            let mode = dice.pick(&[None, Some("0640"), Some("0755")]);
            let word = dice.pick(&["one", "two"]);
            let first_file = lists.get("files").map(|files| files[0]["path"].clone()).filter(|file| file != "/run/k");
            let (list, mut entry) = match (dice.below(10), first_file) {
                (0, _) => ("directories", json!({"mode": mode.map(|_| "0750"), "overwrite": overwrite})),
                (1, _) => ("directories", json!({"source": archive(self.aws, dice), "overwrite": overwrite})),
                (2, _) => ("links", json!({"target": dice.pick(&["/g", "elsewhere"]), "overwrite": overwrite})),
                (3 | 4, Some(file)) if path != "/run/k" => {
                    ("links", json!({"target": file, "hard": true, "overwrite": overwrite}))
                }
                (5, _) => ("appends", json!({"append": [{"source": format!("data:,+{word}")}]})),
                (6, _) if is_stub => ("files", json!({"content": format!("hush {word}"), "secret": true})),
                _ => ("files", json!({"content": word, "mode": mode, "overwrite": overwrite})),
            };
            entry["path"] = path.into();
            entry.as_object_mut().unwrap().retain(|_, value| !value.is_null());
            lists.entry(list).or_default().push(entry);
            if list != "directories" {
                leaves.push(path);
            }
        }
        let appends = lists.remove("appends").unwrap_or_default();
        let ignition = json!({"ignition": {"version": "3.3.0"}, "storage": {"files": appends}});
        let mut document = json!(lists);
        document["apiVersion"] = "nodeboot/v1".into();
        document["kind"] = "Node".into();
        document["include"] = json!([{"source": format!("data:;base64,{}", base64(ignition.to_string()))}]);
        let own = json!({"name": "u.service", "enabled": true, "content": "[Install]\nWantedBy=other.target\n"});
        let units = [json!({"name": "u.service", "enabled": true}), json!({"name": "u.service", "mask": true}), own];
        if dice.chance(40) {
            document["units"] = json!([dice.pick(&units)]);
        }
        let kind = if is_stub { "stub" } else { "layer" };
        let digest = sha256(format!("{document}{}", self.story));
        let name = format!("{kind}-{digest:.6}");
        if is_stub {
            document["metadata"] = json!({"name": "life", "revision": name});
        }
        self.agent.work.write(&name, document.to_string());
        // The story shows the appends themselves, which are easier to read than their base64.
        document["include"] = appends.into();
        self.story += &format!("\n  {name}: {document}");
        name
    }
}

/// Uploads an archive, and gives its URL. Its member `two` is a file, a folder, a link or one more name of `one`.
fn archive(aws: &Aws, dice: &mut Dice) -> String {
    let kind = dice.pick(&[EntryType::Regular, EntryType::Directory, EntryType::Symlink, EntryType::Link]);
    let mut builder = Builder::new(Vec::new());
    for (name, kind) in [("one", EntryType::Regular), ("two", kind)] {
        let mut header = Header::new_gnu();
        let text = if kind.is_file() { "same" } else { "" };
        header.set_entry_type(kind);
        header.set_mode(if kind.is_dir() { 0o755 } else { dice.pick(&[0o644, 0o755]) });
        header.set_size(text.len() as u64);
        if kind.is_symlink() || kind.is_hard_link() {
            header.set_link_name("one").unwrap();
        }
        builder.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    let bytes = builder.into_inner().unwrap();
    let url = format!("s3://nodes/{}-{:.8}.tar", format!("{kind:?}").to_lowercase(), sha256(&bytes));
    aws.put_object(&url, bytes);
    url
}
