//! The fetch step: every file's bytes in hand, checked and decrypted, before anything changes.

use std::collections::HashSet;
use std::io::Read;

use super::volatile::{Kept, Volatile, copy_path};
use crate::aws::Aws;
use crate::error::{Context, Error, Result};
use crate::fetch::{self, Blob, Fetcher};
use crate::host::write::{Item, Kind};
use crate::host::{Root, Staging, paths};
use crate::limits;
use crate::parallel::at_once;
use crate::problem::Place;
use crate::spec::{
    DecryptPattern, Directory, Field, File, Kms, Link, Located, NodePath, Opaque, Resource, Source, Spec, template,
};

/// All that the write step is to put in place.
#[derive(Default)]
pub(super) struct Delivery {
    pub items: Vec<Item>,
    /// What a reboot takes away, and the copies that it is put back from.
    pub volatile: Volatile,
    pub copies: Vec<Item>,
    pub sources: usize,
    pub decrypted: usize,
    /// Less its files, which have become `items`.
    pub spec: Option<Spec>,
}

struct Job<'a> {
    file: &'a Located<File>,
    /// Where `decrypt` puts this file's plaintext.
    plaintext: Option<NodePath>,
}

struct Fetched {
    item: Item,
    kept: Option<Kept>,
}

struct Courier<'a> {
    fetcher: Fetcher,
    aws: &'a Aws,
    staging: &'a Staging,
    kms: &'a Kms,
}

impl Delivery {
    pub fn of(spec: &Spec, aws: &Aws, root: &Root, staging: &Staging) -> Result<Self> {
        let listed: HashSet<&str> = match spec.decrypt.is_empty() {
            true => HashSet::new(),
            false => spec.files.iter().filter(|file| !file.keeps_contents()).map(|file| file.path.as_str()).collect(),
        };
        let on_image = ciphertexts_on_image(spec, &listed, root)?;
        let plaintext = |file: &File| {
            let is_match = !file.encrypted
                && !file.keeps_contents()
                && spec.decrypt.iter().any(|glob| glob.matches(file.path.as_str()));
            is_match
                .then(|| DecryptPattern::plaintext_path(file.path.as_str()))?
                .filter(|path| !listed.contains(path.as_str()))
        };
        let jobs = spec.files.iter().map(|file| Job { file, plaintext: plaintext(file) });
        let jobs = jobs.chain(on_image.iter().map(|file| Job { file, plaintext: None }));
        let mut delivery =
            Self::fetch(jobs.collect(), &Courier { fetcher: Fetcher::new(aws), aws, staging, kms: &spec.kms })?;
        delivery.add_entries(
            spec.directories.iter().map(|entry| &entry.value),
            spec.links.iter().map(|entry| &entry.value),
        );
        Ok(delivery)
    }

    pub fn restoring(volatile: &Volatile, aws: &Aws, root: &Root, staging: &Staging) -> Result<Self> {
        let mut files = Vec::new();
        for mut file in volatile.files.iter().cloned() {
            if file.keeps_contents() {
                file.source = local_source(root, copy_path(&file.path).as_str(), &Place::default())?;
            }
            files.push(Located::new(file, &Place::whole(paths::STATE)));
        }
        let jobs = files.iter().map(|file| Job { file, plaintext: None }).collect();
        let mut delivery =
            Self::fetch(jobs, &Courier { fetcher: Fetcher::new(aws), aws, staging, kms: &Kms::default() })?;
        delivery.add_entries(volatile.directories.iter(), volatile.links.iter());
        Ok(delivery)
    }

    /// A file that the user gives takes the place of the agent's own.
    pub fn add_generated(&mut self, files: Vec<File>) {
        for file in files {
            if self.items.iter().all(|item| item.path != file.path) {
                let item = Item::file(&file, file.content.clone().map(Blob::Memory), Vec::new());
                self.add(Fetched { kept: Kept::of(&file, &item, None, Kms::default), item });
            }
        }
    }

    fn fetch(jobs: Vec<Job<'_>>, courier: &Courier<'_>) -> Result<Self> {
        let mut delivery = Self { items: Vec::with_capacity(jobs.len()), ..Self::default() };
        for Job { file, plaintext } in &jobs {
            delivery.sources += usize::from(file.source.get().is_some()) + file.append.len();
            delivery.decrypted += usize::from(file.encrypted || plaintext.is_some());
        }
        let (at_hand, remote): (Vec<_>, Vec<_>) = jobs.into_iter().partition(|job| {
            job.file.source.get().is_none()
                && job.file.append.is_empty()
                && !job.file.encrypted
                && job.plaintext.is_none()
        });
        for job in &at_hand {
            delivery.add(courier.fetch(job.file)?);
        }
        let fetched = at_once(&remote, |job| courier.fetch_with_plaintext(job))?;
        fetched.into_iter().flatten().for_each(|fetched| delivery.add(fetched));
        Ok(delivery)
    }

    fn add(&mut self, Fetched { item, kept }: Fetched) {
        self.items.push(item);
        if let Some(Kept { file, copy }) = kept {
            self.volatile.files.push(file);
            self.copies.extend(copy);
        }
    }

