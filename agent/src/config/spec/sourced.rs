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
        files_archives_and_vars(self.files.entries(), self.directories.entries(), self.vars.get())
            .chain(self.authorities().into_iter().map(Cow::Owned))
            .chain(self.unit_sources().map(Cow::Owned))
            .chain(self.hooks.get().into_iter().flat_map(Hooks::scripts).map(Cow::Owned))
    }

    fn unit_sources(&self) -> impl Iterator<Item = Located<File>> {
        self.units.entries().iter().flat_map(|unit| {
            let own = unit.source.get().map(|_| Located::new(unit.unit_file(), &unit.place));
            let dropins = unit.dropins.iter().filter(|dropin| dropin.source.get().is_some());
            own.into_iter().chain(dropins.map(|dropin| Located::new(unit.dropin_file(dropin), &dropin.place)))
        })
    }

    /// An entry is dropped unless `edit` gives true.
    pub fn edit_sources(&mut self, mut edit: impl FnMut(&mut Located<File>) -> bool) {
        if let Some(files) = self.files.get_mut() {
            files.retain_mut(&mut edit);
        }
        let mut edited = |file: File, place: &Place| {
            let mut file = Located::new(file, place);
            edit(&mut file).then_some(file.value)
        };
        if let Some(directories) = self.directories.get_mut() {
            directories.retain_mut(|Located { value, place }| {
                let Some(archive) = value.archive() else { return true };
                let Some(archive) = edited(archive, place) else { return false };
                value.set_archive(archive);
                true
            });
        }
        if let Some(authorities) = self.trust.get_mut() {
            authorities.retain_mut(|Located { value: authority, place }| {
                let Some(file) = edited(authority.file(), place) else { return false };
                authority.source = file.source;
                authority.sha256 = file.sha256;
                authority.sha512 = file.sha512;
                authority.is_beside_document = file.is_beside_document;
                authority.sealed = file.sealed;
                true
            });
        }
        for Located { value: unit, place } in self.units.entries_mut() {
            edit_unit(unit, place, &mut edited);
        }
        if let Some(Hooks { pre, post, check, failure }) = self.hooks.get_mut() {
            for (list, hooks) in Hooks::LISTS.into_iter().zip([pre, post, check, failure]) {
                let Some(hooks) = hooks.get_mut() else { continue };
                hooks.retain_mut(|Located { value: hook, place }| {
                    let Some(script) = hook.script(list) else { return true };
                    let Some(script) = edited(script, place) else { return false };
                    hook.set_source(script);
                    true
                });
            }
        }
        if let Some(Vars(vars)) = self.vars.get_mut() {
            vars.retain(|name, var| {
                let Field::Set(Located { value: Var::Secret(secret), place }) = var else { return true };
                let Some(file) = edited(secret.file(name, place), place) else { return false };
                **secret = SecretVar::of(file);
                true
            });
        }
    }

    /// The reporters of the merged layers, each with the secret vars that it names.
    pub fn reporters(&self) -> Entries<Reporter> {
        let mut reporters = self.report.clone().or_default();
        let vars = self.vars.get();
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
            if outcome.is_ok() {
                outcome = edit(file);
            }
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
        if dropin.source.get().is_none() {
            return true;
        }
        let Some(file) = edited(unit.dropin_file(dropin), place) else { return false };
        dropin.set_source(file);
        true
    });
    unit.dropins = dropins;
}

impl Spec {
    pub fn sources(&self) -> impl Iterator<Item = Cow<'_, Located<File>>> {
        files_archives_and_vars(&self.files, &self.directories, Some(&self.vars))
            .chain(self.hooks.scripts().map(Cow::Owned))
    }
}

fn files_archives_and_vars<'a>(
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
        Some(File {
            path: self.path.clone(),
            source: self.source.clone(),
            sha256: self.sha256.clone(),
            sha512: self.sha512.clone(),
            headers: self.headers.clone(),
            sealed: self.sealed,
            encrypted: self.encrypted,
            secret: self.secret,
            kms: self.kms.clone(),
            owner: self.owner.clone(),
            skip: self.skip,
            is_beside_document: self.is_beside_document,
            only: self.only.clone(),
            purpose: Purpose::Archive { strip_components: self.strip_components },
            ..File::default()
        })
    }

    pub fn set_archive(&mut self, archive: File) {
        self.source = archive.source;
        self.sha256 = archive.sha256;
        self.sha512 = archive.sha512;
        self.headers = archive.headers;
        self.sealed = archive.sealed;
        self.encrypted = archive.encrypted;
        self.secret = archive.secret;
        self.kms = archive.kms;
        self.is_beside_document = archive.is_beside_document;
    }
}

impl Vars {
    /// A var with a source, as a file.
    pub fn file(&self, name: &str) -> Option<Located<File>> {
        let place = &self.find(name)?.place;
        Some(Located::new(self.secret(name)?.file(name, place), place))
    }
}

impl SecretVar {
    /// Its path only names it in messages.
    pub fn file(&self, name: &str, place: &Place) -> File {
        let Self { source, key, sha256, sha512, headers, encrypted, kms, is_beside_document } = self.clone();
        let path = NodePath::trusted(format!("vars.{name}"));
        let source = Field::new(source, place);
        let var = File { purpose: Purpose::Var, secret: !encrypted, ..File::default() };
        File { path, source, key, sha256, sha512, headers, encrypted, kms, is_beside_document, ..var }
    }

    pub fn of(File { source, key, sha256, sha512, headers, encrypted, kms, is_beside_document, .. }: File) -> Self {
        Self { source: source.or_default(), key, sha256, sha512, headers, encrypted, kms, is_beside_document }
    }
}
