use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::config::spec::{IF, Layer};

/// Print the document's JSON Schema, for editors
#[derive(clap::Args)]
pub struct Schema;

impl Schema {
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
    for entry in entries(&schema) {
        if let Some(Value::Object(fields)) = schema.pointer_mut(&format!("{entry}/properties")) {
            fields.insert(IF.into(), condition.clone());
        }
    }
    schema
}

/// A pointer to the definition of each list's items. They all take `if`, which no type has as a field.
fn entries(schema: &Value) -> Vec<String> {
    let own = schema.pointer("/items/$ref").and_then(Value::as_str).map(|reference| reference.replace('#', ""));
    let below =
        schema.as_object().into_iter().flat_map(|map| map.values()).chain(schema.as_array().into_iter().flatten());
    below.flat_map(entries).chain(own).collect()
}
