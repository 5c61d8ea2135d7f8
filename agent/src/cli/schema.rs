use schemars::generate::SchemaSettings;

use crate::error::Result;
use crate::spec::Layer;

/// Print the document's JSON Schema, for editors
#[derive(clap::Args)]
pub struct Schema;

impl Schema {
    pub fn execute(self) -> Result<()> {
        // Draft 7 is the newest that editors' YAML support knows throughout.
        let schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Layer>();
        super::print(format!("{:#}\n", schema.as_value()))
    }
}
