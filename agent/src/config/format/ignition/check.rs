//! What Ignition refuses. Each config is checked under its own spec, and the merged one again.

use std::collections::{HashMap, HashSet};

use super::config::{Config, given, v3};
use super::merge::Keyed;
use super::outline::Outline;
use super::resource;
use super::unit_file;
use super::version::IgnitionVersion;
use crate::base::limits;
use crate::base::problem::{Place, Problems};
use crate::config::spec::{Located, NodePath, Scheme, Source, UNIT_DIRECTORY, Unit};

pub struct Checker<'a> {
    version: IgnitionVersion,
    /// Gives the place of a field within an entry. A merged config has none.
    outline: Option<&'a Outline<'a>>,
    problems: &'a mut Problems,
    errors: usize,
    warnings: usize,
}

impl<'a> Checker<'a> {
    pub fn new(version: IgnitionVersion, outline: Option<&'a Outline<'a>>, problems: &'a mut Problems) -> Self {
        Self { version, outline, problems, errors: 0, warnings: 0 }
    }

    pub fn error(&mut self, entry: &Place, field: &str, message: impl Into<String>) {
        self.errors += 1;
        if self.errors <= limits::PROBLEMS {
            let within = self.outline.and_then(|outline| Some(outline.at(entry)?.nearest(field).place()));
            self.problems.error(within.as_ref().unwrap_or(entry), message);
        }
    }

    pub fn warn(&mut self, place: &Place, message: String) {
        self.warnings += 1;
        if self.warnings <= limits::PROBLEMS {
            self.problems.warn(place, message);
        }
    }

    pub fn config(&mut self, config: &Config) {
        self.references(config);
        for Located { value: file, place } in &config.files {
            self.node(place, &file.path, file.mode, &file.user, &file.group);
            if file.overwrite == Some(true) && file.contents.as_ref().is_none_or(|contents| contents.source.is_none()) {
                self.error(
                    place,
                    "overwrite",
                    "`overwrite` needs `contents.source`; for an empty file, write \"data:,\"",
                );
            }
            file.contents.iter().for_each(|contents| self.resource(place, "contents", contents));
            for (index, appended) in file.append.iter().flatten().enumerate() {
                self.resource(place, &format!("append.{index}"), appended);
            }
        }
        for Located { value: directory, place } in &config.directories {
            self.node(place, &directory.path, directory.mode, &directory.user, &directory.group);
        }
        for Located { value: link, place } in &config.links {
            self.node(place, &link.path, None, &link.user, &link.group);
            if given(&link.target).is_none_or(|target| target.contains('\0')) {
                self.error(place, "target", format!("the link {} needs a path as its `target`", link.path));
            }
        }
        config.units.iter().for_each(|unit| self.unit(unit));
        if !self.version.is_spec_2() {
            self.duplicates(config);
            self.paths(config);
        }
    }

    fn references(&mut self, config: &Config) {
        for Located { value, place } in config.replace.iter().chain(&config.children).chain(&config.authorities) {
            if given(&value.source).is_none() {
                self.error(place, "", "this entry needs a `source`");
            }
            self.resource(place, "", value);
        }
        let Some(Located { value: proxy, place }) = config.proxy.located() else { return };
        for (field, url) in [("httpProxy", &proxy.http_proxy), ("httpsProxy", &proxy.https_proxy)] {
            let Some(url) = given(url).map(Source::new) else { continue };
            if !url.has_scheme(&[Scheme::Http, Scheme::Https]) || url.locate().is_err() {
                self.error(place, field, format!("`{field}` must be an http or https URL"));
            }
        }
        self.unique(place, "noProxy", proxy.no_proxy.iter().flatten().map(Keyed::key));
    }

    fn resource(&mut self, place: &Place, field: &str, resource: &v3::Resource) {
        if let Err((within, message)) = resource::check(resource, self.version) {
            self.error(place, format!("{field}.{within}").trim_start_matches('.'), message);
        }
    }

