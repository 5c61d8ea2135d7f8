//! Holds the classes of the fields against the schema and the manual. It is compiled into the agent's own tests.

use std::collections::BTreeSet;

use super::*;

/// The paths of the leaf fields under `node`.
fn fields(schema: &Value, node: &Value, path: &str) -> BTreeSet<String> {
    let referred = node["$ref"].as_str().map(|reference| schema.pointer(&reference[1..]).unwrap());
    let choices = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(|key| node[key].as_array()).flatten();
    let same = referred.into_iter().chain(choices).chain(node.get("items"));
    let mut found = BTreeSet::from_iter(same.flat_map(|node| fields(schema, node, path)));
    found.extend(node.get("additionalProperties").iter().flat_map(|node| fields(schema, node, &path_of(path, "*"))));
    for (name, node) in node["properties"].as_object().into_iter().flatten() {
        let field = path_of(path, name);
        let nested = fields(schema, node, &field);
        if nested.is_empty() {
            found.insert(field);
        } else {
            found.extend(nested);
        }
    }
    found
}

#[test]
fn every_field_of_the_schema_has_one_class() {
    let schema = crate::cli::schema::of_documents();
    let paths = EFFECTS.iter().flat_map(|(section, fields, _)| fields.split(' ').map(|field| path_of(section, field)));
    let listed = Vec::from_iter(paths);
    let known = fields(&schema, &schema, "");
    let classed = BTreeSet::from_iter(listed.iter().cloned());

    assert_eq!(&known - &classed, BTreeSet::new(), "give each a class in effect.rs");
    assert_eq!(&classed - &known, BTreeSet::new(), "these are no fields");
    assert_eq!(listed.len(), classed.len(), "a field has two classes");
}

#[test]
fn a_change_to_any_field_that_is_put_off_is_noticed() {
    let layer = |more: Value| {
        let mut document = json!({"apiVersion": "nodeboot/v1", "kind": "Node"});
        document.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        deferred(&serde_json::from_value(document).unwrap())
    };
    let named = json!([{"name": "a"}]);
    let hooks = |list: Value| json!({"pre": list, "post": list});
    let before = layer(json!({"users": named, "groups": named, "disks": named, "hooks": hooks(named.clone())}));
    let after = layer(json!({
        "nodeName": "instanceId",
        "cluster": {"wait": {"timeout": "1s", "run": "a", "interpreter": ["a"]}},
        "users": [{"name": "a", "system": true, "noCreateHome": true, "noUserGroup": true, "noLogInit": true}],
        "groups": [{"name": "a", "system": true}, {"name": "new", "system": true}],
        "disks": [{"name": "a", "options": ["ro"], "format": "ext4"}],
        "kubelet": {"run": "a", "interpreter": ["a"], "taints": [{"key": "a", "effect": "NoSchedule"}]},
        "hooks": hooks(json!([{"name": "a", "reboot": true}])),
    }));

    let noticed = Vec::from_iter(changed(&before, &after).map(|(key, _)| key.trim_end_matches(" of a")));
    let is_noticed = |section: &str, field| noticed.contains(&section) || noticed.contains(&&*path_of(section, field));
    let missed = put_off().filter(|(section, field, _)| !is_noticed(section, field));
    assert_eq!(Vec::from_iter(missed.map(|(section, field, _)| path_of(section, field))), [""; 0]);
    assert!(noticed.iter().all(|key| !key.ends_with("of new")), "{noticed:?}");
}

#[test]
fn the_manual_has_the_table() {
    let mut rows = indexmap::IndexMap::<String, Vec<String>>::new();
    for (section, fields, effect) in EFFECTS.iter().filter(|(.., effect)| *effect != AtOnce) {
        let is_whole = |section: &str| EFFECTS.iter().all(|row| !row.0.starts_with(section) || row.2 == *effect);
        let mut names = if is_whole(section) {
            vec![format!("`{section}`")]
        } else {
            fields.split(' ').map(|field| format!("`{}`", path_of(section, field))).collect()
        };
        rows.entry(effect.to_string()).or_default().append(&mut names);
    }
    let row = |(effect, names): (&String, &Vec<String>)| format!("| {} | {effect} |\n", names.join(", "));
    let table = format!("|---|---|\n{}| Any other | {AtOnce} |\n", String::from_iter(rows.iter().map(row)));
    assert!(include_str!("../../docs/apply.md").contains(&table), "docs/apply.md should have:\n{table}");
}
