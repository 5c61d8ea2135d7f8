//! The same config on the same starting tree, by Debian's Ignition and by the agent.

mod generate;
mod reference;
mod snapshot;

use nodeboot_testkit::{Agent, Tree, isolated};
use serde_json::{Value, json};

use crate::BINARY;
use crate::dice::{Dice, seeds};
use snapshot::snapshot;

/// Whether both took the config. They must agree, and where the agent refuses, it must change nothing.
fn compare(config: &Value, prepare: impl Fn(&Tree)) -> Result<bool, String> {
    let agent = Agent::offline(BINARY);
    let theirs = reference::Ignition::new();
    prepare(&agent.root);
    prepare(&theirs.root);
    let before = snapshot(&agent.root);
    agent.work.write("config.ign", config.to_string());
    agent.work.write("facts.json", "{}");
    let ours = agent.run(&["run", "--config", "config.ign", "--facts", "facts.json"]);
    let reference = theirs.apply(config);
    let expected = if reference.is_ok() { snapshot(&theirs.root) } else { before.clone() };
    let found = snapshot(&agent.root);
    if [0, 1, 2].contains(&ours.code) && (ours.code == 0) == reference.is_ok() && found == expected {
        return Ok(reference.is_ok());
    }
    Err(format!(
        "config: {config}\nbefore: {before:?}\nIgnition: {reference:?}\nagent: exit {}: {}\nonly expected: {:#?}\nonly found: {:#?}",
        ours.code,
        ours.stderr,
        expected.difference(&found).collect::<Vec<_>>(),
        found.difference(&expected).collect::<Vec<_>>(),
    ))
}

#[test]
fn generated_configs_give_the_tree_that_ignition_gives() {
    isolated(|| {
        let mut applied = 0;
        let mut refused = 0;
        let mut differing = Vec::new();
        for seed in seeds(150) {
            let config = generate::config(&mut Dice::new(seed));
            match compare(&config, |root| generate::tree(&mut Dice::new(!seed), root)) {
                Ok(true) => applied += 1,
                Ok(false) => refused += 1,
                Err(difference) => differing.push(format!("seed {seed}: {difference}")),
            }
        }
        println!("{applied} applied, {refused} refused, {} differ", differing.len());
        assert!(differing.is_empty(), "{}", differing.join("\n\n"));
        assert!(applied * 2 >= refused && refused > 0, "the generator no longer covers both outcomes");
    });
}

fn accounts(root: &Tree) {
    root.write(
        "/etc/passwd",
        "root:x:0:0::/root:/bin/sh\nold:x:900:900::/home/old:/bin/sh\ngone:x:901:901::/home/gone:/bin/sh\n",
    );
    root.write("/etc/shadow", "root:*:1:0:99999:7:::\nold:!:1:0:99999:7:::\ngone:!:1:0:99999:7:::\n");
    root.write("/etc/group", "root:x:0:\nusers:x:100:old\nold:x:900:\ngone:x:901:\nspare:x:902:\n");
    root.write("/etc/gshadow", "root:*::\nusers:*::old\nold:!::\ngone:!::\nspare:!::\n");
    root.write("/etc/login.defs", "USERGROUPS_ENAB yes\n");
    root.write("/etc/skel/.profile", "skeleton\n");
    for (name, id) in [("old", 900), ("gone", 901)] {
        root.write(&format!("/home/{name}/notes"), name);
        std::os::unix::fs::chown(root.path(&format!("/home/{name}")), Some(id), Some(id)).unwrap();
    }
}

#[test]
fn users_and_groups_come_out_as_with_ignition() {
    isolated(|| {
        let cases = [
            json!({"users": [{"name": "new"}]}),
            json!({"users": [{"name": "new", "passwordHash": "", "system": true, "noCreateHome": true, "noLogInit": true}]}),
            json!({
                "groups": [{"name": "ops", "gid": 2000, "passwordHash": "$6$g$h"}, {"name": "sys", "system": true}],
                "users": [{"name": "new", "uid": 2001, "gecos": "-n A B", "homeDir": "/srv/new", "shell": "/bin/zsh",
                           "primaryGroup": "ops", "groups": ["sys", "users"], "noUserGroup": true, "passwordHash": "$6$s$h"}],
            }),
            json!({"users": [{"name": "old", "uid": 950, "homeDir": "/home/moved", "groups": ["spare"], "passwordHash": "$6$s$h"},
                             {"name": "new"}]}),
            json!({"users": [{"name": "gone", "shouldExist": false}, {"name": "never", "shouldExist": false}, {"name": "new"}],
                   "groups": [{"name": "spare", "shouldExist": false}]}),
        ];
        for passwd in cases {
            let storage = json!({"files": [{"path": "/owned", "user": {"name": "new"}, "group": {"name": "users"}}]});
            let config = json!({"ignition": {"version": "3.3.0"}, "passwd": passwd, "storage": storage});
            assert!(compare(&config, accounts).unwrap_or_else(|difference| panic!("{difference}")), "{config}");
        }
    });
}
