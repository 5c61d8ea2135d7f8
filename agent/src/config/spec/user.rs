//! Users and groups. The fields are named as in Ignition.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{is_default, keyed_by};
use super::value::Opaque;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(description = "A user to create. One that exists is changed in the fields that are given.")]
pub struct User {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<u32>,
    /// The full name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gecos: Option<String>,
    /// An existing user's home is moved here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub home_dir: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub primary_group: Option<String>,
    /// Replaces the user's other groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// As in /etc/shadow. A new user without one cannot log in by password.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_hash: Option<Opaque>,
    /// Added to ~/.ssh/authorized_keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ssh_authorized_keys: Vec<String>,
    /// Create it as a system account.
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: bool,
    /// Create it without a home directory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_create_home: bool,
    /// Create it without a group of its own name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_user_group: bool,
    /// Create it without entries in lastlog and faillog.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_log_init: bool,
    /// `false` deletes the user, with its home.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub should_exist: Option<bool>,
    /// Drops the inherited entry with this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(description = "A group to create. One that exists is changed in the fields that are given.")]
pub struct Group {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gid: Option<u32>,
    /// As in /etc/gshadow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password_hash: Option<Opaque>,
    /// Create it as a system group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub system: bool,
    /// `false` deletes the group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub should_exist: Option<bool>,
    /// Drops the inherited entry with this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
}

/// These values become arguments of `useradd` and fields of /etc/passwd, whichever format they came from.
impl User {
    pub fn check(&self) -> Result<(), String> {
        let name = &self.name;
        std::iter::once(name).chain(&self.primary_group).chain(&self.groups).try_for_each(|name| check_name(name))?;
        for (field, path) in [("homeDir", &self.home_dir), ("shell", &self.shell)] {
            if path.as_ref().is_some_and(|path| !path.starts_with('/') || path.split('/').any(|name| name == "..")) {
                return Err(format!("the `{field}` of {name} must be an absolute path without `..`"));
            }
            check_field(field, name, path.as_ref().map(String::as_bytes))?;
        }
        check_field("gecos", name, self.gecos.as_ref().map(String::as_bytes))?;
        check_field("passwordHash", name, self.password_hash.as_ref().map(Opaque::expose))
    }
}

impl Group {
    pub fn check(&self) -> Result<(), String> {
        check_name(&self.name)?;
        check_field("passwordHash", &self.name, self.password_hash.as_ref().map(Opaque::expose))
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.@$".contains(c));
    if is_plain && (1..=32).contains(&name.len()) && !name.starts_with(['-', '.']) {
        return Ok(());
    }
    Err(format!(
        "`{}` is not a user or group name; use up to 32 letters, digits and _-.@$, and do not start with - or .",
        name.escape_debug()
    ))
}

fn check_field(field: &str, name: &str, value: Option<&[u8]>) -> Result<(), String> {
    if value.is_some_and(|value| value.iter().any(|byte| *byte == b':' || byte.is_ascii_control())) {
        return Err(format!("the `{field}` of {name} holds a colon or a line break; remove it"));
    }
    Ok(())
}

keyed_by!(name: User, Group);
