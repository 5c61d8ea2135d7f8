//! User data, with the values that nodeadm made of it.
//!
//! cases/base.json has every file of the smallest case, parsed. Each NAME.json has the facts, and how that
//! case's files differ, as a JSON merge patch.

use nodeboot_testkit::{Agent, Tree, repository};
use serde_json::{Value, json};

use super::{KUBECONFIG, toml, words};

#[test]
fn every_recorded_case_gives_nodeadms_values_with_no_network() {
    let cases = Tree::at(repository("tests/program/eks/cases"));
    let inputs: Vec<_> = cases.files().into_iter().filter(|path| path.ends_with(".user-data")).collect();
    assert_eq!(inputs.len(), 14);
    for input in inputs {
        println!("{input}");
        let case = cases.json(&input.replace(".user-data", ".json"));
        let agent = Agent::offline(crate::BINARY);
        let facts = agent.work.write("facts.json", case["facts"].to_string());
        let config = agent.work.write("user-data", cases.bytes(&input));

        let outcome = agent.run(&["run", "--config", &config, "--facts", &facts]);

        if let Some(names) = case["refusalNames"].as_array() {
            let mut outcome = outcome.exits(2);
            for name in names {
                outcome = outcome.says(name.as_str().unwrap());
            }
            assert!(agent.root.node_entries().is_empty());
            continue;
        }
        outcome.succeeds();
        let mut expected = cases.json("base.json");
        merge_patch(&mut expected, &case["differences"]);
        let written = agent.root.files().into_iter().filter(|path| !path.contains("/nodeboot/"));
        let mut paths: Vec<_> = expected.as_object().unwrap().keys().cloned().collect();
        paths.sort();
        assert_eq!(written.collect::<Vec<_>>(), paths);
        for path in paths {
            assert_eq!(parsed(&agent, &path), expected[&path], "{path}");
            assert_eq!(agent.root.mode(&path), 0o644);
        }
    }
}

fn merge_patch(base: &mut Value, changes: &Value) {
    let (Some(base), Some(changes)) = (base.as_object_mut(), changes.as_object()) else {
        base.clone_from(changes);
        return;
    };
    for (key, change) in changes {
        if change.is_null() {
            base.remove(key);
        } else {
            merge_patch(base.entry(key).or_insert(Value::Null), change);
        }
    }
}

fn parsed(agent: &Agent, path: &str) -> Value {
    match path {
        KUBECONFIG => kubeconfig(&agent.root.read(path)),
        "/etc/eks/kubelet/environment" => {
            let line = words(agent).join(" ");
            let flags = line.strip_prefix("--").unwrap().split(" --").map(|flag| flag.split_once(['=', ' ']).unwrap());
            flags.map(|(name, value)| (format!("--{name}"), value)).collect()
        }
        _ if path.ends_with(".toml") => toml(agent, path),
        _ if path.ends_with(".json") || path.contains(".json.d/") => agent.root.json(path),
        _ => agent.root.read(path).into(),
    }
}

/// The values that vary. The rest is the same text in every case.
fn kubeconfig(text: &str) -> Value {
    let lines: Vec<_> = text.lines().map(|line| line.trim_start_matches([' ', '-']).trim_matches('"')).collect();
    let after = |word: &str| lines[lines.iter().position(|line| line.trim_start_matches('-') == word).unwrap() + 1];
    assert!(lines.contains(&"command: /usr/bin/nodeboot") && after("args:") == "token", "{text}");
    assert!(lines.contains(&"certificate-authority: /etc/kubernetes/pki/ca.crt"), "{text}");
    let server = lines.iter().find_map(|line| line.strip_prefix("server: "));
    json!({"server": server, "cluster": after("cluster"), "region": after("region")})
}
