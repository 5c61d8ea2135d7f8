//! systemd units and their drop-ins.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Entries, Entry, is_default, keyed_by};
use super::file::{File, Purpose};

pub const UNIT_DIRECTORY: &str = "/etc/systemd/system";
const SUFFIXES: [&str; 12] = [
    "service",
    "socket",
    "device",
    "mount",
    "automount",
    "swap",
    "target",
    "path",
    "timer",
    "snapshot",
    "slice",
    "scope",
];

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unit {
    /// With its suffix, such as `audit.service`.
    pub name: String,
    /// The unit file. Leave it out for a unit that the image has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dropins: Entries<Dropin>,
    /// Fill facts and vars into the unit file and the drop-ins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template: bool,
    /// `true` enables the unit and `false` disables it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Whether to start it on this boot. By default an enabled or required unit is started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<bool>,
    /// The boot fails unless the unit starts, and is still up at the end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub required: bool,
    /// `true` masks the unit and `false` unmasks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mask: Option<bool>,
    /// Drops the inherited unit with this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skip: bool,
    /// Its document is a secret, and so its files are.
    #[serde(skip)]
    pub is_secret: bool,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dropin {
    /// Ends in `.conf`.
    pub name: String,
    pub content: String,
}

impl Unit {
    pub fn path(&self) -> String {
        format!("{UNIT_DIRECTORY}/{}", self.name)
    }

    pub fn is_masked(&self) -> bool {
        self.mask == Some(true)
    }

    /// A template without an instance cannot be started.
    pub fn is_started(&self) -> bool {
        self.start.or(self.enabled).unwrap_or(self.required) && !self.is_masked() && !self.name.contains("@.")
    }

    /// Had the image been built this way, the unit would not be running.
    pub fn is_stopped(&self) -> bool {
        (self.is_masked() || self.enabled == Some(false)) && !self.is_started() && !self.name.contains("@.")
    }

    pub fn has_files(&self) -> bool {
        self.content.is_some() || !self.dropins.is_empty()
    }

    /// The unit file, unless a mask takes its place, and the drop-ins.
    pub fn files(&self) -> impl Iterator<Item = File> {
        let own = self.content.iter().filter(|_| !self.is_masked()).map(|text| File::generated(self.path(), text));
        let dropin = |dropin: &Dropin| File::generated(format!("{}.d/{}", self.path(), dropin.name), &dropin.content);
        own.chain(self.dropins.iter().map(move |located| dropin(located))).map(|file| File {
            secret: self.is_secret,
            template: self.template,
            purpose: Purpose::Unit,
            ..file
        })
    }

    /// These names become paths and `systemctl` arguments, whichever format they came from.
    pub fn check_names(&self) -> Result<(), String> {
        let name = &self.name;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ":-_.\\@".contains(c);
        let has_suffix =
            name.rsplit_once('.').is_some_and(|(stem, suffix)| !stem.is_empty() && SUFFIXES.contains(&suffix));
        if !has_suffix || name.len() > 250 || !name.chars().all(is_plain) {
            return Err(format!(
                "`{name}` is not a unit name; use letters, digits and :-_.\\@, and a suffix such as .service or .timer"
            ));
        }
        let is_dropin = |name: &str| {
            name.ends_with(".conf") && name.len() <= 255 && !name.contains(|c: char| c == '/' || c.is_control())
        };
        match self.dropins.iter().find(|dropin| !is_dropin(&dropin.name)) {
            Some(dropin) => {
                Err(format!("the drop-in `{}` of {name} must be a file name that ends in .conf", dropin.name))
            }
            None => Ok(()),
        }
    }

    /// The rules of a native document.
    pub fn check(&self) -> Result<(), String> {
        if self.required && (self.is_masked() || self.is_stopped() || self.name.contains("@.")) {
            return Err(format!("{} is required, but masked, disabled or a template, so it would not run", self.name));
        }
        match self.is_masked() && (self.enabled == Some(true) || self.start == Some(true)) {
            true => Err(format!("{} is masked, so it cannot be enabled or started; keep one", self.name)),
            false => Ok(()),
        }
    }
}

keyed_by!(name: Unit);

impl Entry for Dropin {
    fn key(&self) -> String {
        self.name.clone()
    }
}
