//! Files and units that stand in the configuration itself.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nodeboot_testkit::{Agent, Outcome, base64, sha256};
use serde_json::{Value, json};

use crate::measure::{self, Figures, Trial, compare, judge};
use crate::peers::{self, FOLDER, ignition_config};

const UNIT: &str = "[Service]\nExecStart=/bin/true\n\n[Install]\nWantedBy=multi-user.target\n";

struct Work {
    ignition: String,
    cloud_init: Vec<Value>,
}

/// Files of 2 KB, a hundred to a folder.
fn work(files: usize, units: usize) -> Work {
    let files =
        (0..files).map(|n| (format!("{FOLDER}/{}/{n}.conf", n / 100), base64(sha256(n.to_string()).repeat(32))));
    let units = (0..units).map(|n| format!("bench-{n}.service"));
    let file =
        |(path, bytes)| json!({"path": path, "mode": 420, "contents": {"source": format!("data:;base64,{bytes}")}});
    let unit = |name| json!({"name": name, "enabled": true, "contents": UNIT});
    let unit_files = units.clone().map(|name| (format!("/etc/systemd/system/{name}"), base64(UNIT)));
    let written = |(path, bytes)| json!({"path": path, "encoding": "b64", "content": bytes, "permissions": "0644"});
    Work {
        ignition: ignition_config(files.clone().map(file).collect(), units.map(unit).collect()),
        cloud_init: files.chain(unit_files).map(written).collect(),
    }
}

fn beside_both(binary: &Path, work: &Work, rounds: usize) -> [Figures; 3] {
    let nodeboot = || peers::nodeboot(Agent::offline(binary), &work.ignition);
    let ignition = || peers::ignition(&work.ignition);
    let cloud_init = || peers::cloud_init(&work.cloud_init);
    compare(rounds, [("nodeboot", &nodeboot), ("Ignition", &ignition), ("cloud-init", &cloud_init)], &|| {})
}

pub fn small(binary: &Path) {
    println!("40 files of 2 KB and 6 units");
    let [ours, ignition, _] = beside_both(binary, &work(40, 6), 11);
    judge("share of Ignition's time", ours.ms / ignition.ms, 0.30);
    judge("MiB", ours.mib, 10.0);
}

pub fn small_on_a_busy_disk(binary: &Path) {
    println!("the same, while another program has 500 MB unwritten");
    let config = work(40, 6).ignition;
    let other = tempfile::tempdir().unwrap();
    let dirty = || crate::shell(r#"rm -f "$1/data"; sync; head -c 500000000 /dev/zero >"$1/data""#, &[other.path()]);
    let nodeboot = || peers::nodeboot(Agent::offline(binary), &config);
    let ignition = || peers::ignition(&config);
    compare(7, [("nodeboot", &nodeboot), ("Ignition", &ignition)], &dirty);
    dirty();
    let started = std::time::Instant::now();
    crate::shell(r#"sync --file-system "$1""#, &[other.path()]);
    println!("one syncfs in that state: {} ms", started.elapsed().as_millis());
}

pub fn apply_unchanged(binary: &Path) {
    println!("`apply` with nothing to change, 2,000 files");
    let config = work(2_000, 0).ignition;
    let apply = || {
        let agent = Agent::offline(binary);
        let root = agent.root.clone();
        let apply = agent.command(&["apply", "--facts", "facts.json"]);
        let Trial { commands, mut made } = peers::nodeboot(agent, &config);
        for command in commands {
            Outcome::of(command).succeeds();
        }
        let paths = Vec::from_iter(made().into_keys());
        let stamps = move || {
            let found = paths.iter().map(|path| root.path(path).metadata().unwrap());
            Vec::from_iter(found.map(|file| (file.ino(), file.ctime(), file.ctime_nsec())))
        };
        let before = stamps();
        let made = move || {
            assert!(stamps() == before, "a file was rewritten");
            made()
        };
        Trial { commands: vec![apply], made: Box::new(made) }
    };
    let first = || peers::nodeboot(Agent::offline(binary), &config);
    let [apply, first] = compare(9, [("apply", &apply), ("the first run", &first)], &|| {});
    println!("no file was rewritten");
    judge("share of the first run's time", apply.ms / first.ms, 0.5);
}

pub fn reboot(binary: &Path) {
    println!("a reboot of a node with 2,000 files");
    let config = work(2_000, 0).ignition;
    let reboot = || {
        let agent = Agent::offline(binary);
        let root = agent.root.clone();
        let Trial { commands: first, made } = peers::nodeboot(agent, &config);
        let commands = first.iter().map(|command| measure::copy_of(command, None)).collect();
        for command in first {
            Outcome::of(command).succeeds();
        }
        std::fs::remove_dir_all(root.path("/run")).unwrap();
        Trial { commands, made }
    };
    compare(9, [("nodeboot", &reboot)], &|| {});
}

pub fn many(binary: &Path) {
    println!("2,000 files");
    let [ours, ignition, _] = beside_both(binary, &work(2_000, 0), 5);
    judge("share of Ignition's time", ours.ms / ignition.ms, 0.20);
    println!("20,000 files");
    let config = work(20_000, 0).ignition;
    let [tenfold] = compare(5, [("nodeboot", &|| peers::nodeboot(Agent::offline(binary), &config))], &|| {});
    judge("times the time of 2,000", tenfold.ms / ours.ms, 12.0);
    judge("times the memory of 2,000", tenfold.mib / ours.mib, 12.0);
}
