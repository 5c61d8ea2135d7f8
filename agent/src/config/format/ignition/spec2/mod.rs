//! Specs 2.0 to 2.3 → spec 3's types, entry for entry.

mod collapse;
mod schema;

pub use collapse::collapse;
pub use schema::Config as Parsed;

use super::check::Checker;
use super::config::{Config, LegacyStorage, given, located, section, v3};
use super::outline::Cursor;
use super::unit_file;
use super::version::IgnitionVersion;
use crate::base::problem::Place;
use crate::config::spec::{Entries, Located, Source};

fn map<T, U>(entries: Entries<T>, mut convert: impl FnMut(T, &Place) -> U) -> Entries<U> {
    entries.into_iter().map(|Located { value, place }| Located { value: convert(value, &place), place }).collect()
}

pub fn translate(parsed: Parsed, version: IgnitionVersion, root: Cursor<'_>, checker: &mut Checker<'_>) -> Config {
    let references = parsed.ignition.config.unwrap_or_default();
    let replace = references.replace.filter(|replace| given(&replace.source).is_some()).map(resource);
    let authorities = parsed.ignition.security.and_then(|security| security.tls?.certificate_authorities);
    let storage = parsed.storage.unwrap_or_default();
    let passwd = parsed.passwd.unwrap_or_default();
    let mut legacy = LegacyStorage::default();
    let mut filesystems = Vec::new();
    for Located { value: entry, place } in located(root, "storage.filesystems", storage.filesystems) {
        legacy.filesystems.extend(entry.name.zip(entry.path));
        filesystems.extend(entry.mount.and_then(filesystem).map(|value| Located { value, place }));
    }
    for unit in located(root, "networkd.units", parsed.networkd.and_then(|networkd| networkd.units)) {
        legacy.networkd.extend(networkd(unit, checker));
    }
    let mut nodes = |path: &str, list: Option<Vec<schema::Node>>, filesystems: &mut Vec<String>| {
        map(located(root, path, list), |mut node, place| {
            filesystems.push(node.filesystem.take().unwrap_or_default());
            node.path = normalize_path(&node.path);
            if node.append == Some(true) && node.overwrite == Some(true) {
                checker.error(place, "append", "a file cannot have both `append` and `overwrite`; keep one");
            }
            if node.mode.is_none() && node.target.is_none() && node.append != Some(true) {
                checker.warn(
                    place,
                    format!("{} has no `mode`, so it gets 0000; write 420 for 0644, or 493 for 0755", node.path),
                );
            }
            node
        })
    };
    let files = nodes("storage.files", storage.files, &mut legacy.files);
    let directories = nodes("storage.directories", storage.directories, &mut legacy.directories);
    let links = nodes("storage.links", storage.links, &mut legacy.links);
    Config {
        version,
        replace: section(root, "ignition.config.replace", replace).into_located(),
        children: map(located(root, "ignition.config.append", references.append), |child, _| resource(child)),
        authorities: located(root, "ignition.security.tls.certificateAuthorities", authorities),
        timeouts: section(root, "ignition.timeouts", parsed.ignition.timeouts),
        filesystems,
        files: map(files, |node, _| file(node)),
        directories: map(directories, |schema::Node { path, overwrite, user, group, mode, .. }, _| v3::Directory {
            path,
            overwrite,
            user,
            group,
            mode,
        }),
        links: map(links, |schema::Node { path, overwrite, user, group, target, hard, .. }, _| v3::Link {
            path,
            overwrite,
            user,
            group,
            target,
            hard,
        }),
        units: map(located(root, "systemd.units", parsed.systemd.and_then(|systemd| systemd.units)), |entry, _| {
            unit(entry)
        }),
        users: map(located(root, "passwd.users", passwd.users), |entry, place| user(entry, place, checker)),
        groups: located(root, "passwd.groups", passwd.groups),
        legacy,
        ..Config::default()
    }
}

/// A relative path stays as it is, to be refused.
fn normalize_path(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => {
                names.pop();
            }
            _ => names.push(name),
        }
    }
    if path.starts_with('/') { format!("/{}", names.join("/")) } else { path.into() }
}

fn resource(schema::Resource { source, compression, verification }: schema::Resource) -> v3::Resource {
    v3::Resource { source: Some(source.unwrap_or_default()), compression, verification, http_headers: None }
}