    /// Lowering decodes the data URLs that survive merging. This is for those that may not.
    pub fn data_urls(&mut self, config: &Config) {
        for Located { value: file, place } in &config.files {
            if let Some(Err(("source", message))) = file.contents.as_ref().map(resource::contents) {
                self.error(place, "contents.source", message);
            }
            for (index, appended) in file.append.iter().flatten().enumerate() {
                if let Err(("source", message)) = resource::contents(appended) {
                    self.error(place, &format!("append.{index}.source"), message);
                }
            }
        }
    }

    fn node(
        &mut self,
        place: &Place,
        path: &str,
        mode: Option<i64>,
        user: &Option<v3::NodeUser>,
        group: &Option<v3::NodeGroup>,
    ) {
        if let Err(message) = path.parse::<NodePath>() {
            self.error(place, "path", message);
        }
        if let Some(mode) = mode.filter(|mode| !(0..=0o7777).contains(mode)) {
            self.error(place, "mode", format!("{mode} is not a mode; write 0 to 4095 in decimal, so 0644 as 420"));
        }
        if let Some(mode) = mode
            && let Some(meant) = meant_as_octal(mode)
        {
            let advice = format!("JSON's numbers are decimal, so for 0{mode} write {meant}");
            self.warn(place, format!("the mode {mode} of {path} looks like octal, but gives {mode:04o}; {advice}"));
        }
        let user = user.as_ref().map(|user| ("user", user.id, &user.name));
        let group = group.as_ref().map(|group| ("group", group.id, &group.name));
        for (field, id, name) in user.into_iter().chain(group) {
            if id.is_some() && given(name).is_some() {
                self.error(place, field, format!("the {field} of {path} has both `id` and `name`; keep one"));
            } else if id.is_some_and(|id| !(0..i64::from(u32::MAX)).contains(&id)) {
                self.error(place, field, format!("the {field} ID of {path} is out of range"));
            }
        }
    }

    fn unit(&mut self, Located { value: unit, place }: &Located<v3::Unit>) {
        let name = &unit.name;
        if let Err(message) = (Unit { name: name.clone(), ..Unit::default() }).check_names() {
            self.error(place, "name", message);
        }
        if let Some(Err(cause)) = unit.contents.as_deref().map(unit_file::check) {
            self.error(place, "contents", format!("{name} is not a valid unit file: {cause}"));
        }
        for (index, dropin) in unit.dropins.iter().flatten().enumerate() {
            let field = format!("dropins.{index}");
            if !dropin.name.ends_with(".conf") {
                self.error(place, &field, format!("the drop-in `{}` of {name} must end in .conf", dropin.name));
            } else if let Some(Err(cause)) = dropin.contents.as_deref().map(unit_file::check) {
                self.error(place, &field, format!("the drop-in {} of {name} is not valid: {cause}", dropin.name));
            }
        }
        if unit.enabled == Some(true) && given(&unit.contents).is_some_and(|text| !text.contains("[Install]")) {
            self.warn(place, format!("{name} is enabled, but has no [Install] section, so nothing starts it"));
        }
    }

