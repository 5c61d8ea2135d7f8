//! Files, directories and links, each against what the root has at its path.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};

use super::contents::{self, Reader};
use super::entry::{Action, Entry};
use super::{Subject, present};
use crate::error::{Context, Result};
use crate::fetch::Blob;
use crate::host::Root;
use crate::parallel::at_once;
use crate::spec::{DecryptPattern, Directory, Field, File, Link, Located, Mode, Opaque, Owner, Scheme, Source};

pub struct Comparison<'a> {
    subject: &'a Subject,
    root: &'a Root,
    reader: Reader<'a>,
    secrets_on_root: BTreeSet<String>,
}

impl<'a> Comparison<'a> {
    pub fn new(subject: &'a Subject, root: &'a Root) -> Result<Self> {
        Ok(Self { subject, root, reader: Reader::new(subject)?, secrets_on_root: present::secret_paths(root) })
    }

    pub fn entries(&self, generated: &[Located<File>]) -> Result<Vec<Entry>> {
        let spec = &self.subject.spec;
        let decrypted = self.decrypted()?;
        let files: Vec<_> = spec.files.iter().chain(&decrypted).chain(generated).collect();
        let mut entries = spec.directories.iter().map(|entry| self.directory(entry)).collect::<Result<Vec<_>>>()?;
        entries.extend(at_once(&files, |file| self.file(file))?);
        for link in &spec.links {
            entries.push(self.link(link)?);
        }
        Ok(entries)
    }

    /// The plaintexts that `decrypt` makes, each as an encrypted file.
    fn decrypted(&self) -> Result<Vec<Located<File>>> {
        let spec = &self.subject.spec;
        let given = || spec.files.iter().filter(|file| !file.keeps_contents());
        let mut taken: HashSet<String> = given().map(|file| file.path.to_string()).collect();
        let mut plaintexts = Vec::new();
        for pattern in &spec.decrypt {
            let matched = given().filter(|file| !file.encrypted && pattern.matches(file.path.as_str()));
            let mut ciphertexts: Vec<File> = matched.map(|file| file.value.clone()).collect();
            for path in self.root.matching(pattern)?.into_iter().filter(|path| !taken.contains(path)) {
                let source = Source::from_path(&self.root.resolve(&path)?).unwrap_or_default();
                let source = Field::new(source, &pattern.place);
                ciphertexts.push(File { source, content: None, ..File::generated(path, "") });
            }
            for file in ciphertexts {
                let path = DecryptPattern::plaintext_path(file.path.as_str());
                if let Some(path) = path.filter(|path| taken.insert(path.to_string())) {
                    let file = File { path, encrypted: true, mode: None, compression: None, ..file };
                    plaintexts.push(Located::new(file, &pattern.place));
                }
            }
        }
        Ok(plaintexts)
    }

    fn file(&self, file: &Located<File>) -> Result<Entry> {
        let target = self.root.resolve_entry(file.path.as_str())?;
        let found = self.root.inspect(&target)?;
        let is_secret = file.is_secret();
        let mode = file.mode.or(is_secret.then_some(Mode(0o600)));
        let mode = mode.or_else(|| (!file.keeps_contents() || found.is_none()).then_some(Mode(0o644)));
        let mut entry = Entry::new("file", &file.path, &file.place);
        self.attributes(&mut entry, found.as_ref(), Metadata::is_file, mode, file.owner.as_ref())?;
        entry = entry.with([file.source.get().filter(|source| !source.has_scheme(&[Scheme::Data])).map(from)]);
        let old = found.as_ref().is_some_and(Metadata::is_file).then_some(Blob::Spooled(target));

        if is_secret {
            entry.details.push("secret, not shown".into());
            // KMS and the secret stores are asked only where there is something to compare with.
            let Some(old) = old else {
                let is_stored = file.source.get().is_some_and(Source::is_secret_store);
                return (file.encrypted && !is_stored).then(|| self.reader.stored(file)).transpose().map(|_| entry);
            };
            let new = self.reader.written(file).ok().flatten();
            entry.note_contents(new.and_then(|new| contents::are_equal(&old, &new).ok()));
            return Ok(entry);
        }
        let Some(new) = self.new_contents(file, old.as_ref())? else { return Ok(entry) };
        let is_equal = old.as_ref().map_or(Some(false), |old| contents::are_equal(old, &new).ok());
        entry.note_contents(is_equal);
        if is_equal == Some(false) {
            let modes = [mode, found.filter(|_| old.is_some()).as_ref().and_then(present::mode)];
            let is_private = modes.into_iter().flatten().any(|mode| mode.0 & 0o004 == 0)
                || self.secrets_on_root.contains(file.path.as_str())
                || self.subject.is_secret;
            entry.diff = (!is_private).then(|| contents::diff(old.as_ref(), &new)).flatten();
            entry.details.extend(entry.diff.is_none().then(|| "contents not shown".into()));
        }
        Ok(entry)
    }

