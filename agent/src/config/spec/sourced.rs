//! Every entry that has a source, seen as a file, so that one piece of code resolves, checks, packs and grants them all.

use std::borrow::Cow;

use super::field::{Entries, Field, Located};
use super::file::{Directory, File, Purpose};
use super::hook::Hooks;
use super::layer::Layer;
use super::report::Reporter;
use super::text_source::TextSource;
use super::unit::Unit;
use super::value::NodePath;
use super::vars::{SecretVar, Var, Vars};
use super::whole::Spec;
use crate::base::error::Result;
use crate::base::problem::Place;

impl Layer {
    pub fn sources(&self) -> impl Iterator<Item = Cow<'_, Located<File>>> {
        all(self.files.entries(), self.directories.entries(), self.vars.get())
            .chain(self.authorities().into_iter().map(Cow::Owned))
            .chain(self.unit_sources().map(Cow::Owned))
            .chain(self.hooks.get().into_iter().flat_map(Hooks::scripts).map(Cow::Owned))
    }

    fn unit_sources(&self) -> impl Iterator<Item = Located<File>> {
        let files = self.units.entries().iter().flat_map(|unit| {
            let dropins = unit.dropins.iter().map(|dropin| Located::new(unit.dropin_file(dropin), &dropin.place));
            [Located::new(unit.unit_file(), &unit.place)].into_iter().chain(dropins)
        });
        files.filter(|file| file.source.get().is_some())
    }

    /// An entry is dropped unless `edit` gives true.
    pub fn edit_sources(&mut self, mut edit: impl FnMut(&mut Located<File>) -> bool) {
        self.files.get_mut().into_iter().for_each(|files| files.retain_mut(&mut edit));
        let mut edited = |file: File, place: &Place| {
            let mut file = Located::new(file, place);
            edit(&mut file).then_some(file.value)
        };
        if let Some(directories) = self.directories.get_mut() {
            directories.retain_mut(|Located { value, place }| match value.archive() {
                Some(archive) => edited(archive, place).map(|archive| value.set_archive(archive)).is_some(),
                None => true,
            });
        }
        if let Some(authorities) = self.trust.get_mut() {
            authorities.retain_mut(|Located { value: own, place }| {
                let Some(file) = edited(own.file(), place) else { return false };
                (own.source, own.sha256, own.sha512, own.is_beside_document) =
                    (file.source, file.sha256, file.sha512, file.is_beside_document);
                own.sealed = file.sealed;
                true
            });
        }
        for Located { value: unit, place } in self.units.entries_mut() {
            edit_unit(unit, place, &mut edited);
        }
        if let Some(Hooks { pre, post, check, failure }) = self.hooks.get_mut() {
            for (list, hooks) in Hooks::LISTS.into_iter().zip([pre, post, check, failure]) {
                let Some(hooks) = hooks.get_mut() else { continue };
                hooks.retain_mut(|Located { value: hook, place }| match hook.script(list) {
                    Some(script) => edited(script, place).map(|script| hook.set_source(script)).is_some(),
                    None => true,
                });
            }
        }
        if let Some(Vars(vars)) = self.vars.get_mut() {
            vars.retain(|name, var| match var {
                Field::Set(Located { value: Var::Secret(secret), place }) => {
                    edited(secret.file(name, place), place).map(|file| **secret = SecretVar::of(file)).is_some()
                }
                _ => true,
            });
        }
    }

    /// Of the merged layers: each with the secret vars that it names.
    pub fn reporters(&self) -> Entries<Reporter> {
        let (mut reporters, vars) = (self.report.clone().or_default(), self.vars.get());
        for reporter in reporters.iter_mut() {
            reporter.secrets = vars.map(|vars| vars.only(reporter.secret_vars())).unwrap_or_default();
            reporter.secrets.inherit(&self.kms.clone().or_default());
        }
        reporters
    }

    /// Stops at the first error.
    pub fn try_edit_sources(&mut self, mut edit: impl FnMut(&mut Located<File>) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        self.edit_sources(|file| {
            outcome = std::mem::replace(&mut outcome, Ok(())).and_then(|()| edit(file));
            true
        });
        outcome
    }
}

/// Where `edited` gives nothing, a drop-in is dropped, and a unit only loses its source.
fn edit_unit(unit: &mut Unit, place: &Place, edited: &mut impl FnMut(File, &Place) -> Option<File>) {
    if unit.source.get().is_some() {
        unit.set_source(edited(unit.unit_file(), place).unwrap_or_default());
    }
    let mut dropins = std::mem::take(&mut unit.dropins);
    dropins.retain_mut(|Located { value: dropin, place }| {
        dropin.source.get().is_none()
            || edited(unit.dropin_file(dropin), place).map(|file| dropin.set_source(file)).is_some()
    });
    unit.dropins = dropins;
}

impl Spec {
    pub fn sources(&self) -> impl Iterator<Item = Cow<'_, Located<File>>> {
        all(&self.files, &self.directories, Some(&self.vars)).chain(self.hooks.scripts().map(Cow::Owned))
    }
}

fn all<'a>(
    files: &'a [Located<File>],
    directories: &'a [Located<Directory>],
    vars: Option<&'a Vars>,
) -> impl Iterator<Item = Cow<'a, Located<File>>> {
    let archives = directories.iter().filter_map(|entry| Some(Located::new(entry.archive()?, &entry.place)));
    let secrets = vars.into_iter().flat_map(|vars| vars.0.keys().filter_map(|name| vars.file(name)));
    files.iter().map(Cow::Borrowed).chain(archives.chain(secrets).map(Cow::Owned))
}

impl Directory {
    pub fn archive(&self) -> Option<File> {
        self.source.get()?;
        let Self { path, source, sha256, sha512, headers, encrypted, secret, kms, skip, is_beside_document, .. } =
            self.clone();
        let archive = File {
            purpose: Purpose::Archive { strip_components: self.strip_components },
            owner: self.owner.clone(),
            sealed: self.sealed,
            only: self.only.clone(),
            ..File::default()
        };
        Some(File {
            path,
            source,
            sha256,
            sha512,
            headers,
            encrypted,
            secret,
            kms,
            skip,
            is_beside_document,
            ..archive
        })
    }

    pub fn set_archive(&mut self, archive: File) {
        let File { source, sha256, sha512, headers, sealed, encrypted, secret, kms, is_beside_document, .. } = archive;
        *self = Self {
            source,
            sha256,
            sha512,
            headers,
            encrypted,
            secret,
            kms,
            is_beside_document,
            sealed,
            ..std::mem::take(self)
        };
    }
}

impl Vars {
    /// Of a var with a source.
    pub fn file(&self, name: &str) -> Option<Located<File>> {
        let place = &self.find(name)?.place;
        Some(Located::new(self.secret(name)?.file(name, place), place))
    }
}

impl SecretVar {
    /// Its path only names it in messages.
    pub fn file(&self, name: &str, place: &Place) -> File {
        let Self { source, key, sha256, sha512, headers, encrypted, kms, is_beside_document } = self.clone();
        let (path, source) = (NodePath::trusted(format!("vars.{name}")), Field::new(source, place));
        let var = File { purpose: Purpose::Var, secret: !encrypted, ..File::default() };
        File { path, source, key, sha256, sha512, headers, encrypted, kms, is_beside_document, ..var }
    }

    pub fn of(File { source, key, sha256, sha512, headers, encrypted, kms, is_beside_document, .. }: File) -> Self {
        Self { source: source.or_default(), key, sha256, sha512, headers, encrypted, kms, is_beside_document }
    }
}
