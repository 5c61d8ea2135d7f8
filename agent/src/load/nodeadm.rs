//! What an image adds to the user data, and whether nodeadm or Ignition reads it instead.

use serde_json::Value;

use super::{Config, Input};
use crate::document::Document;
use crate::error::Result;
use crate::format;
use crate::format::nodeconfig::{self, DROPIN_FOLDER};
use crate::host::Root;
use crate::spec::{Location, Source};

const UNITS: &str = "/etc/systemd/system";
const STANDS_ASIDE: &str = "systemd/system/nodeadm-run.service.d/10-nodeboot.conf";

/// The documents that are nodeboot's to apply: `given`, then the image's own NodeConfig files.
pub fn with_dropins(given: Vec<Input>, root: &Root) -> Result<Vec<Input>> {
    let mut given = after_ignition(given, root)?;
    if owns_kubelet(root) {
        given.retain(|input| !nodeconfig::is_all_of(&input.document));
        return Ok(given);
    }
    // As under nodeadm, these cannot take the place of user data.
    if given.is_empty() {
        return Ok(given);
    }
    let is_document = |name: &String| [".yaml", ".yml", ".json"].iter().any(|end| name.to_lowercase().ends_with(end));
    for name in root.list(DROPIN_FOLDER)?.into_iter().filter(is_document) {
        let path = format!("{DROPIN_FOLDER}/{name}");
        given.extend(Config::unpack(&root.read(&path)?.unwrap_or_default(), &path, None)?.inputs);
    }
    Ok(given)
}

/// Whether nodeadm's units will start kubelet. The same test as in the drop-ins that the packages give them.
pub fn owns_kubelet(root: &Root) -> bool {
    let entry = |path: String| root.resolve_entry(path).and_then(|entry| root.inspect(&entry)).ok().flatten();
    let is_enabled = |unit: &str| {
        let is_masked = entry(format!("{UNITS}/{unit}")).is_some_and(|found| found.is_symlink());
        entry(format!("{UNITS}/multi-user.target.wants/{unit}")).is_some() && !is_masked
    };
    let has_dropin = || ["/usr/lib", "/etc"].iter().any(|folder| root.exists(&format!("{folder}/{STANDS_ASIDE}")));
    is_enabled("nodeadm-run.service") && !(is_enabled("nodeboot.service") && has_dropin())
}

/// Where an Ignition config puts what is for the agent: anything that user data may be.
const OWN_USER_DATA: &str = "/etc/nodeboot/user-data";
const RESULT: &str = "/etc/.ignition-result.json";

/// Drops the part of the user data that Ignition has applied, and adds what an Ignition config has for the agent.
fn after_ignition(given: Vec<Input>, root: &Root) -> Result<Vec<Input>> {
    let (mut inputs, mut was_applied) = (Vec::new(), false);
    for input in given {
        // Only user data has no URL. Ignition has not seen a document that is named in any other way.
        let parts = if input.base.is_none() && has_run(root) { format::parts(&input.document) } else { Vec::new() };
        if parts.iter().any(format::is_ignition) {
            was_applied = true;
            inputs
                .extend(parts.into_iter().filter(|part| !format::is_ignition(part)).map(|part| Input::new(part, None)));
        } else {
            let carried = carried(&input.document, OWN_USER_DATA);
            inputs.push(input);
            inputs.extend(own(carried)?);
        }
    }
    if was_applied {
        inputs.extend(own(root.read(OWN_USER_DATA)?)?);
    }
    Ok(inputs)
}

fn own(bytes: Option<Vec<u8>>) -> Result<Vec<Input>> {
    bytes.map_or(Ok(Vec::new()), |bytes| Ok(Config::unpack(&bytes, OWN_USER_DATA, None)?.inputs))
}

fn has_run(root: &Root) -> bool {
    let result = root.read(RESULT).ok().flatten().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    result.is_some_and(|result| result.get("userConfigProvided") == Some(&Value::Bool(true)))
}

/// The bytes that an Ignition config holds for `path`, still compressed if they are.
fn carried(document: &Document, path: &str) -> Option<Vec<u8>> {
    let config: Value = document.text.contains(path).then(|| serde_json::from_str(&document.text).ok())??;
    let files = config.pointer("/storage/files")?.as_array()?;
    let file = files.iter().find(|file| file.get("path").is_some_and(|found| found == path))?;
    match Source::new(file.pointer("/contents/source")?.as_str()?).locate() {
        Ok(Location::Data(bytes)) => Some(bytes.expose().into()),
        _ => None,
    }
}