    /// `None` if the contents stay as they are.
    fn new_contents(&self, file: &Located<File>, old: Option<&Blob>) -> Result<Option<Blob>> {
        let (own, appended) = (self.reader.written(file)?, self.reader.appended(file)?);
        if appended.is_empty() {
            return Ok(own);
        }
        let base = own.as_ref().or(old).map(contents::whole).transpose();
        let base = base.context(|| format!("cannot read {}", file.path))?.unwrap_or_default();
        // A run never appends the same thing twice.
        let is_done = own.is_none() && base.ends_with(&appended);
        Ok((!is_done).then(|| Blob::Memory(Opaque::new([base, appended].concat()))))
    }

    fn directory(&self, directory: &Located<Directory>) -> Result<Entry> {
        let found = self.root.inspect(&self.root.resolve_entry(directory.path.as_str())?)?;
        let mut entry = Entry::new("directory", &directory.path, &directory.place);
        self.attributes(&mut entry, found.as_ref(), Metadata::is_dir, directory.mode, directory.owner.as_ref())?;
        if found.is_some() && directory.overwrite == Some(true) {
            entry.note_change("emptied first".into());
        }
        Ok(entry)
    }

    fn link(&self, link: &Located<Link>) -> Result<Entry> {
        let path = self.root.resolve_entry(link.path.as_str())?;
        let found = self.root.inspect(&path)?;
        let mut entry = Entry::new(if link.hard { "hard link" } else { "link" }, &link.path, &link.place);
        entry.details.push(format!("to {}", link.target));
        let is_kind = if link.hard { Metadata::is_file } else { Metadata::is_symlink };
        self.attributes(&mut entry, found.as_ref(), is_kind, None, link.owner.as_ref())?;
        match fs::read_link(&path) {
            Ok(now) if now.as_os_str() != link.target.as_str() => entry.note_change(format!("was {}", now.display())),
            Err(_) if link.hard && found.is_some() => {
                let other = Blob::Spooled(self.root.resolve(&link.target)?);
                entry.note_contents(contents::are_equal(&Blob::Spooled(path), &other).ok());
            }
            _ => {}
        }
        Ok(entry)
    }

    /// Settles all of the entry that does not depend on contents.
    fn attributes(
        &self,
        entry: &mut Entry,
        found: Option<&Metadata>,
        is_kind: fn(&Metadata) -> bool,
        mode: Option<Mode>,
        owner: Option<&Owner>,
    ) -> Result<()> {
        entry.action = if found.is_some() { Action::Unchanged } else { Action::Create };
        if found.is_some_and(|found| !is_kind(found)) {
            entry.note_change(format!("in place of something that is not a {}", entry.kind));
        }
        let found = found.filter(|found| is_kind(found));
        match (found.and_then(present::mode), mode) {
            (Some(old), Some(new)) if old != new => entry.note_change(format!("mode {old} -> {new}")),
            _ => entry.details.extend(mode.map(|mode| format!("mode {mode}"))),
        }
        match (found, owner) {
            (Some(found), Some(owner)) if present::changes_owner(self.root, found, owner)? => {
                entry.note_change(format!("new owner {owner}"));
            }
            _ => entry.details.extend(owner.map(|owner| format!("owner {owner}"))),
        }
        Ok(())
    }
}

fn from(source: &Source) -> String {
    format!("from {}", super::entry::nearby(&source.origin()))
}