/// Spec 2 has no mount point: a unit of the config mounts it.
fn filesystem(mount: schema::Mount) -> Option<v3::Filesystem> {
    if mount.device.is_none() && mount.format.is_none() {
        return None;
    }
    let device = mount.device.unwrap_or_default();
    let create = mount.create.unwrap_or_default();
    Some(v3::Filesystem {
        format: mount.format,
        label: mount.label,
        uuid: mount.uuid,
        options: mount.options.or(create.options),
        wipe_filesystem: mount.wipe_filesystem.or(create.force),
        ..v3::Filesystem::new(device)
    })
}

fn file(node: schema::Node) -> v3::File {
    let data = resource(node.contents.unwrap_or_default());
    // With `overwrite: false`, even an append fails on a file that is there, so it counts as contents.
    let appends = node.append == Some(true) && node.overwrite.is_none();
    let (contents, append) = if appends { (None, Some(vec![data])) } else { (Some(data), None) };
    let overwrite = node.overwrite.or(contents.is_some().then_some(true));
    v3::File { path: node.path, overwrite, user: node.user, group: node.group, mode: node.mode, contents, append }
}

fn unit(unit: schema::Unit) -> v3::Unit {
    let dropins = unit.dropins.into_iter().flatten().filter(|dropin| given(&dropin.contents).is_some());
    v3::Unit {
        name: unit.name,
        contents: unit.contents.filter(|text| !text.is_empty()),
        dropins: Some(dropins.collect()),
        enabled: if unit.enable == Some(true) { Some(true) } else { unit.enabled },
        mask: unit.mask.filter(|mask| *mask),
    }
}

fn networkd(Located { value: unit, place }: Located<schema::Unit>, checker: &mut Checker<'_>) -> Entries<v3::File> {
    let is_named = |name: &str, ends: &[&str]| {
        ends.iter().any(|end| name.ends_with(end)) && !name.contains(|c: char| c == '/' || c.is_control())
    };
    let name = &unit.name;
    if !is_named(name, &[".network", ".netdev", ".link"]) {
        checker.error(&place, "name", format!("`{name}` must be a file name that ends in .network, .netdev or .link"));
    }
    let mut texts = vec![(name.clone(), unit.contents)];
    for dropin in unit.dropins.into_iter().flatten() {
        if !is_named(&dropin.name, &[".conf"]) {
            checker.error(
                &place,
                "dropins",
                format!("the drop-in `{}` must be a file name that ends in .conf", dropin.name),
            );
        }
        texts.push((format!("{name}.d/{}", dropin.name), dropin.contents));
    }
    let file = |(name, text): (String, Option<String>)| {
        let text = given(&text)?;
        if let Err(cause) = unit_file::check(text) {
            checker.error(&place, "contents", format!("{name} is not a valid unit file: {cause}"));
        }
        let contents = v3::Resource { source: Some(format!("data:,{}", Source::escape(text))), ..Default::default() };
        let file = v3::File::new(format!("/etc/systemd/network/{name}"));
        Some(Located::new(
            v3::File { contents: Some(contents), mode: Some(0o644), overwrite: Some(true), ..file },
            &place,
        ))
    };
    texts.into_iter().filter_map(file).collect()
}

fn user(user: schema::User, place: &Place, checker: &mut Checker<'_>) -> v3::User {
    let flat = &user.account;
    let has_flat = flat.uid.is_some()
        || [&flat.gecos, &flat.home_dir, &flat.primary_group, &flat.shell]
            .into_iter()
            .any(|text| given(text).is_some())
        || [flat.no_create_home, flat.no_user_group, flat.system, flat.no_log_init].contains(&Some(true))
        || flat.groups.as_ref().is_some_and(|groups| !groups.is_empty());
    if has_flat && user.create.is_some() {
        let message = format!("the user {} has fields both in `create` and beside it; move them out of it", user.name);
        checker.error(place, "create", message);
    }
    let account = user.create.unwrap_or(user.account);
    v3::User {
        name: user.name,
        password_hash: user.password_hash,
        ssh_authorized_keys: user.ssh_authorized_keys,
        uid: account.uid,
        gecos: account.gecos,
        home_dir: account.home_dir,
        no_create_home: account.no_create_home,
        primary_group: account.primary_group,
        groups: account.groups,
        no_user_group: account.no_user_group,
        system: account.system,
        no_log_init: account.no_log_init,
        shell: account.shell,
        should_exist: None,
    }
}
