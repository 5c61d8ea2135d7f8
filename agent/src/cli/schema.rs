use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::config::spec::{IF, Layer};

/// Print the document's JSON Schema, for editors
#[derive(clap::Args)]
pub struct SchemaArgs;

impl SchemaArgs {
    pub fn execute(self) -> Result<()> {
        super::print(format!("{:#}\n", of_documents()))
    }
}

pub fn of_documents() -> Value {
    // Draft 7 is the newest that editors' YAML support knows throughout.
    let schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Layer>();
    let mut schema = schema.to_value();
    let condition = json!({
        "description": "CEL over `instance` and `vars`. Where it is false, the entry is dropped before layers merge.",
        "type": ["string", "boolean"],
    });
    for entry in entry_definitions(&schema) {
        if let Some(Value::Object(fields)) = schema.pointer_mut(&format!("{entry}/properties")) {
            fields.insert(IF.into(), condition.clone());
        }
    }
    schema
}

/// A pointer to the definition of each list's items. They all take `if`, which no type has as a field.
fn entry_definitions(schema: &Value) -> Vec<String> {
    let mut pointers: Vec<String> = match schema {
        Value::Object(map) => map.values().flat_map(entry_definitions).collect(),
        Value::Array(items) => items.iter().flat_map(entry_definitions).collect(),
        _ => Vec::new(),
    };
    if let Some(reference) = schema.pointer("/items/$ref").and_then(Value::as_str) {
        pointers.push(reference.replace('#', ""));
    }
    pointers
}
