//! Seeded documents on seeded images: `plan`, `run` and `apply` agree.

mod sequences;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;

use nodeboot_testkit::dice::{Dice, seeds};
use nodeboot_testkit::{Agent, Aws, Entry, base64};
use serde_json::{Value, json};

const PATHS: [&str; 9] = ["/a", "/a/b", "/a/b/c", "/a/d", "/e", "/e/f", "/g", "/h/i/j", "/run/k"];

/// A machine on which the seed has put a file, a link or a folder at some of [`PATHS`].
fn image(aws: &Aws, seed: u64) -> Agent {
    let agent = crate::agent(aws).with_credentials();
    let mut dice = Dice::new(!seed);
    for path in PATHS {
        let target = agent.root.path(path);
        if !target.parent().is_some_and(|parent| parent.is_dir() && !parent.is_symlink()) {
            continue;
        }
        match dice.below(8) {
            0 => {
                agent.root.write(path, dice.pick(&["one", "image"]));
            }
            1 => symlink("g", target).unwrap(),
            2..5 if PATHS.iter().any(|other| is_below(other, path)) => std::fs::create_dir(target).unwrap(),
            _ => {}
        }
    }
    agent.root.write("/usr/lib/systemd/system/u.service", "[Install]\nWantedBy=t.target\n");
    agent
}

fn is_below(path: &str, folder: &str) -> bool {
    path.starts_with(&format!("{folder}/"))
}

/// A native document. Only Ignition can append to a file, so it includes an Ignition config for that.
fn document(dice: &mut Dice) -> String {
    let mut lists: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    let mut leaves: Vec<&str> = Vec::new();
    for path in PATHS {
        if dice.chance(60) || leaves.iter().any(|leaf| is_below(path, leaf)) {
            continue;
        }
        let mode = dice.pick(&[None, Some("0640"), Some("0755")]);
        let word = dice.pick(&["one", "two"]);
        let overwrite = dice.pick(&[None, None, None, Some(true), Some(false)]);
        let first_file = lists.get("files").map(|files| files[0]["path"].clone());
        let (list, entry) = match (dice.below(8), first_file) {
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
        if list != "directories" {
            leaves.push(path);
        }
    }
    let ignition =
        json!({"ignition": {"version": "3.3.0"}, "storage": {"files": lists.remove("appends").unwrap_or_default()}});
    let mut native = json!(lists);
    native["apiVersion"] = "nodeboot/v1".into();
    native["kind"] = "Node".into();
    native["include"] = json!([{"source": format!("data:;base64,{}", base64(ignition.to_string()))}]);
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

/// Runs `command`, and asserts that it does just what `plan` said. Gives the plan's entries, or `None` if both fail.
fn as_planned(agent: &Agent, command: &[&str], context: &str) -> Option<Vec<Value>> {
    let before = agent.root.node_entries();
    let plan = agent.run(&[&["plan", "--json"], &command[1..]].concat());
    let outcome = agent.run(command);
    let after = agent.root.node_entries();
    assert_eq!(plan.code, outcome.code, "{context}\n{}\n{}", plan.stderr, outcome.stderr);
    if outcome.code != 0 {
        assert_eq!(before, after, "{context}");
        return None;
    }
    let entries = plan.json()["entries"].as_array().unwrap().clone();
    let named: BTreeMap<_, _> = entries.iter().filter_map(|entry| Some((entry["name"].as_str()?, entry))).collect();
    let is_behind_link = |path: &str| {
        before.iter().chain(&after).any(|(link, entry)| matches!(entry, Entry::Link(_)) && is_below(path, link))
    };
    for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (old, new) = (before.get(path), after.get(path));
        let is_announced = |(name, entry): (&&str, &&Value)| {
            let is_near = is_behind_link(name) || is_below(path, name) || is_below(name, path);
            is_near && entry["action"] != "unchanged"
        };
        let is_removed = entries.iter().any(|entry| entry["name"] == **path && entry["action"] == "remove");
        let is_right = match named.get(path.as_str()).map(|entry| (entry["action"].as_str().unwrap(), entry)) {
            Some(("unchanged", _)) => old == new,
            Some(("create", _)) => new.is_some() && (old.is_none() || is_removed || named.iter().any(is_announced)),
            Some(("update", entry)) => {
                let is_file_or_link = entry["kind"] == "file" || entry["kind"] == "link";
                new.is_some() && old.is_some() && (old != new || !is_file_or_link)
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
    let aws = Aws::start();
    let mut succeeded = 0;
    for seed in seeds(80) {
        let document = document(&mut Dice::new(seed));
        aws.set_user_data(document.clone());
        let context = format!("seed {seed}: {document}");
        if as_planned(&image(&aws, seed), &["run"], &context).is_some() {
            succeeded += 1;
        }
    }
    assert!((20..seeds(80).count()).contains(&succeeded), "{succeeded}");
}

/// Whether an entry with `overwrite` meets something of the image's, where either of the two is a folder.
fn empties_something(document: &str, on_image: &BTreeMap<String, Entry>) -> bool {
    let lists: BTreeMap<String, Value> = serde_json::from_str(document).unwrap();
    lists.iter().any(|(list, entries)| {
        let forced = entries.as_array().into_iter().flatten().filter(|entry| entry["overwrite"] == true);
        let mut replaced = forced.filter_map(|entry| on_image.get(entry["path"].as_str()?));
        replaced.any(|old| list == "directories" || matches!(old, Entry::Directory { .. }))
    })
}

/// The node's entries, less the folders and modes that may depend on an earlier document than this one.
fn comparable_entries(agent: &Agent, on_image: &BTreeMap<String, Entry>, document: &str) -> BTreeMap<String, Entry> {
    let is_listed = |path: &str| document.contains(&format!("\"{path}\""));
    let mut entries = agent.root.node_entries();
    entries.retain(|path, entry| match entry {
        Entry::Directory { .. } => !on_image.contains_key(path) && is_listed(path),
        _ => true,
    });
    for (path, entry) in &mut entries {
        let Entry::File { mode, content } = entry else { continue };
        // A mode that was given to one of the image's own files is not remembered.
        let is_the_images = on_image.contains_key(path) && !is_listed(path);
        let was_appended_to = content.contains(&b'+');
        if is_the_images || was_appended_to {
            *mode = 0;
        }
    }
    entries
}

#[test]
fn pruning_for_a_second_document_leaves_what_a_fresh_run_of_it_does() {
    let aws = Aws::start();
    let mut compared = 0;
    for seed in seeds(100) {
        let mut dice = Dice::new(seed);
        let (first, second) = (document(&mut dice), document(&mut dice));
        let fresh = image(&aws, seed);
        let changed = image(&aws, seed);
        let context = format!("seed {seed}: {first} then {second}");
        let on_image = fresh.root.node_entries();
        let try_run = |agent: &Agent, document: &str| {
            aws.set_user_data(document);
            // What `run` empties is gone for good, and `apply` empties nothing, so such nodes cannot be compared.
            !empties_something(document, &on_image) && agent.run(&["run"]).code == 0
        };
        if !try_run(&changed, &first) || !try_run(&fresh, &second) {
            continue;
        }
        assert!(as_planned(&changed, &["apply", "--prune"], &context).is_some(), "{context}\n{}", changed.status());
        let files = |agent: &Agent| comparable_entries(agent, &on_image, &second);
        assert_eq!(files(&changed), files(&fresh), "{context}");
        compared += 1;
    }
    assert!(compared >= 15, "{compared}");
}
