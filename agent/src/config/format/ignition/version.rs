//! The spec versions, and what each one added.

use std::fmt;
use std::str::FromStr;

/// Major and minor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct IgnitionVersion(pub u8, pub u8);

/// Keys that are ignored, with a warning, in the earlier specs of the same major version.
const ADDED_KEYS: [(IgnitionVersion, &[&str]); 4] = [
    (
        IgnitionVersion(2, 1),
        &[
            "ignition.timeouts",
            "storage.directories",
            "storage.links",
            "storage.files.*.user.name",
            "storage.files.*.group.name",
            "systemd.units.*.enabled",
            "passwd.users.*.uid",
            "passwd.users.*.gecos",
            "passwd.users.*.homeDir",
            "passwd.users.*.noCreateHome",
            "passwd.users.*.primaryGroup",
            "passwd.users.*.groups",
            "passwd.users.*.noUserGroup",
            "passwd.users.*.system",
            "passwd.users.*.noLogInit",
            "passwd.users.*.shell",
        ],
    ),
    (
        IgnitionVersion(2, 2),
        &[
            "ignition.security",
            "storage.files.*.append",
            "storage.files.*.overwrite",
            "storage.directories.*.overwrite",
            "storage.links.*.overwrite",
            "networkd.units.*.dropins",
        ],
    ),
    (
        IgnitionVersion(3, 1),
        &[
            "ignition.proxy",
            "ignition.config.merge.*.compression",
            "ignition.config.merge.*.httpHeaders",
            "ignition.config.replace.compression",
            "ignition.config.replace.httpHeaders",
            "ignition.security.tls.certificateAuthorities.*.compression",
            "ignition.security.tls.certificateAuthorities.*.httpHeaders",
            "storage.filesystems.*.mountOptions",
            "storage.files.*.contents.httpHeaders",
            "storage.files.*.append.*.httpHeaders",
        ],
    ),
    (IgnitionVersion(3, 2), &["passwd.users.*.shouldExist", "passwd.groups.*.shouldExist"]),
];

impl IgnitionVersion {
    pub const NEWEST: Self = Self(3, 6);

    pub fn is_spec_2(self) -> bool {
        self.0 == 2
    }

    /// The keys that only later specs of this major version have, each with the spec that added it.
    pub fn later_keys(self) -> impl Iterator<Item = (Self, &'static str)> {
        let later = ADDED_KEYS.into_iter().filter(move |(since, _)| since.0 == self.0 && *since > self);
        later.flat_map(|(since, keys)| keys.iter().map(move |key| (since, *key)))
    }
}

impl FromStr for IgnitionVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.as_bytes() {
            [b'2', b'.', minor @ b'0'..=b'3', b'.', b'0'] => Ok(Self(2, minor - b'0')),
            [b'3', b'.', minor @ b'0'..=b'6', b'.', b'0'] => Ok(Self(3, minor - b'0')),
            b"" => Err("`ignition.version` is missing, or is not a string; write one such as \"3.4.0\"".into()),
            _ => Err(format!(
                "the Ignition spec version \"{text:.40}\" is not supported; \
                 set `ignition.version` to one of \"2.0.0\" to \"2.3.0\", or \"3.0.0\" to \"3.6.0\""
            )),
        }
    }
}

impl fmt::Display for IgnitionVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}
