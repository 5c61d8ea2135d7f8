//! The Terraform module checks field names against a table, which must follow the schema.

use nodeboot_testkit::Agent;
use serde_json::{Map, Value, json};

use crate::{BINARY, assert_generated};

const TABLE: &str = "packaging/terraform/layer/fields.json";

/// Adds the field names of each object in `schema` to `table`, under its `kind`: a path such as `units[].dropins[]`.
fn add_fields(root: &Value, schema: &Value, kind: &str, table: &mut Map<String, Value>) {
    if let Some(reference) = schema["$ref"].as_str() {
        add_fields(root, root.pointer(&reference[1..]).unwrap(), kind, table);
    }
    for choice in ["anyOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten() {
        add_fields(root, choice, kind, table);
    }
    if let Some(items) = schema.get("items") {
        add_fields(root, items, &format!("{kind}[]"), table);
    }
    if let Some(fields) = schema["properties"].as_object() {
        let all: Vec<_> = fields.keys().map(String::as_str).collect();
        let required: Vec<_> = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        table.insert(kind.into(), json!({"all": all.join(" "), "required": required.join(" ")}));
        for (name, field) in fields {
            add_fields(root, field, format!("{kind}.{name}").trim_start_matches('.'), table);
        }
    }
}

#[test]
fn the_modules_table_of_fields_follows_the_schema() {
    let schema = Agent::offline(BINARY).run(&["schema"]).succeeds().json();
    let mut table = Map::new();
    add_fields(&schema, &schema, "", &mut table);
    assert!(table.keys().all(|kind| kind.matches('.').count() < 2), "the module's walk.tf goes only two levels down");

    assert_generated(TABLE, &format!("{:#}\n", Value::from(table)));
}
