//! Enabling, disabling and masking units → the links that `systemctl` would make or remove.
//!
//! As items of the write step they appear with the rest, durably, and work in a folder with no systemd.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use super::Root;
use super::write::{Item, Kind};
use crate::error::Result;
use crate::fetch::Blob;
use crate::spec::{Located, NodePath, UNIT_DIRECTORY, Unit};

const SEARCH_PATH: [&str; 5] = [
    UNIT_DIRECTORY,
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
const DEPENDENCIES: [(&str, &str); 3] = [("WantedBy", ".wants"), ("RequiredBy", ".requires"), ("UpheldBy", ".upholds")];

/// `others` are the items that are written along with these, and may hold unit files.
pub fn unit_links(root: &Root, units: &[Located<Unit>], others: &[Item]) -> Result<Vec<Item>> {
    let delivered = others.iter().filter(|item| item.path.as_str().contains("/systemd/system/"));
    let delivered = delivered.map(|item| (item.path.as_str(), &item.kind)).collect();
    let mut installer = Installer { root, delivered, links: BTreeMap::new(), seen: HashSet::new() };
    for unit in units.iter().filter(|unit| unit.enabled == Some(false)) {
        if !installer.ends_masked(unit)? {
            installer.disable(&unit.name)?;
        }
    }
    installer.seen.clear();
    for unit in units {
        match unit.mask {
            Some(true) => drop(installer.links.insert(unit.path(), Some("/dev/null".into()))),
            Some(false) if installer.is_masked_now(unit)? => drop(installer.links.insert(unit.path(), None)),
            _ => {}
        }
        if unit.enabled == Some(true) && !installer.ends_masked(unit)? && !installer.enable(&unit.name)? {
            tracing::warn!(
                "{}: {} cannot be enabled: there is no such unit, or it has no [Install] section",
                unit.place,
                unit.name
            );
        }
    }
    let Installer { links, delivered, .. } = installer;
    let wanted = links.into_iter().filter(|(path, _)| !delivered.contains_key(path.as_str()));
    Ok(wanted
        .map(|(path, target)| Item::new(NodePath::trusted(path), target.map_or(Kind::Absent, Kind::Symlink)))
        .collect())
}

struct Installer<'a> {
    root: &'a Root,
    delivered: HashMap<&'a str, &'a Kind>,
    /// Each link's target, or `None` to remove it.
    links: BTreeMap<String, Option<String>>,
    seen: HashSet<String>,
}

