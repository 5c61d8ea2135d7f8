//! Flatcar and Fedora CoreOS, where Ignition applies the user data before the agent starts.

use serde_json::Value;

use crate::base::document::Document;
use crate::base::error::Result;
use crate::config::format;
use crate::config::spec::{Location, Source};
use crate::host::Root;
use crate::remote::load::{Input, ParsedUserData};

/// Where an Ignition config puts what is for the agent: anything that user data may be.
pub(super) const OWN_USER_DATA: &str = "/etc/nodeboot/user-data";
const RESULT: &str = "/etc/.ignition-result.json";

/// Drops the part of the user data that Ignition has applied, and adds what an Ignition config has for the agent.
/// Also says whether it dropped any.
pub fn drop_applied_parts(given: Vec<Input>, root: &Root) -> Result<(Vec<Input>, bool)> {
    let mut inputs = Vec::new();
    let mut was_applied = false;
    for input in given {
        // Only user data has no URL. Ignition has not seen a document that is named in any other way.
        let parts = if input.base.is_none() && has_run(root) { format::parts(&input.document) } else { Vec::new() };
        if parts.iter().any(format::is_ignition) {
            was_applied = true;
            let others = parts.into_iter().filter(|part| !format::is_ignition(part));
            inputs.extend(others.map(|part| Input::new(part, None)));
        } else {
            let carried = carried(&input.document, OWN_USER_DATA);
            inputs.push(input);
            inputs.extend(unpack_user_data(carried)?);
        }
    }
    if was_applied {
        inputs.extend(unpack_user_data(root.read(OWN_USER_DATA)?)?);
    }
    Ok((inputs, was_applied))
}

/// The documents in the file at `OWN_USER_DATA`, if there is one.
pub(super) fn unpack_user_data(bytes: Option<Vec<u8>>) -> Result<Vec<Input>> {
    let Some(bytes) = bytes else { return Ok(Vec::new()) };
    Ok(ParsedUserData::unpack(&bytes, OWN_USER_DATA, None)?.inputs)
}

fn has_run(root: &Root) -> bool {
    let result = root.read(RESULT).ok().flatten().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    result.is_some_and(|result| result.get("userConfigProvided") == Some(&Value::Bool(true)))
}

/// The bytes that an Ignition config holds for `path`, still compressed if they are.
pub(super) fn carried(document: &Document, path: &str) -> Option<Vec<u8>> {
    // Most documents do not mention the path, and need not be parsed.
    memchr::memmem::find(document.text.as_bytes(), path.as_bytes())?;
    let config: Value = serde_json::from_str(&document.text).ok()?;
    let files = config.pointer("/storage/files")?.as_array()?;
    let file = files.iter().find(|file| file.get("path").is_some_and(|found| found == path))?;
    match Source::new(file.pointer("/contents/source")?.as_str()?).locate() {
        Ok(Location::Data(bytes)) => Some(bytes.expose().into()),
        _ => None,
    }
}
