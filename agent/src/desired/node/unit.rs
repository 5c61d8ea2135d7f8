//! Finds a unit and its drop-ins as systemd would.

use std::collections::BTreeMap;

use super::overlay::Overlay;
use crate::base::error::Result;
use crate::desired::kube::UnitFile;
use crate::desired::unit_links::SEARCH_PATH;

pub fn files(overlay: &Overlay, name: &str) -> Result<Vec<UnitFile>> {
    let unit = SEARCH_PATH.iter().map(|folder| format!("{folder}/{name}")).find(|path| overlay.has(path));
    let mut dropins = BTreeMap::new();
    for folder in SEARCH_PATH.map(|folder| format!("{folder}/{name}.d/")) {
        let delivered = overlay.delivered.keys().filter_map(|path| path.strip_prefix(&folder)).map(String::from);
        for name in delivered.chain(overlay.root.list(&folder)?).filter(|name| name.ends_with(".conf")) {
            let path = format!("{folder}{name}");
            dropins.entry(name).or_insert(path);
        }
    }
    let read = |path: String| {
        Ok(UnitFile { text: overlay.text(&path)?, is_delivered: overlay.delivered.contains_key(&*path), path })
    };
    unit.into_iter().chain(dropins.into_values()).map(read).collect()
}
