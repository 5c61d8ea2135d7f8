//! Enabling, disabling and masking units → the links that `systemctl` would make or remove.
//!
//! As items of the write step they appear with the rest, durably, and work in a folder with no systemd.

mod files;
mod section;

use std::collections::{HashMap, HashSet};

use crate::base::error::Result;
use crate::base::problem::Place;
use crate::config::spec::{Located, NodePath, UNIT_DIRECTORY, Unit};
use crate::desired::model::{Item, Kind};
use crate::host::Root;
pub use files::SEARCH_PATH;
use files::{NULL, UnitFolders, UnitLookup};
use section::{UnitName, values};

const DEPENDENCIES: [(&str, &str); 3] = [("WantedBy", ".wants"), ("RequiredBy", ".requires"), ("UpheldBy", ".upholds")];

/// As `systemctl unmask`, `mask`, `disable` and `enable`, in that order.
/// `others` are the items that are written along with these, and may hold unit files.
pub fn unit_links(root: &Root, units: &[Located<Unit>], others: &[Item]) -> Result<Vec<Item>> {
    let mut files = UnitFolders::new(root, others);
    for unit in units {
        match unit.mask {
            Some(true) => files.set_link(unit.path(), Some(NULL.into())),
            Some(false) if matches!(files.link(&unit.path())?.as_deref(), Some(NULL)) => {
                files.set_link(unit.path(), None)
            }
            Some(false) if files.text(&unit.path())?.as_deref() == Some("") => files.set_link(unit.path(), None),
            _ => {}
        }
    }
    disable(&mut files, units.iter().filter(|unit| unit.enabled == Some(false)))?;
    let mut seen = HashSet::new();
    for unit in units.iter().filter(|unit| unit.enabled == Some(true) && !unit.is_masked()) {
        if let Some(why) = enable(&mut files, &unit.name, &unit.place, &mut seen)? {
            tracing::warn!("{}: {} cannot be enabled: {why}", unit.place, unit.name);
        }
    }
    let places: HashMap<_, _> = units.iter().map(|unit| (unit.name.as_str(), &unit.place)).collect();
    let item = |(path, target): (String, Option<String>)| {
        let link = Item::new(NodePath::trusted(path), target.map_or(Kind::Absent, Kind::Symlink));
        let place = places.get(file_name(link.path.as_str())).map_or(Place::whole("units"), |&at| at.clone());
        Item { place, ..link }
    };
    Ok(files.into_links().into_iter().map(item).collect())
}

/// Says why not, if it cannot be done.
fn enable(
    files: &mut UnitFolders<'_>,
    name: &str,
    place: &Place,
    seen: &mut HashSet<String>,
) -> Result<Option<&'static str>> {
    const NO_SECTION: &str = "there is no such unit, or it has no [Install] section";
    let (name, found) = files.find(name)?;
    let (path, texts) = match found {
        UnitLookup::Missing => return Ok(Some(NO_SECTION)),
        UnitLookup::Masked => return Ok(Some("it is masked; add `mask: false`")),
        UnitLookup::Unit { .. } if !seen.insert(name.clone()) => return Ok(None),
        UnitLookup::Unit { path, texts } => (path, texts),
    };
    let wanted = with_default_instance(&name, &texts);
    let aliases = values(&texts, "Alias", &wanted);
    for alias in aliases.iter().map(|alias| UnitName::completed_by(alias, &name)).filter(|alias| *alias != name) {
        let link = format!("{UNIT_DIRECTORY}/{alias}");
        let is_taken = files.text(&link)?.is_some() || files.link(&link)?.as_deref() == Some(NULL);
        if !can_stand_for(UnitName::of(&alias), UnitName::of(&name)) {
            tracing::warn!("{place}: {name} cannot have the alias {alias}, which is a name of another kind");
        } else if is_taken && !leads_to(files, &link, &path)? {
            tracing::warn!(
                "{place}: {name} does not get its alias, because {link} is taken; disable the unit that has it"
            );
        } else {
            link_to(files, link, &path)?;
        }
    }
    let is_masked = wanted != name && matches!(files.find(&wanted)?.1, UnitLookup::Masked);
    let mut has_rules = !aliases.is_empty() || UnitName::of(&name).is_template();
    for (key, suffix) in DEPENDENCIES {
        for by in values(&texts, key, &wanted) {
            has_rules = true;
            // A bare template can be wanted only by another template, which gives it its instance.
            if !is_masked && (!UnitName::of(&wanted).is_template() || UnitName::of(&by).instance.is_some()) {
                link_to(files, format!("{UNIT_DIRECTORY}/{by}{suffix}/{wanted}"), &path)?;
            }
        }
    }
    for other in values(&texts, "Also", &wanted) {
        has_rules = true;
        enable(files, &other, place, seen)?;
    }
    Ok((!has_rules).then_some(NO_SECTION))
}

