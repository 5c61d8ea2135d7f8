//! Seeded documents on seeded images: `plan`, `run` and `apply` agree.

mod sequences;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;

use nodeboot_testkit::dice::{Dice, seeds};
use nodeboot_testkit::{Agent, Aws, Entry};
use serde_json::{Value, json};

const PATHS: [&str; 9] = ["/a", "/a/b", "/a/b/c", "/a/d", "/e", "/e/f", "/g", "/h/i/j", "/run/k"];

fn image(aws: &Aws, seed: u64) -> Agent {
    let (agent, mut dice) = (crate::agent(aws).with_credentials(), Dice::new(!seed));
    for path in PATHS {
        let target = agent.root.path(path);
        if !target.parent().is_some_and(|parent| parent.is_dir() && !parent.is_symlink()) {
            continue;
        }
        match dice.below(8) {
            0 => drop(agent.root.write(path, dice.pick(&["one", "image"]))),
            1 => symlink("g", target).unwrap(),
            2..5 if PATHS.iter().any(|other| other.starts_with(&format!("{path}/"))) => {
                std::fs::create_dir(target).unwrap()
            }
            _ => {}
        }
    }
    agent.root.write("/usr/lib/systemd/system/u.service", "[Install]\nWantedBy=t.target\n");
    agent
}

/// A native document, and an Ignition config with what only that can say.
fn document(dice: &mut Dice) -> String {
    let mut lists: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    let mut leaves: Vec<&str> = Vec::new();
    for path in PATHS {
        if dice.chance(60) || leaves.iter().any(|leaf| path.starts_with(&format!("{leaf}/"))) {
            continue;
        }
        let (mode, word) = (dice.pick(&[None, Some("0640"), Some("0755")]), dice.pick(&["one", "two"]));
        let overwrite = dice.pick(&[None, None, None, Some(true), Some(false)]);
        let (list, entry) = match (dice.below(8), lists.get("files").map(|files| files[0]["path"].clone())) {
            (0 | 1, _) => ("directories", json!({"mode": mode.map(|_| "0750"), "overwrite": overwrite})),
            (2, _) => ("links", json!({"target": dice.pick(&["/g", "elsewhere"]), "overwrite": overwrite})),
            (3, Some(file)) => ("links", json!({"target": file, "hard": true, "overwrite": overwrite})),
            (4, _) => ("appends", json!({"append": [{"source": format!("data:,+{word}")}]})),
            _ => ("files", json!({"content": word, "mode": mode, "overwrite": overwrite, "secret": dice.chance(20)})),
        };
        let mut entry = entry.as_object().unwrap().clone();
        entry.retain(|_, value| !value.is_null());
        entry.insert("path".into(), path.into());
        lists.entry(list).or_default().push(entry.into());
        leaves.extend((list != "directories").then_some(path));
    }
    let ignition =
        json!({"ignition": {"version": "3.3.0"}, "storage": {"files": lists.remove("appends").unwrap_or_default()}});
    let mut native = json!(lists);
    (native["apiVersion"], native["kind"]) = ("nodeboot/v1".into(), "Node".into());
    native["include"] = json!([{"source": format!("data:;base64,{}", nodeboot_testkit::base64(ignition.to_string()))}]);
    let own = json!({"name": "u.service", "enabled": true, "content": "[Install]\nWantedBy=other.target\n"});
    let units = [json!({"name": "u.service", "enabled": true}), json!({"name": "u.service", "mask": true}), own];
    if dice.chance(50) {
        native["units"] = json!([dice.pick(&units)]);
    }
    if dice.chance(30) {
        native["proxy"] = json!({"https": format!("http://127.0.0.1:{}", 1 + dice.below(2))});
    }
    native.to_string()
}