    fn unique<'k>(&mut self, place: &Place, field: &str, keys: impl Iterator<Item = &'k str>) {
        let mut seen = HashSet::new();
        for (index, _) in keys.enumerate().filter(|(_, key)| !seen.insert(*key)) {
            self.error(place, &format!("{field}.{index}"), format!("this is listed twice in `{field}`; keep one"));
        }
    }

    fn unique_entries<'k>(&mut self, entries: impl Iterator<Item = (&'k str, &'k Place)>) {
        let mut seen = HashMap::new();
        for (key, place) in entries {
            if let Some(first) = seen.insert(key, place) {
                self.error(place, "", format!("`{}` is already listed at {first}; keep one", Source::new(key)));
            }
        }
    }

    fn duplicates(&mut self, config: &Config) {
        for list in [&config.children, &config.authorities] {
            self.unique_entries(list.iter().filter_map(|entry| Some((given(&entry.source)?, &entry.place))));
        }
        self.unique_entries(nodes(config));
        self.unique_entries(keys(&config.filesystems));
        self.unique_entries(keys(&config.units));
        self.unique_entries(keys(&config.users));
        self.unique_entries(keys(&config.groups));
        for unit in &config.units {
            self.unique(&unit.place, "dropins", unit.dropins.iter().flatten().map(Keyed::key));
        }
        for user in &config.users {
            self.unique(&user.place, "groups", user.groups.iter().flatten().map(Keyed::key));
            self.unique(&user.place, "sshAuthorizedKeys", user.ssh_authorized_keys.iter().flatten().map(Keyed::key));
        }
    }

    fn paths(&mut self, config: &Config) {
        let links: HashSet<&str> = config.links.iter().map(Keyed::key).collect();
        let unit_paths: HashSet<String> = config.units.iter().flat_map(|unit| written_paths(unit)).collect();
        for (path, place) in nodes(config) {
            let mut parents = path.rmatch_indices('/').filter_map(|(end, _)| path.get(..end));
            if let Some(link) = parents.find(|parent| links.contains(parent)) {
                self.error(
                    place,
                    "path",
                    format!("{path} lies below the link {link}; use the path that the link leads to"),
                );
            } else if unit_paths.contains(path) {
                self.error(place, "path", format!("{path} is also written by `systemd.units`; keep one"));
            }
        }
        let directories: HashSet<&str> = config.directories.iter().map(Keyed::key).collect();
        for link in config.links.iter().filter(|link| link.hard == Some(true)) {
            if let Some(target) = given(&link.target).filter(|target| directories.contains(target)) {
                self.error(&link.place, "target", format!("a hard link cannot lead to the directory {target}"));
            }
        }
    }
}

/// The digits read as octal, if that is an everyday mode and the number itself is not.
fn meant_as_octal(mode: i64) -> Option<i64> {
    // The owner can read, each class has no right that the one before it lacks, and a group that writes has them all.
    let is_everyday = |mode: i64| {
        let (owner, group, others) = (mode >> 6 & 7, mode >> 3 & 7, mode & 7);
        owner >= 4 && group & !owner == 0 && others & !group == 0 && (group & 2 == 0 || group == owner)
    };
    i64::from_str_radix(&mode.to_string(), 8).ok().filter(|meant| is_everyday(*meant) && !is_everyday(mode))
}

fn keys<T: Keyed>(list: &[Located<T>]) -> impl Iterator<Item = (&str, &Place)> {
    list.iter().map(|entry| (entry.key(), &entry.place))
}

fn nodes(config: &Config) -> impl Iterator<Item = (&str, &Place)> {
    keys(&config.directories).chain(keys(&config.files)).chain(keys(&config.links))
}

/// The files that a unit has contents for.
pub fn written_paths(unit: &v3::Unit) -> impl Iterator<Item = String> {
    let unit_path = given(&unit.contents).map(|_| format!("{UNIT_DIRECTORY}/{}", unit.name));
    let dropins = unit.dropins.iter().flatten().filter(|dropin| dropin.contents.is_some());
    unit_path.into_iter().chain(dropins.map(|dropin| format!("{UNIT_DIRECTORY}/{}.d/{}", unit.name, dropin.name)))
}

/// Before spec 3.6, setuid, setgid and sticky bits have no effect.
pub fn clear_special_bits(config: &mut Config, checker: &mut Checker<'_>) {
    if config.version >= IgnitionVersion(3, 6) {
        return;
    }
    let files = config.files.iter_mut().map(|file| (&mut file.value.mode, &file.place));
    let directories = config.directories.iter_mut().map(|entry| (&mut entry.value.mode, &entry.place));
    for (mode, place) in files.chain(directories) {
        if let Some(mode) = mode.as_mut().filter(|mode| (0o1000..=0o7777).contains(*mode)) {
            let message = format!(
                "the mode {mode} is {mode:o} in octal, and its setuid, setgid and sticky bits are ignored before spec 3.6"
            );
            checker.warn(place, message);
            *mode &= 0o777;
        }
    }
}
