//! The bytes that a file would get, and how they differ from those that it has.

use std::fs;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Replace, myers};
use similar::udiff::UnifiedHunkHeader;

use tempfile::{NamedTempFile, TempDir};

use super::Subject;
use super::entry::without_passwords;
use crate::error::{Context, Error, Result};
use crate::fetch::{self, Blob, Fetcher, Spool};
use crate::limits::DOCUMENT_BYTES;
use crate::spec::{File, Located, Opaque, Resource, template};

/// Larger contents are compared, but not shown.
const SHOWN_BYTES: u64 = 256 << 10;
/// After this long, the diff is still true but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

pub struct Reader<'a> {
    subject: &'a Subject,
    pub fetcher: Fetcher,
    scratch: Scratch,
}

/// For downloads that are too large for memory. It goes away with the plan.
struct Scratch(TempDir);

/// Keeps a plaintext off the disk.
struct MemoryOnly;

impl<'a> Reader<'a> {
    pub fn new(subject: &'a Subject) -> Result<Self> {
        let scratch = Scratch(TempDir::new().context(|| "cannot make a temporary folder".into())?);
        Ok(Self { subject, fetcher: Fetcher::new(&subject.aws), scratch })
    }

    /// The bytes as stored. `None` for a file that keeps what it has.
    pub fn stored(&self, file: &File) -> Result<Option<Blob>> {
        let spool: &dyn Spool = if file.is_secret() && !file.encrypted { &MemoryOnly } else { &self.scratch };
        let fetched = file.resource().map(|resource| self.fetcher.get(&resource, spool)).transpose()?;
        Ok(fetched.or_else(|| file.content.clone().map(Blob::Memory)))
    }

    /// The bytes as written.
    pub fn written(&self, file: &Located<File>) -> Result<Option<Blob>> {
        let Some(mut blob) = self.stored(file)? else { return Ok(None) };
        let spool: &dyn Spool = if file.is_secret() { &MemoryOnly } else { &self.scratch };
        if file.encrypted {
            let kms = self.subject.spec.kms.overridden_by(file.kms.as_deref());
            blob = self.fetcher.decrypt(&blob, &kms, file.path.as_str(), spool)?;
        }
        let inline = || Resource { compression: file.compression, ..Resource::default() };
        blob = fetch::unpack(blob, &file.resource().unwrap_or_else(inline), spool)?;
        if file.template {
            let wrong = || Error::config(&file.place, format!("{} is a template, but not text", file.path));
            let text = text(blob.reader(), DOCUMENT_BYTES as u64).ok_or_else(wrong)?;
            blob = Blob::Memory(Opaque::new(template::fill(&text, &file.place, &self.subject.facts())?));
        }
        Ok(Some(blob))
    }

    /// What Ignition's `append` adds.
    pub fn appended(&self, file: &File) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for more in &file.append {
            let blob = fetch::unpack(self.fetcher.get(more, &self.scratch)?, more, &self.scratch)?;
            bytes.extend(whole(&blob).context(|| format!("cannot read {}", more.source))?);
        }
        Ok(bytes)
    }
}

impl Spool for Scratch {
    fn create(&self) -> Result<(fs::File, PathBuf)> {
        let kept = NamedTempFile::new_in(&self.0).and_then(|file| Ok(file.keep()?));
        kept.context(|| "cannot make a temporary file".into())
    }
}

impl Spool for MemoryOnly {
    fn create(&self) -> Result<(fs::File, PathBuf)> {
        Err(Error::failed("it is too large to compare in memory"))
    }
}

pub fn whole(blob: &Blob) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    blob.reader()?.read_to_end(&mut bytes).map(|_| bytes)
}

pub fn are_equal(old: &Blob, new: &Blob) -> io::Result<bool> {
    let (mut old, mut new) = (BufReader::new(old.reader()?), BufReader::new(new.reader()?));
    loop {
        let (ours, theirs) = (old.fill_buf()?, new.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours.get(..length) != theirs.get(..length) {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        old.consume(length);
        new.consume(length);
    }
}

/// `None` unless both are text of a readable size.
pub fn diff(old: Option<&Blob>, new: &Blob) -> Option<String> {
    let shown = |blob: &Blob| text(blob.reader(), SHOWN_BYTES).filter(|text| !text.contains('\0'));
    let (old, new) = (old.map_or(Some(String::new()), shown)?, shown(new)?);
    if [&old, &new].iter().any(|text| text.contains("PRIVATE KEY-----")) {
        return None;
    }
    Some(diff_of_texts(&old, &new))
}

pub fn diff_of_texts(old: &str, new: &str) -> String {
    // `TextDiff` would link all five of the library's algorithms, at 400 KB.
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let (mut edits, deadline) = (Replace::new(Capture::new()), Some(Instant::now() + DIFF_TIME));
    let Ok(()) = myers::diff_deadline_raw(&mut edits, &old, 0..old.len(), &new, 0..new.len(), deadline);
    let mut diff = String::new();
    for hunk in similar::group_diff_ops(edits.into_inner().into_ops(), 3) {
        diff += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for line in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            let ending = if line.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            diff += &format!("{}{}{ending}", line.tag(), line.value());
        }
    }
    without_passwords(&diff)
}

fn text(reader: io::Result<impl Read>, limit: u64) -> Option<String> {
    io::read_to_string(reader.ok()?.take(limit + 1)).ok().filter(|text| text.len() as u64 <= limit)
}