fn with_default_instance(name: &str, texts: &[String]) -> String {
    match values(texts, "DefaultInstance", name).pop() {
        Some(instance) if UnitName::of(name).is_template() => UnitName::of(name).with_instance(&instance),
        _ => name.into(),
    }
}

fn can_stand_for(alias: UnitName<'_>, unit: UnitName<'_>) -> bool {
    let takes_aliases = ["service", "socket", "target", "device", "timer", "path"].contains(&unit.suffix);
    let has_its_instance = alias.instance == unit.instance || (unit.is_template() && alias.instance.is_some());
    takes_aliases && alias.suffix == unit.suffix && has_its_instance
}

/// A link to the image's file of the same name enables the unit just as well.
fn leads_to(files: &UnitFolders<'_>, link: &str, path: &str) -> Result<bool> {
    Ok(files.link(link)?.is_some() && file_name(&files.follow(link)?) == file_name(path))
}

fn link_to(files: &mut UnitFolders<'_>, link: String, path: &str) -> Result<()> {
    let kept = if leads_to(files, &link, path)? { files.link(&link)? } else { None };
    files.set_link(link, Some(kept.unwrap_or_else(|| path.into())));
    Ok(())
}

/// Removes every link that has the name of one of these units, or leads to one.
fn disable<'a>(files: &mut UnitFolders<'_>, units: impl Iterator<Item = &'a Located<Unit>>) -> Result<()> {
    let mut pending: Vec<_> = units.map(|unit| (unit.name.clone(), unit)).collect();
    let mut seen = HashSet::new();
    let mut marked = HashMap::new();
    while let Some((name, unit)) = pending.pop() {
        if !seen.insert(name.clone()) {
            continue;
        }
        match files.find(&name)? {
            (real_name, UnitLookup::Unit { texts, .. }) => {
                let also = values(&texts, "Also", &with_default_instance(&real_name, &texts));
                pending.extend(also.into_iter().map(|other| (other, unit)));
                marked.insert(real_name, unit);
            }
            (real_name, UnitLookup::Missing) => marked.extend([(real_name, unit), (name, unit)]),
            (_, UnitLookup::Masked) => {}
        }
    }
    if marked.is_empty() {
        return Ok(());
    }
    let mut removed = Vec::new();
    for folder in SEARCH_PATH {
        for link in links(files, folder)? {
            let name = file_name(&link);
            let names = [
                name.into(),
                UnitName::of(name).template().unwrap_or_default(),
                file_name(&files.follow(&link)?).into(),
            ];
            let Some(unit) = names.iter().find_map(|name| marked.get(name)) else { continue };
            // /lib is mostly a link to /usr/lib, and one warning is enough.
            let is_repeated = folder.starts_with("/lib") && files.link(&format!("/usr{link}"))?.is_some();
            if folder == UNIT_DIRECTORY {
                removed.push(link);
            } else if link != format!("{folder}/{name}") && files.follow(&link)? != NULL && !is_repeated {
                let place = &unit.place;
                tracing::warn!("{place}: {name} stays enabled by the image's {link}; to stop it, use `mask: true`");
            }
        }
    }
    for link in removed {
        files.set_link(link, None);
    }
    Ok(())
}

/// Those in a folder of units, and in the folders of dependencies there.
fn links(files: &UnitFolders<'_>, folder: &str) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for path in files.list(folder)?.iter().map(|name| format!("{folder}/{name}")) {
        if DEPENDENCIES.iter().any(|(_, suffix)| path.ends_with(suffix)) && files.link(&path)?.is_none() {
            found.extend(links(files, &path)?);
        } else if files.link(&path)?.is_some() {
            found.push(path);
        }
    }
    Ok(found)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
