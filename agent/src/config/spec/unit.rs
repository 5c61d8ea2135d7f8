//! systemd units and their drop-ins.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::field::{Entries, Entry, Field, Located, Merge, is_default};
use super::file::{File, Purpose};
use super::path_pattern::PathPattern;
use super::source::Source;
use super::text_source::{TextSource, text_source};
use super::value::Sha256;
use crate::base::problem::Place;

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
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Unit {
    /// With its suffix, such as `audit.service`.
    pub name: String,
    /// The unit file. Leave it out for a unit that the image has, or to add to an inherited entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// In place of `content`: a URL, or a path relative to this document.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub source: Field<Source>,
    /// The hash of the source as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    /// The source is a sealed file. `pack` sets this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sealed: bool,
    /// As a file's.
    #[serde(skip)]
    pub is_beside_document: bool,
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
    /// With `true` the boot fails unless the unit stays up. With `false` its failure does not even make the node degraded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required: Option<bool>,
    /// `apply` restarts the unit when it changes one of these paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restart_on: Vec<PathPattern>,
    /// `apply` reloads the unit when it changes one of these paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reload_on: Vec<PathPattern>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<String>,
    /// In place of `content`: a URL, or a path relative to this document.
    #[serde(default, skip_serializing_if = "Field::is_unset")]
    pub source: Field<Source>,
    /// The hash of the source as stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    /// The source is a sealed file. `pack` sets this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sealed: bool,
    /// As a file's.
    #[serde(skip)]
    pub is_beside_document: bool,
    /// The `template` of the entry that it was written in. It is set when the drop-in joins another layer's entry.
    #[serde(skip)]
    pub is_template: Option<bool>,
}

impl Unit {
    pub fn path(&self) -> String {
        format!("{UNIT_DIRECTORY}/{}", self.name)
    }

    pub fn is_masked(&self) -> bool {
        self.mask == Some(true)
    }

    pub fn is_required(&self) -> bool {
        self.required == Some(true)
    }

    /// A template without an instance, such as `getty@.service`, can be neither started nor stopped.
    fn lacks_instance(&self) -> bool {
        self.name.contains("@.")
    }

    pub fn is_started(&self) -> bool {
        self.start.or(self.enabled).unwrap_or(self.is_required()) && !self.is_masked() && !self.lacks_instance()
    }

    /// Whether it is to be stopped: had the image come with it masked or disabled, it would not be running.
    pub fn is_stopped(&self) -> bool {
        (self.is_masked() || self.enabled == Some(false)) && !self.is_started() && !self.lacks_instance()
    }

    fn has_unit_file(&self) -> bool {
        self.content.is_some() || self.source.get().is_some()
    }

    pub fn has_files(&self) -> bool {
        self.has_unit_file() || !self.dropins.is_empty()
    }

    /// The unit file, unless a mask takes its place, and the drop-ins. `place` is the entry's.
    pub fn files(&self, place: &Place) -> impl Iterator<Item = Located<File>> {
        let unit_file = (self.has_unit_file() && !self.is_masked()).then(|| Located::new(self.unit_file(), place));
        let dropins = self.dropins.iter().map(move |dropin| {
            let place = if dropin.place.origin == place.origin { place } else { &dropin.place };
            Located::new(self.dropin_file(dropin), place)
        });
        unit_file.into_iter().chain(dropins)
    }

    pub(super) fn unit_file(&self) -> File {
        let file = self.file(self.path(), self.content.as_deref(), self.template);
        self.with_source(file.clone()).unwrap_or(file)
    }

    pub(super) fn dropin_file(&self, dropin: &Dropin) -> File {
        let path = format!("{}.d/{}", self.path(), dropin.name);
        let file = self.file(path, dropin.content.as_deref(), dropin.is_template.unwrap_or(self.template));
        dropin.with_source(file.clone()).unwrap_or(file)
    }

    fn file(&self, path: String, text: Option<&str>, template: bool) -> File {
        let file = File::generated(path, text.unwrap_or_default());
        File { secret: self.is_secret, template, purpose: Purpose::Unit, skip: self.skip, ..file }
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
        self.check_source("content", self.content.is_some()).map_err(|why| format!("{} {why}", self.name))?;
        for dropin in &self.dropins {
            dropin.check().map_err(|why| format!("the drop-in `{}` of {} {why}", dropin.name, self.name))?;
        }
        PathPattern::check_all(&self.restart_on, "restartOn")?;
        PathPattern::check_all(&self.reload_on, "reloadOn")?;
        if self.is_required() && (self.is_masked() || self.is_stopped() || self.lacks_instance()) {
            return Err(format!("{} is required, but masked, disabled or a template, so it would not run", self.name));
        }
        if self.is_masked() && (self.enabled == Some(true) || self.start == Some(true)) {
            return Err(format!("{} is masked, so it cannot be enabled or started; keep one", self.name));
        }
        Ok(())
    }
}

impl Dropin {
    fn check(&self) -> Result<(), String> {
        if self.content.is_none() && self.source.get().is_none() {
            return Err("needs `content` or `source`".into());
        }
        self.check_source("content", self.content.is_some())
    }
}

impl Entry for Unit {
    fn key(&self) -> String {
        self.name.clone()
    }

    fn is_skipped(&self) -> bool {
        self.skip
    }

    /// One without `content` or `source` adds to the inherited entry. Its fields win, also over others that contradict them.
    fn over(later: Located<Self>, Located { value: mut earlier, place }: Located<Self>) -> Located<Self> {
        if later.has_unit_file() || later.skip || earlier.skip {
            return later;
        }
        let place = if earlier.has_unit_file() { place } else { later.place };
        let Self {
            name,
            content: _,
            source: _,
            sha256: _,
            sealed: _,
            is_beside_document: _,
            mut dropins,
            template,
            enabled,
            start,
            required,
            restart_on,
            reload_on,
            mask,
            skip,
            is_secret,
        } = later.value;
        if mask == Some(true) {
            earlier.enabled = None;
            earlier.start = None;
            earlier.required = None;
        } else if enabled == Some(false) {
            earlier.start = None;
            if earlier.required == Some(true) {
                earlier.required = None;
            }
        } else if [enabled, start, required].contains(&Some(true)) {
            if earlier.mask == Some(true) {
                earlier.mask = Some(false);
            }
            if required == Some(true) && earlier.enabled == Some(false) {
                earlier.enabled = None;
            }
        }
        for dropin in &mut dropins {
            dropin.is_template = dropin.is_template.or(Some(template));
        }
        if !earlier.has_files() {
            earlier.template = template;
        }
        earlier.dropins.merge(dropins);
        let unless_empty = |later: Vec<PathPattern>, earlier| if later.is_empty() { earlier } else { later };
        let value = Self {
            name,
            enabled: enabled.or(earlier.enabled),
            start: start.or(earlier.start),
            required: required.or(earlier.required),
            restart_on: unless_empty(restart_on, earlier.restart_on),
            reload_on: unless_empty(reload_on, earlier.reload_on),
            mask: mask.or(earlier.mask),
            skip,
            is_secret: is_secret || earlier.is_secret,
            ..earlier
        };
        Located { value, place }
    }
}

impl Entry for Dropin {
    fn key(&self) -> String {
        self.name.clone()
    }
}

text_source!(Unit, Dropin);