/// Does as `command` says, once `plan` has said just what it will do. Gives the plan's entries, if it succeeds.
fn as_planned(agent: &Agent, command: &[&str], context: &str) -> Option<Vec<Value>> {
    let before = agent.root.node_entries();
    let plan = agent.run(&[&["plan", "--json"], &command[1..]].concat());
    let (outcome, after) = (agent.run(command), agent.root.node_entries());
    assert_eq!(plan.code, outcome.code, "{context}\n{}\n{}", plan.stderr, outcome.stderr);
    if outcome.code != 0 {
        assert_eq!(before, after, "{context}");
        return None;
    }
    let entries = plan.json()["entries"].as_array().unwrap().clone();
    let named: BTreeMap<_, _> = entries.iter().filter_map(|entry| Some((entry["name"].as_str()?, entry))).collect();
    let is_direct = |path: &str| {
        !before
            .iter()
            .chain(&after)
            .any(|(link, entry)| matches!(entry, Entry::Link(_)) && path.starts_with(&format!("{link}/")))
    };
    for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (before.get(path), after.get(path));
        let is_announced = |(name, entry): (&&str, &&Value)| {
            let is_near =
                !is_direct(name) || path.starts_with(&format!("{name}/")) || name.starts_with(&format!("{path}/"));
            is_near && entry["action"] != "unchanged"
        };
        let is_removed = entries.iter().any(|entry| entry["name"] == **path && entry["action"] == "remove");
        let is_right = match named.get(path.as_str()).map(|entry| (entry["action"].as_str().unwrap(), entry)) {
            Some(("unchanged", _)) => old == new,
            Some(("create", _)) => new.is_some() && (old.is_none() || is_removed || named.iter().any(is_announced)),
            Some(("update", entry)) => {
                new.is_some() && old.is_some() && (old != new || entry["kind"] != "file" && entry["kind"] != "link")
            }
            Some(("remove", _)) => new.is_none() || matches!(new, Some(Entry::Directory { .. })),
            Some(_) => false,
            None => old == new || named.iter().any(is_announced),
        };
        assert!(is_right, "{context}\n{path}: {old:?} became {new:?}, and the plan was {}", json!(entries));
    }
    let again = agent.run(&[&["plan", "--check"], &command[1..]].concat());
    assert_eq!(again.code, 0, "{}{}{context}", again.stderr, again.stdout);
    Some(entries)
}

#[test]
fn a_run_does_what_was_planned_and_leaves_nothing_to_do() {
    let (aws, mut succeeded) = (Aws::start(), 0);
    for seed in seeds(80) {
        let document = document(&mut Dice::new(seed));
        aws.set_user_data(document.clone());
        succeeded +=
            usize::from(as_planned(&image(&aws, seed), &["run"], &format!("seed {seed}: {document}")).is_some());
    }
    assert!((20..seeds(80).count()).contains(&succeeded), "{succeeded}");
}

#[test]
fn pruning_for_a_second_document_leaves_what_a_fresh_run_of_it_does() {
    let (aws, mut compared) = (Aws::start(), 0);
    for seed in seeds(100) {
        let mut dice = Dice::new(seed);
        let (first, second) = (document(&mut dice), document(&mut dice));
        let (fresh, changed, context) =
            (image(&aws, seed), image(&aws, seed), format!("seed {seed}: {first} then {second}"));
        let theirs = fresh.root.node_entries();
        // What is emptied is gone for good, and `apply` empties nothing.
        let is_run = |agent: &Agent, document: &str| {
            aws.set_user_data(document);
            let lists = serde_json::from_str::<BTreeMap<String, Value>>(document).unwrap();
            let empties = |(list, entries): (&String, &Value)| {
                let forced = entries.as_array().into_iter().flatten().filter(|entry| entry["overwrite"] == true);
                let mut replaced = forced.filter_map(|entry| theirs.get(entry["path"].as_str()?));
                replaced.any(|old| list == "directories" || matches!(old, Entry::Directory { .. }))
            };
            !lists.iter().any(empties) && agent.run(&["run"]).code == 0
        };
        if !is_run(&changed, &first) || !is_run(&fresh, &second) {
            continue;
        }
        assert!(as_planned(&changed, &["apply", "--prune"], &context).is_some(), "{context}\n{}", changed.status());
        let files = |agent: &Agent| {
            let mut entries = agent.root.node_entries();
            entries.retain(|path, entry| {
                !matches!(entry, Entry::Directory { .. })
                    || !theirs.contains_key(path) && second.contains(&format!("\"{path}\""))
            });
            // A mode that was given to one of the image's own files is not remembered.
            let is_images = |path: &str| theirs.contains_key(path) && !second.contains(&format!("\"{path}\""));
            entries
                .into_iter()
                .map(|(path, entry)| match entry {
                    Entry::File { content, .. } if is_images(&path) || content.contains(&b'+') => {
                        (path, Entry::File { mode: 0, content })
                    }
                    entry => (path, entry),
                })
                .collect::<BTreeMap<_, _>>()
        };
        assert_eq!(files(&changed), files(&fresh), "{context}");
        compared += 1;
    }
    assert!(compared >= 15, "{compared}");
}
