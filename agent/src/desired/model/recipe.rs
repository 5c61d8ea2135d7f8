//! Every file whose bytes must be fetched: those that are listed, archives, hooks' scripts, and the plaintexts that `decrypt` makes.

use std::borrow::Cow;
use std::collections::HashSet;

use super::item::Contents;
use crate::base::digest::digest;
use crate::base::error::Result;
use crate::base::problem::Place;
use crate::config::spec::{DecryptPattern, Field, File, Located, NodePath, Scheme, Source, Spec, Vars};
use crate::remote::fetch::Blob;
use crate::remote::fetch::archive::{Member, Members};

pub struct Recipe<'a> {
    /// Its `kms` is complete: the document's settings are in it.
    pub file: Cow<'a, File>,
    pub place: Place,
    /// The recipe whose result is this one's ciphertext.
    pub ciphertext: Option<usize>,
    /// For a template, and for headers.
    pub vars: Cow<'a, Vars>,
}

#[derive(Clone)]
pub struct Fetched {
    pub contents: Contents,
    /// As they were before decryption.
    pub stored: Option<Blob>,
    /// Those that a template names.
    pub vars: Vars,
    /// The secret ones that its request has needed. They do not make the file a secret.
    pub header_vars: Vars,
    /// Of an archive that was opened.
    pub members: Option<Members>,
    /// `public_hash`.
    pub hash: Option<String>,
}

impl Recipe<'_> {
    /// Of an archive: entries that tell only that something will be at their paths.
    pub fn members_as_files(&self, fetched: &Fetched) -> impl Iterator<Item = Located<File>> {
        let members = fetched.members.iter().flatten();
        members.filter(|(_, member)| !matches!(member, Member::Directory(_))).map(|(name, _)| {
            let path = NodePath::trusted(format!("{}{name}", self.file.path.as_prefix()));
            let source = Field::new(Source::default(), &self.place);
            Located::new(File { path, source, ..File::default() }, &self.place)
        })
    }
}

impl Fetched {
    pub fn new(contents: Contents) -> Self {
        Self { contents, stored: None, vars: Vars::default(), header_vars: Vars::default(), members: None, hash: None }
    }

    /// Tells whether the file's source has changed. `None` for a secret, and where the document fixes the contents.
    pub fn public_hash(&self, file: &File) -> Result<Option<String>> {
        let is_pinned = file.sha256.is_some() || file.sha512.is_some();
        let may_change = file.source.get().is_some_and(|source| source.scheme() != Scheme::Data && !is_pinned)
            || file.append.iter().any(|more| more.source.scheme() != Scheme::Data);
        if file.is_secret() || !may_change {
            return Ok(None);
        }
        let path = file.path.as_str();
        match (&self.members, &self.contents, &self.stored) {
            (Some(members), ..) => Ok(Some(digest(members.iter().map(|(name, member)| describe(name, member))))),
            // What is filled in is not the source's.
            (_, _, Some(template)) if file.template => template.digest(path).map(Some),
            (_, Contents::Whole(blob) | Contents::Added(blob), _) => blob.digest(path).map(Some),
            _ => Ok(None),
        }
    }
}

fn describe(name: &str, member: &Member) -> String {
    match member {
        Member::File { mode, checksum, .. } => format!("{name}\0file {mode} {checksum}"),
        Member::Directory(mode) => {
            format!("{name}\0directory {}", mode.map(|mode| mode.to_string()).unwrap_or_default())
        }
        Member::Symlink(target) => format!("{name}\0link {target}"),
        Member::HardLink(target) => format!("{name}\0hard link {target}"),
    }
}

/// `on_image` has the path and the source of each ciphertext that a pattern matches there.
pub fn recipes<'a>(spec: &'a Spec, on_image: &[Located<(String, Source)>]) -> Vec<Recipe<'a>> {
    let kms = |file: &File| Some(spec.kms.overridden_by(file.kms.as_deref()).into());
    let listed = spec.files.iter().map(|Located { value: file, place }| Recipe {
        file: if file.encrypted { Cow::Owned(File { kms: kms(file), ..file.clone() }) } else { Cow::Borrowed(file) },
        place: place.clone(),
        ciphertext: None,
        vars: Cow::Borrowed(&spec.vars),
    });
    let archives = spec.directories.iter().filter_map(|directory| {
        let file = directory.archive().map(|file| Cow::Owned(File { kms: kms(&file), ..file }))?;
        Some(Recipe { file, place: directory.place.clone(), ciphertext: None, vars: Cow::Borrowed(&spec.vars) })
    });
    let scripts = spec.hooks.scripts().map(|Located { value: file, place }| Recipe {
        file: Cow::Owned(file),
        place,
        ciphertext: None,
        vars: Cow::default(),
    });
    let mut recipes: Vec<_> = listed.chain(archives).chain(scripts).collect();
    if spec.decrypt.is_empty() {
        return recipes;
    }
    let given = || spec.files.iter().enumerate().filter(|(_, file)| !file.keeps_contents());
    let mut taken: HashSet<String> = given().map(|(_, file)| file.path.to_string()).collect();
    let on_image: Vec<_> = on_image.iter().filter(|found| !taken.contains(&found.0)).collect();
    let mut add_plaintext = |ciphertext: &str, file: File, place: &Place, index| {
        if let Some(path) = DecryptPattern::plaintext_path(ciphertext)
            && taken.insert(path.to_string())
        {
            let entry = spec.decrypt.iter().rfind(|entry| entry.pattern.matches(ciphertext));
            let owner = entry.and_then(|entry| entry.owner.clone()).or(file.owner.clone());
            let mode = entry.and_then(|entry| entry.mode);
            let file = Cow::Owned(File { path, encrypted: true, kms: kms(&file), owner, mode, ..file });
            recipes.push(Recipe { file, place: place.clone(), ciphertext: index, vars: Cow::default() });
        }
    };
    for (index, file) in given().filter(|(_, file)| !file.encrypted) {
        if spec.decrypt.iter().any(|entry| entry.pattern.matches(file.path.as_str())) {
            let plaintext = File { kms: file.kms.clone(), owner: file.owner.clone(), ..File::default() };
            add_plaintext(file.path.as_str(), plaintext, &file.place, Some(index));
        }
    }
    for Located { value: (path, source), place } in on_image {
        add_plaintext(path, File { source: Field::new(source.clone(), place), ..File::default() }, place, None);
    }
    recipes
}
