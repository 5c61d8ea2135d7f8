//! Small values that are written as text and checked as they are read.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

/// Gives a type with `FromStr` its serde form, and its schema.
macro_rules! written_as_text {
    ($type:ty, $schema:tt) => {
        $crate::config::spec::value::written_as_text!($type, $schema, |value: &$type| value.to_string());
    };
    ($type:ty, $schema:tt, $text:expr) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&($text)(self))
            }
        }

        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}
pub(crate) use written_as_text;

written_as_text!(crate::config::yaml::key::Key, {"type": "string"});

/// An absolute path on the node, in its simplest form.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodePath(String);

impl NodePath {
    /// For paths that the agent itself puts together from checked parts.
    pub fn trusted(path: impl Into<String>) -> Self {
        Self(path.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Only an archive's folder can be `/`.
    pub fn is_root(&self) -> bool {
        self.0 == "/"
    }

    /// What the paths below it start with, less their `/`.
    pub fn as_prefix(&self) -> &str {
        if self.is_root() { "" } else { &self.0 }
    }

    /// Whether a reboot takes it away.
    pub fn is_volatile(&self) -> bool {
        self.0.starts_with("/run/") || self.0.starts_with("/var/run/")
    }
}

impl FromStr for NodePath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shown = text.escape_debug();
        let Some(relative) = text.strip_prefix('/') else {
            // It is not quoted: it may be the secret that the file was meant to hold.
            return Err("this is not an absolute path; start it with /".into());
        };
        if text.contains(char::is_control) {
            Err(format!("`{shown}` holds a control character; remove it"))
        } else if relative.split('/').any(|name| matches!(name, "" | "." | "..")) {
            Err(format!("`{shown}` is not in its simplest form; write it without `.`, `..`, `//` or a final /"))
        } else if text.len() > 4000 || relative.split('/').any(|name| name.len() > 255) {
            Err("the path is too long: a name may have 255 bytes, and a path 4,000".into())
        } else {
            Ok(Self(text.into()))
        }
    }
}

impl fmt::Display for NodePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

written_as_text!(NodePath, {"type": "string", "pattern": "^/"});

/// Permission bits, always written in octal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(pub u32);

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.strip_prefix("0o").unwrap_or(text);
        match u32::from_str_radix(digits, 8) {
            Ok(bits) if bits <= 0o7777 && !digits.starts_with('+') => Ok(Self(bits)),
            _ => Err(format!("`{text}` is not a mode; write octal digits, such as 0644")),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.0)
    }
}

written_as_text!(Mode, {"type": ["string", "integer"], "pattern": "^(0o)?[0-7]{1,5}$"});

/// `USER`, `USER:GROUP` or `:GROUP`, each a name or a number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    pub user: Option<String>,
    pub group: Option<String>,
}

impl Owner {
    /// A user, with whichever group is that user's primary one. An empty name stands for it, as for `chown USER:`.
    pub fn login(user: &str) -> Self {
        Self { user: Some(user.into()), group: Some(String::new()) }
    }
}

impl FromStr for Owner {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (user, group) = text.split_once(':').unwrap_or((text, ""));
        if text.is_empty() || group.contains(':') || text.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(format!("`{text}` is not an owner; write USER or USER:GROUP, as names or numbers"));
        }
        let named = |name: &str| (!name.is_empty()).then(|| name.to_owned());
        Ok(Self { user: named(user), group: named(group) })
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.user.as_deref().unwrap_or_default())?;
        self.group.iter().try_for_each(|group| write!(f, ":{group}"))
    }
}

written_as_text!(Owner, {"type": ["string", "integer"]});

/// How long something may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeout(pub Duration);

impl Timeout {
    pub const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);

    pub const fn minutes(minutes: u64) -> Self {
        Self(Duration::from_secs(minutes * 60))
    }
}

impl FromStr for Timeout {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(text) {
            // To the library `M` is a month, but nobody who writes `5M` here means that.
            Ok(time) if !time.is_zero() && time <= Self::LONGEST && !text.contains('M') => Ok(Self(time)),
            _ => Err(format!("`{text}` is not a timeout; write a time with its unit, such as 90s or 5m, up to 30d")),
        }
    }
}

impl fmt::Display for Timeout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

written_as_text!(Timeout, {"type": "string", "examples": ["90s", "5m"]});

/// A hash of `N` bytes, written in hex.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digest<const N: usize>(pub Box<[u8; N]>);

impl<const N: usize> FromStr for Digest<N> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; N];
        hex::decode_to_slice(text.trim(), &mut bytes)
            .map_err(|_| format!("expected {} hex digits, as sha{}sum prints them", N * 2, N * 8))?;
        Ok(Self(Box::new(bytes)))
    }
}

impl<const N: usize> fmt::Display for Digest<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0.as_slice()))
    }
}

pub type Sha256 = Digest<32>;
pub type Sha512 = Digest<64>;

written_as_text!(Sha256, {"type": "string", "pattern": "^[0-9a-fA-F]{64}$"});
written_as_text!(Sha512, {"type": "string", "pattern": "^[0-9a-fA-F]{128}$"});

/// Bytes that may be a secret, and so cannot be printed: file contents, header values, password hashes.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Opaque(Arc<[u8]>);

impl Opaque {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().into())
    }

    pub fn expose(&self) -> &[u8] {
        &self.0
    }

    /// For a value that was given as text.
    pub fn expose_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.0)
    }
}

impl FromStr for Opaque {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self::new(text))
    }
}

impl fmt::Debug for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

written_as_text!(Opaque, {"type": "string"}, |bytes: &Opaque| bytes.expose_text().into_owned());

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modes_are_octal_however_written() {
        for text in ["0644", "644", "0o644"] {
            assert_eq!(text.parse(), Ok(Mode(0o644)));
        }
        for text in ["999", "17777", "rw-r--r--", "", "+644"] {
            assert!(text.parse::<Mode>().is_err(), "{text}");
        }
    }

    #[test]
    fn paths_are_absolute_and_simple() {
        assert!("/etc/a b/.c".parse::<NodePath>().is_ok());
        for text in ["etc/a", "/", "/a/", "/a//b", "/a/../b", "/a/./b", "/a\nb"] {
            assert!(text.parse::<NodePath>().is_err(), "{text}");
        }
    }

    #[test]
    fn timeouts_need_a_unit_and_an_end() {
        assert_eq!("1m30s".parse(), Ok(Timeout(Duration::from_secs(90))));
        for text in ["300", "0s", "5M", "100years"] {
            assert!(text.parse::<Timeout>().is_err(), "{text}");
        }
    }
}