    fn add_entries<'a>(
        &mut self,
        directories: impl Iterator<Item = &'a Directory> + Clone,
        links: impl Iterator<Item = &'a Link> + Clone,
    ) {
        self.items.extend(directories.clone().map(Item::directory).chain(links.clone().map(Item::link)));
        self.volatile.directories.extend(directories.filter(|entry| entry.path.is_volatile()).cloned());
        self.volatile.links.extend(links.filter(|entry| entry.path.is_volatile()).cloned());
    }
}

impl Courier<'_> {
    fn fetch_with_plaintext(&self, job: &Job<'_>) -> Result<Vec<Fetched>> {
        let fetched = self.fetch(job.file)?;
        let (Some(path), Kind::File { contents: Some(ciphertext), .. }) = (&job.plaintext, &fetched.item.kind) else {
            return Ok(vec![fetched]);
        };
        let File { kms, owner, .. } = job.file.value.clone();
        let file =
            Located::new(File { path: path.clone(), encrypted: true, kms, owner, ..File::default() }, &job.file.place);
        let plaintext = self.finish(&file, Some(ciphertext.clone()), job.file.path.as_str())?;
        Ok(vec![fetched, plaintext])
    }

    fn fetch(&self, file: &Located<File>) -> Result<Fetched> {
        let Some(resource) = file.resource() else {
            return self.finish(file, file.content.clone().map(Blob::Memory), file.path.as_str());
        };
        let stored = self.fetcher.get(&resource, &self.staging.spool(&file.path))?;
        self.finish(file, Some(stored), &format!("{} (from {})", file.path, resource.source))
    }

    /// From the bytes as stored to the bytes as written.
    fn finish(&self, file: &Located<File>, stored: Option<Blob>, what: &str) -> Result<Fetched> {
        let spool = self.staging.spool(&file.path);
        let kms = || self.kms.overridden_by(file.kms.as_deref());
        let contents = stored.clone().map(|mut blob| {
            if file.encrypted {
                blob = self.fetcher.decrypt(&blob, &kms(), what, &spool)?;
            }
            if file.compression.is_some() {
                let inline = || Resource { compression: file.compression, ..Resource::new(Source::new(what)) };
                blob = fetch::unpack(blob, &file.resource().unwrap_or_else(inline), &spool)?;
            }
            if file.template { self.fill(file, &blob) } else { Ok(blob) }
        });
        let appended = file.append.iter().map(|more| fetch::unpack(self.fetcher.get(more, &spool)?, more, &spool));
        let item = Item::file(file, contents.transpose()?, appended.collect::<Result<_>>()?);
        Ok(Fetched { kept: Kept::of(file, &item, stored, kms), item })
    }

    fn fill(&self, file: &Located<File>, blob: &Blob) -> Result<Blob> {
        let wrong = |why: &str| Error::config(&file.place, format!("{} is a template, but {why}", file.path));
        let mut bytes = Vec::new();
        let read =
            blob.reader().and_then(|reader| reader.take(limits::DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes));
        if read.context(|| format!("cannot read what was fetched for {}", file.path))? > limits::DOCUMENT_BYTES {
            return Err(wrong(&format!(
                "is past the limit of {} MiB; remove `template`",
                limits::DOCUMENT_BYTES >> 20
            )));
        }
        let text = std::str::from_utf8(&bytes).map_err(|_| wrong("is not UTF-8 text; remove `template`"))?;
        match template::fill(text, &file.place, self.aws) {
            // The usual message quotes what stands between the braces.
            Err(Error::Config(_)) if file.is_secret() => {
                Err(wrong("has a `{{ … }}` that is not a known fact; correct it"))
            }
            filled => Ok(Blob::Memory(Opaque::new(filled?))),
        }
    }
}

/// Each as an encrypted file whose source is the image's own.
fn ciphertexts_on_image(spec: &Spec, listed: &HashSet<&str>, root: &Root) -> Result<Vec<Located<File>>> {
    let mut files = indexmap::IndexMap::new();
    for pattern in &spec.decrypt {
        let found = root.matching(pattern)?;
        if found.is_empty() && !listed.iter().any(|path| pattern.matches(path)) {
            tracing::warn!("{}: nothing on the image or in `files` matches {}", pattern.place, pattern.value);
        }
        for ciphertext in found.iter().filter(|path| !listed.contains(path.as_str())) {
            if let Some(path) =
                DecryptPattern::plaintext_path(ciphertext).filter(|path| !listed.contains(path.as_str()))
            {
                let source = local_source(root, ciphertext, &pattern.place)?;
                let file = File { path: path.clone(), source, encrypted: true, ..File::default() };
                files.insert(path, Located::new(file, &pattern.place));
            }
        }
    }
    Ok(files.into_values().collect())
}

fn local_source(root: &Root, path: &str, place: &Place) -> Result<Field<Source>> {
    let source =
        Source::from_path(&root.resolve(path)?).ok_or_else(|| Error::failed(format!("{path} has no file:// URL")))?;
    Ok(Field::new(source, place))
}
