//! Spec 2 runs its entries in order, and allows several for one name. This works out what would be left.

use std::collections::{HashMap, HashSet};

use super::super::check::{Checker, written_paths};
use super::super::config::{Config, v3};
use super::super::merge::{Keyed, OverlayChild, fold};
use super::normalize_path;
use crate::base::problem::Place;
use crate::config::spec::Located;

/// Leaves one entry for each path or name.
pub fn collapse(config: &mut Config, checker: &mut Checker<'_>) {
    resolve_filesystems(config, checker);
    join_repeated_entries(config, checker);
    displace(config, checker);
}

/// Puts the folder of each entry's file system before its path, and adds networkd's files.
fn resolve_filesystems(config: &mut Config, checker: &mut Checker<'_>) {
    let legacy = std::mem::take(&mut config.legacy);
    let mut prefixes = HashMap::from([("root".to_owned(), String::new())]);
    prefixes.extend(legacy.filesystems);
    let files = config.files.iter_mut().map(|entry| (&mut entry.value.path, &entry.place)).zip(legacy.files);
    let directories = config.directories.iter_mut().map(|entry| (&mut entry.value.path, &entry.place));
    let links = config.links.iter_mut().map(|entry| (&mut entry.value.path, &entry.place)).zip(legacy.links);
    for ((path, place), name) in files.chain(directories.zip(legacy.directories)).chain(links) {
        match prefixes.get(&name) {
            Some(prefix) if prefix.is_empty() => {}
            Some(prefix) => *path = on_the_node(&format!("/{prefix}{path}"), place, checker),
            None if name.is_empty() => checker.error(place, "", format!("{path} needs \"filesystem\": \"root\"")),
            None => checker.error(
                place,
                "filesystem",
                format!("the filesystem `{name}` is not supported or not defined; use `root`"),
            ),
        }
    }
    config.files.extend(legacy.networkd);
}

fn join_repeated_entries(config: &mut Config, checker: &mut Checker<'_>) {
    config.directories = fold(config.directories.drain(..), |earlier, later| {
        let overwrite = earlier.overwrite.max(later.overwrite);
        *earlier = later;
        earlier.overwrite = overwrite;
    });
    config.files = fold(config.files.drain(..), |earlier, later| join_files(earlier, later, checker));
    config.links = fold(config.links.drain(..), |earlier, later| {
        require_overwrite(&later.path, later.overwrite, &later.place, checker);
        *earlier = later;
    });
    config.units = fold(config.units.drain(..), join_units);
    for unit in &mut config.units {
        unit.dropins = unit.dropins.take().map(|dropins| fold(dropins, OverlayChild::overlay));
    }
    config.users = fold(config.users.drain(..), join_users);
    config.groups = fold(config.groups.drain(..), OverlayChild::overlay);
}

/// Ignition ran in an initramfs, where the node's root was /sysroot.
fn on_the_node(path: &str, place: &Place, checker: &mut Checker<'_>) -> String {
    let path = normalize_path(path);
    let path = path.strip_prefix("/sysroot").filter(|rest| rest.starts_with('/')).unwrap_or(&path);
    if let Err(message) = path.parse::<crate::config::spec::NodePath>() {
        checker.error(place, "filesystem", message);
    }
    path.into()
}

fn require_overwrite(path: &str, overwrite: Option<bool>, place: &Place, checker: &mut Checker<'_>) {
    if overwrite != Some(true) {
        checker.error(place, "", format!("an earlier entry already makes {path}; keep one, or set `overwrite`"));
    }
}

fn join_files(earlier: &mut Located<v3::File>, later: Located<v3::File>, checker: &mut Checker<'_>) {
    if later.contents.is_none() {
        return earlier.overlay(later);
    }
    require_overwrite(&later.path, later.overwrite, &later.place, checker);
    *earlier = later;
}

fn join_units(earlier: &mut Located<v3::Unit>, mut later: Located<v3::Unit>) {
    // Each entry was a preset line, of which systemd takes the first. New contents take a mask's place.
    later.enabled = earlier.enabled.or(later.enabled);
    if later.contents.is_some() {
        earlier.mask = None;
    }
    earlier.dropins.get_or_insert_default().extend(later.dropins.take().into_iter().flatten());
    earlier.overlay(later);
}

fn join_users(earlier: &mut Located<v3::User>, later: Located<v3::User>) {
    let is_given = |list: &Option<Vec<String>>| list.as_ref().is_some_and(|list| !list.is_empty());
    if is_given(&later.groups) {
        earlier.groups = None;
    }
    if is_given(&later.ssh_authorized_keys) {
        earlier.ssh_authorized_keys = None;
    }
    earlier.overlay(later);
}

/// Directories come first, then files, links and units; a later kind takes the path of an earlier.
fn displace(config: &mut Config, checker: &mut Checker<'_>) {
    let units: HashSet<String> = config.units.iter().flat_map(|unit| written_paths(unit)).collect();
    config.links.retain(|link| !units.contains(link.key()));
    config.files.retain(|file| !units.contains(file.key()));
    let mut is_displaced = |path: &str, later: &HashMap<&str, (Option<bool>, &Place)>| {
        let Some((overwrite, place)) = later.get(path) else { return false };
        require_overwrite(path, *overwrite, place, checker);
        true
    };
    let links = config.links.iter().map(|link| (link.key(), (link.overwrite, &link.place))).collect();
    config.files.retain(|file| !is_displaced(&file.path, &links));
    if !config.directories.is_empty() {
        let files = config.files.iter().map(|file| (file.key(), (file.overwrite, &file.place))).collect();
        config.directories.retain(|entry| !is_displaced(&entry.path, &links) && !is_displaced(&entry.path, &files));
    }
}
