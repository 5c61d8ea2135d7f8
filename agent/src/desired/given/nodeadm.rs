//! What an EKS image adds to the user data, and whether nodeadm is to read it instead.

use crate::base::error::Result;
use crate::config::format::nodeconfig::{self, DROPIN_FOLDER};
use crate::host::Root;
use crate::remote::load::{Input, ParsedUserData};

const UNITS: &str = "/etc/systemd/system";
const STANDS_ASIDE: &str = "systemd/system/nodeadm-run.service.d/10-nodeboot.conf";

/// The documents that are nodeboot's to apply: `given`, then the image's own NodeConfig files.
pub fn with_dropins(mut given: Vec<Input>, root: &Root) -> Result<Vec<Input>> {
    if owns_kubelet(root) {
        given.retain(|input| !nodeconfig::is_all_of(&input.document));
        return Ok(given);
    }
    // As under nodeadm, the image's files only add to user data, and count for nothing without it.
    if given.is_empty() {
        return Ok(given);
    }
    let is_document = |name: &String| [".yaml", ".yml", ".json"].iter().any(|end| name.to_lowercase().ends_with(end));
    for name in root.list(DROPIN_FOLDER)?.into_iter().filter(is_document) {
        let path = format!("{DROPIN_FOLDER}/{name}");
        given.extend(ParsedUserData::unpack(&root.read(&path)?.unwrap_or_default(), &path, None)?.inputs);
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
