//! One config of any spec, in the newest spec's types, with the place of each entry.

pub use ignition_config::v3_6 as v3;

use super::outline::Cursor;
use super::version::IgnitionVersion;
use crate::config::spec::{Entries, Field, Located, Opaque};

#[derive(Default)]
pub struct Config {
    pub version: IgnitionVersion,
    pub replace: Option<Located<v3::Resource>>,
    pub children: Entries<v3::Resource>,
    pub authorities: Entries<v3::Resource>,
    /// What `authorities` hold, once fetched.
    pub bundles: Vec<Opaque>,
    pub timeouts: Field<v3::Timeouts>,
    pub proxy: Field<v3::Proxy>,
    pub filesystems: Entries<v3::Filesystem>,
    pub files: Entries<v3::File>,
    pub directories: Entries<v3::Directory>,
    pub links: Entries<v3::Link>,
    pub units: Entries<v3::Unit>,
    pub users: Entries<v3::User>,
    pub groups: Entries<v3::Group>,
    /// Spec 2's entries, whose paths are known only once the children are in.
    pub legacy: LegacyStorage,
}

/// The items of the list at `path`, each with its place.
pub fn located<T>(root: Cursor<'_>, path: &str, list: Option<Vec<T>>) -> Entries<T> {
    let places = root.nearest(path).children().map(Cursor::place).chain(std::iter::repeat(root.place()));
    list.into_iter().flatten().zip(places).map(|(value, place)| Located { value, place }).collect()
}

pub fn section<T>(root: Cursor<'_>, path: &str, value: Option<T>) -> Field<T> {
    Field::of(value, &root.nearest(path).place())
}

/// Generators write `""` for what they leave unset.
pub fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

impl Config {
    pub fn from_spec3(parsed: v3::Config, version: IgnitionVersion, root: Cursor<'_>) -> Self {
        let ignition = parsed.ignition;
        let references = ignition.config.unwrap_or_default();
        let replace = references.replace.filter(|resource| resource.source.is_some());
        let authorities = ignition.security.and_then(|security| security.tls?.certificate_authorities);
        let storage = parsed.storage.unwrap_or_default();
        let passwd = parsed.passwd.unwrap_or_default();
        Self {
            version,
            replace: section(root, "ignition.config.replace", replace).into_located(),
            children: located(root, "ignition.config.merge", references.merge),
            authorities: located(root, "ignition.security.tls.certificateAuthorities", authorities),
            timeouts: section(root, "ignition.timeouts", ignition.timeouts),
            proxy: section(root, "ignition.proxy", ignition.proxy),
            filesystems: located(root, "storage.filesystems", storage.filesystems),
            files: located(root, "storage.files", storage.files),
            directories: located(root, "storage.directories", storage.directories),
            links: located(root, "storage.links", storage.links),
            units: located(root, "systemd.units", parsed.systemd.and_then(|systemd| systemd.units)),
            users: located(root, "passwd.users", passwd.users),
            groups: located(root, "passwd.groups", passwd.groups),
            ..Self::default()
        }
    }
}

/// Which file system each entry is on. `files[n]` here is for `files[n]` of the config, and so on.
#[derive(Default)]
pub struct LegacyStorage {
    /// Names, and the directory that each stands for.
    pub filesystems: Vec<(String, String)>,
    pub files: Vec<String>,
    pub directories: Vec<String>,
    pub links: Vec<String>,
    pub networkd: Entries<v3::File>,
}

impl LegacyStorage {
    pub fn extend(&mut self, child: Self) {
        self.filesystems.extend(child.filesystems);
        self.files.extend(child.files);
        self.directories.extend(child.directories);
        self.links.extend(child.links);
        self.networkd.extend(child.networkd);
    }
}
