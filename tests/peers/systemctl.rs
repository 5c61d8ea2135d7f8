//! The same seeded units, enabled, disabled and masked by the agent and by `systemctl --root`.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use nodeboot_testkit::{Agent, Entry, Outcome, Tree};
use serde_json::{Value, json};

use crate::BINARY;
use crate::dice::{Dice, seeds};

const ETC: &str = "/etc/systemd/system";
const USR: &str = "/usr/lib/systemd/system";
const FILES: [&str; 5] = ["a.service", "b.service", "c.socket", "my-t@.service", "linked.service"];
const NAMES: [&str; 11] = [
    "a.service",
    "b.service",
    "c.socket",
    "my-t@.service",
    "my-t@x.service",
    "my-t@y.service",
    "linked.service",
    "alias.service",
    "u@x.service",
    "vendor.service",
    "none.service",
];

fn install_section(dice: &mut Dice, name: &str) -> String {
    let mut lines = vec!["[Install]"];
    for _ in 0..=dice.below(4) {
        let any = ["WantedBy=multi-user.target", "WantedBy=m.target %j.target", "RequiredBy=r.target", "WantedBy="];
        let also = ["Also=c.socket", "Also=b.service none.service", "Also=my-t@y.service", "Also="];
        let own = if name.contains('@') {
            ["DefaultInstance=x", "Alias=u@.service", "WantedBy=w@.target", "WantedBy=v@%i.target"]
        } else {
            ["Alias=alias.service", "Alias=alias.service", "Alias=%p-too.service", "Alias="]
        };
        let kind = dice.pick(&[any, any, also, own, own]);
        lines.push(dice.pick(&kind));
    }
    lines.join("\n") + "\n"
}

fn systemctl(root: &Tree, verb: &str, name: &str) {
    let mut command = Command::new("systemctl");
    command.arg("--root").arg(root.path("")).args([verb, name]);
    // It refuses some, as the agent must.
    assert!([0, 1].contains(&Outcome::of(command).code));
}

fn image(dice: &mut Dice, root: &Tree) {
    std::fs::create_dir_all(root.path(ETC)).unwrap();
    for name in FILES {
        let folder = if name == "linked.service" { "/opt" } else { USR };
        root.write(&format!("{folder}/{name}"), install_section(dice, name));
    }
    symlink("/opt/linked.service", root.path(&format!("{ETC}/linked.service"))).unwrap();
    symlink("a.service", root.path(&format!("{USR}/vendor.service"))).unwrap();
    for _ in 0..dice.below(3) {
        let folder = dice.pick(&[ETC, USR]);
        let name = dice.pick(&NAMES[..6]);
        let file = dice.pick(&["1.conf", "2.conf"]);
        root.write(&format!("{folder}/{name}.d/{file}"), install_section(dice, name));
    }
    for _ in 0..dice.below(5) {
        systemctl(root, dice.pick(&["enable", "enable", "enable", "enable", "mask"]), dice.pick(&NAMES[..7]));
    }
}

fn unit(dice: &mut Dice, name: &str) -> Value {
    let mut unit = json!({"name": name});
    match dice.below(10) {
        // systemctl refuses to enable an instance by its template's alias. The agent does it.
        _ if name == "u@x.service" => unit["enabled"] = false.into(),
        0 => unit["mask"] = true.into(),
        1 => unit = json!({"name": name, "mask": false, "enabled": true}),
        2..=5 => unit["enabled"] = true.into(),
        _ => unit["enabled"] = false.into(),
    }
    if unit["mask"] != true && FILES[..4].contains(&name) && dice.chance(25) {
        unit["content"] = install_section(dice, name).into();
    }
    if dice.chance(20) {
        unit["dropins"] = json!([{"name": "1.conf", "content": install_section(dice, name)}]);
    }
    unit
}

fn apply_with_systemctl(root: &Tree, units: &[Value]) {
    let name = |unit: &Value| unit["name"].as_str().unwrap().to_owned();
    for unit in units {
        let path = format!("{ETC}/{}", name(unit));
        if unit["content"].is_string() || unit["mask"] == true {
            std::fs::remove_file(root.path(&path)).ok();
        }
        if let Some(text) = unit["content"].as_str() {
            root.write(&path, text);
        }
        if let Some(text) = unit["dropins"][0]["content"].as_str() {
            root.write(&format!("{path}.d/1.conf"), text);
        }
    }
    for (verb, mask) in [("unmask", false), ("mask", true)] {
        for unit in units.iter().filter(|unit| unit["mask"] == mask) {
            systemctl(root, verb, &name(unit));
        }
    }
    let disabled: Vec<_> = units.iter().filter(|unit| unit["enabled"] == false).map(name).collect();
    let mut command = Command::new("systemctl");
    command.arg("--root").arg(root.path("")).arg("disable").args(disabled);
    Outcome::of(command);
    for unit in units.iter().filter(|unit| unit["enabled"] == true) {
        systemctl(root, "enable", &name(unit));
    }
}

fn links(root: &Tree) -> BTreeMap<String, PathBuf> {
    let link = |(path, entry)| if let Entry::Link(target) = entry { Some((path, target)) } else { None };
    root.node_entries().into_iter().filter_map(link).collect()
}

#[test]
fn units_end_up_as_systemctl_leaves_them() {
    let mut changed = 0;
    let mut differing = Vec::new();
    let count = seeds(120).count();
    for seed in seeds(120) {
        let agent = Agent::offline(BINARY);
        let mut dice = Dice::new(seed);
        image(&mut dice, &agent.root);
        let theirs = Tree::at(agent.work.path("root"));
        let mut copy = Command::new("cp");
        copy.arg("-a").args([agent.root.path(""), theirs.path("")]);
        Outcome::of(copy).succeeds();
        let before = links(&theirs);
        let names: Vec<_> = NAMES.into_iter().filter(|_| dice.chance(25)).collect();
        let units: Vec<_> = names.into_iter().map(|name| unit(&mut dice, name)).collect();

        agent.work.write("node.json", json!({"apiVersion": "nodeboot/v1", "kind": "Node", "units": units}).to_string());
        agent.work.write("facts.json", "{}");
        let said = agent.run(&["run", "--config", "node.json", "--facts", "facts.json"]).succeeds().stderr;
        apply_with_systemctl(&theirs, &units);

        let (found, expected) = (links(&agent.root), links(&theirs));
        changed += usize::from(expected != before);
        if found != expected {
            let only = |a: &BTreeMap<String, PathBuf>, b: &BTreeMap<_, _>| {
                a.clone().into_iter().filter(|(path, target)| b.get(path) != Some(target)).collect::<Vec<_>>()
            };
            let texts: Vec<_> = theirs.files().into_iter().map(|path| (theirs.read(&path), path)).collect();
            differing.push(format!(
                "seed {seed}: {}\nbefore: {before:?}\nfiles: {texts:?}\n{said}only systemctl: {:?}\nonly the agent: {:?}",
                json!(units),
                only(&expected, &found),
                only(&found, &expected)
            ));
        }
    }
    assert!(differing.is_empty(), "{} differ:\n{}", differing.len(), differing[..differing.len().min(8)].join("\n\n"));
    assert!(changed * 2 > count, "the generator no longer changes links");
}