impl Installer<'_> {
    fn is_masked_now(&self, unit: &Unit) -> Result<bool> {
        Ok(fs::read_link(self.root.resolve_entry(unit.path())?).is_ok_and(|to| to.as_os_str() == "/dev/null"))
    }

    /// `systemctl` neither enables nor disables such a unit.
    fn ends_masked(&self, unit: &Unit) -> Result<bool> {
        let is_replaced = self.delivered.contains_key(unit.path().as_str());
        unit.mask.map_or_else(|| Ok(!is_replaced && self.is_masked_now(unit)?), Ok)
    }

    /// Whether the unit says how it is to be enabled.
    fn enable(&mut self, name: &str) -> Result<bool> {
        if !self.seen.insert(name.into()) {
            return Ok(true);
        }
        let Some((path, text)) = self.find(name)? else { return Ok(false) };
        let name = match (name.split_once("@."), install_values(&text, "DefaultInstance", name).pop()) {
            (Some((stem, suffix)), Some(instance)) => format!("{stem}@{instance}.{suffix}"),
            _ => name.into(),
        };
        let mut links = install_values(&text, "Alias", &name);
        for (key, suffix) in DEPENDENCIES {
            // A bare template can be wanted only by another template, which gives it its instance.
            let wanters =
                install_values(&text, key, &name).into_iter().filter(|by| !name.contains("@.") || by.contains('@'));
            links.extend(wanters.map(|by| format!("{by}{suffix}/{name}")));
        }
        let also = install_values(&text, "Also", &name);
        for link in links.iter().map(|link| format!("{UNIT_DIRECTORY}/{link}")) {
            // A link to the image's file of the same name enables the unit just as well, and stays.
            let present = fs::read_link(self.root.resolve_entry(&link)?).ok();
            let kept = present.filter(|to| to.file_name() == Path::new(&path).file_name());
            self.links.insert(link, Some(kept.map_or_else(|| path.clone(), |to| to.display().to_string())));
        }
        also.iter().try_for_each(|other| self.enable(other).map(drop))?;
        Ok(!links.is_empty() || !also.is_empty() || name.contains("@."))
    }

    fn disable(&mut self, name: &str) -> Result<()> {
        if !self.seen.insert(name.into()) {
            return Ok(());
        }
        let text = self.find(name)?.map(|(_, text)| text).unwrap_or_default();
        let mut links = install_values(&text, "Alias", name);
        for folder in self.root.list(UNIT_DIRECTORY)? {
            if DEPENDENCIES.iter().any(|(_, suffix)| folder.ends_with(suffix)) {
                let listed = self.root.list(&format!("{UNIT_DIRECTORY}/{folder}"))?.into_iter();
                let own = listed.filter(|other| other == name || template_of(other).as_deref() == Some(name));
                links.extend(own.map(|other| format!("{folder}/{other}")));
            }
        }
        for link in links.into_iter().map(|link| format!("{UNIT_DIRECTORY}/{link}")) {
            if self.root.resolve_entry(&link)?.is_symlink() {
                self.links.insert(link, None);
            }
        }
        install_values(&text, "Also", name).iter().try_for_each(|other| self.disable(other))
    }

    /// The path of a unit's file, and its text followed by that of its drop-ins.
    fn find(&self, name: &str) -> Result<Option<(String, String)>> {
        let names = std::iter::once(name.to_owned()).chain(template_of(name));
        for path in names.flat_map(|name| SEARCH_PATH.map(|folder| format!("{folder}/{name}"))) {
            let Some(mut text) = self.text(&path)? else { continue };
            let folder = format!("{UNIT_DIRECTORY}/{name}.d/");
            let mut dropins: Vec<_> = self.root.list(&folder)?.iter().map(|file| format!("{folder}{file}")).collect();
            dropins.extend(self.delivered.keys().filter(|path| path.starts_with(&folder)).map(|path| path.to_string()));
            dropins.sort();
            for dropin in dropins.iter().filter(|dropin| dropin.ends_with(".conf")) {
                text = format!("{text}\n[]\n{}", self.text(dropin)?.unwrap_or_default());
            }
            return Ok(Some((path, text)));
        }
        Ok(None)
    }

    fn text(&self, path: &str) -> Result<Option<String>> {
        let bytes = match self.delivered.get(path) {
            Some(Kind::File { contents: Some(Blob::Memory(bytes)), .. }) => Some(bytes.expose().to_vec()),
            Some(Kind::File { contents: Some(Blob::Spooled(staged)), .. }) => fs::read(staged).ok(),
            _ => self.root.read(path)?,
        };
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }
}

/// `getty@tty1.service` → `getty@.service`.
fn template_of(name: &str) -> Option<String> {
    let (stem, rest) = name.split_once('@')?;
    Some(format!("{stem}@.{}", rest.rsplit_once('.')?.1))
}

/// The words of a key in `[Install]`, with the specifiers for the unit's name filled in.
fn install_values(text: &str, key: &str, name: &str) -> Vec<String> {
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let (prefix, instance) = stem.split_once('@').unwrap_or((stem, ""));
    let (mut values, mut in_install) = (Vec::new(), false);
    for line in text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\\\n", " ").lines().map(str::trim) {
        if line.starts_with('[') {
            in_install = line == "[Install]";
        } else if let Some((_, words)) = line.split_once('=').filter(|(found, _)| in_install && found.trim() == key) {
            if words.trim().is_empty() {
                values.clear();
            }
            let filled = words.replace("%i", instance).replace("%p", prefix).replace("%N", stem).replace("%n", name);
            values.extend(filled.split_whitespace().map(|word| word.trim_matches('"').to_owned()));
        }
    }
    // Each becomes one name in a path.
    values.retain(|word| !word.contains('/') && !word.starts_with('.') && !word.is_empty());
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn install_keys_are_read_as_systemd_reads_them() {
        let text = "[Unit]\r\nWantedBy=no.target\r\n[Install]\r\nWantedBy=gone.target\r\nWantedBy=\r\n# WantedBy=x\r\n\
                    WantedBy = a.target \\\r\n b@%i.target ../up\r\n";
        assert_eq!(install_values(text, "WantedBy", "e@x.service"), ["a.target", "b@x.target"]);
    }
}
