//! `seal` and `unseal`: FILE ↔ FILE.enc. Either every result appears, whole, or none does.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::pack::SealingKey;
use crate::base::digest::measure;
use crate::base::error::{Context, Error, Result};
use crate::base::problem::{Place, Problems};
use crate::config::spec::Kms;
use crate::remote::aws::Aws;
use crate::remote::fetch::{Blob, Fetcher, Spool};
use crate::remote::seal;

const EXTENSION: &str = "enc";
const SEALED_ALREADY: &str = "it is sealed already; leave it out";
const INPUT: &str = "standard input";

/// Gives the paths written.
pub fn seal_files(files: &[PathBuf], aws: &Aws, key: &str, context: BTreeMap<String, String>) -> Result<Vec<PathBuf>> {
    check_each(files, |_, start| seal::is_sealed(start).then_some(SEALED_ALREADY))?;
    let SealingKey { header, data_key } = SealingKey::generate(aws, key, context, None)?;
    let sealed = |path: &PathBuf| {
        let doing = || format!("cannot seal {}", path.display());
        let plaintext = fs::File::open(path).context(doing)?;
        let staged = temporary_beside(path)?;
        seal::seal(&header, data_key.expose(), plaintext, BufWriter::new(staged.as_file())).context(doing)?;
        Ok((staged.into_temp_path(), path.with_added_extension(EXTENSION)))
    };
    rename_into_place(files.iter().map(sealed).collect::<Result<_>>()?)
}

/// Gives the paths written, which only their owner can read.
pub fn unseal_files(files: &[PathBuf], aws: &Aws, kms: &Kms, force: bool) -> Result<Vec<PathBuf>> {
    let misnamed = |path: &Path| path.extension().is_none_or(|extension| extension != EXTENSION);
    check_each(files, |path, _| misnamed(path).then_some("its name must end in .enc, which the plaintext's loses"))?;
    let fetcher = Fetcher::new(aws);
    let opened = |path: &PathBuf| {
        let staged = PlaintextFile(temporary_beside(path)?);
        let target = path.with_extension("");
        let plaintext =
            fetcher.decrypt(&Blob::Spooled(path.clone()), kms, None, &path.display().to_string(), &staged)?;
        if let Blob::Memory(bytes) = plaintext {
            staged.0.as_file().write_all(bytes.expose()).context(|| format!("cannot write {}", target.display()))?;
        }
        if !force && target.exists() && !is_same(staged.0.path(), &target) {
            return Err(Error::failed(format!(
                "{} exists, with other contents; --force replaces it",
                target.display()
            )));
        }
        Ok((staged.0.into_temp_path(), target))
    };
    rename_into_place(files.iter().map(opened).collect::<Result<_>>()?)
}

pub fn seal_stream(
    mut input: impl Read,
    output: impl Write,
    aws: &Aws,
    key: &str,
    context: BTreeMap<String, String>,
) -> Result<()> {
    let doing = || format!("cannot seal {INPUT}");
    let mut start = Vec::new();
    input.by_ref().take(seal::PREFIX_LEN as u64).read_to_end(&mut start).context(doing)?;
    if seal::is_sealed(&start) {
        return Err(Error::config(&Place::whole(INPUT), SEALED_ALREADY));
    }
    let SealingKey { header, data_key } = SealingKey::generate(aws, key, context, None)?;
    seal::seal(&header, data_key.expose(), start.as_slice().chain(input), BufWriter::new(output)).context(doing)
}

/// Nothing comes out until all of it has proved whole, so a large plaintext waits in a temporary file.
pub fn unseal_stream(mut input: impl Read, mut output: impl Write, aws: &Aws, kms: &Kms) -> Result<()> {
    let doing = || format!("cannot unseal {INPUT}");
    let mut sealed = NamedTempFile::new().context(doing)?;
    let staged = PlaintextFile(NamedTempFile::new().context(doing)?);
    io::copy(&mut input, &mut sealed).context(doing)?;
    let plaintext = Fetcher::new(aws).decrypt(&Blob::Spooled(sealed.path().into()), kms, None, INPUT, &staged)?;
    let mut reader = plaintext.reader().context(doing)?;
    // The file goes now, so that a signal while a slow reader is served leaves nothing behind.
    drop(staged);
    io::copy(&mut reader, &mut output).and_then(|_| output.flush()).context(doing)
}

/// Reports every file that cannot be read, or that `objection` has something to say of.
fn check_each(files: &[PathBuf], objection: impl Fn(&Path, &[u8]) -> Option<&'static str>) -> Result<()> {
    let mut problems = Problems::default();
    for path in files {
        let read = || {
            if !fs::metadata(path)?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let mut start = Vec::new();
            fs::File::open(path)?.take(seal::PREFIX_LEN as u64).read_to_end(&mut start).map(|_| start)
        };
        let checked = match read() {
            Ok(start) => objection(path, &start).map_or(Ok(()), |why| Err(why.into())),
            Err(error) => Err(format!("cannot read it: {error}; check the path")),
        };
        problems.check(&Place::whole(path.display().to_string()), checked);
    }
    if problems.has_errors() { Err(Error::Config(problems)) } else { Ok(()) }
}

fn temporary_beside(path: &Path) -> Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new("."));
    NamedTempFile::with_prefix_in(".nodeboot-", folder).context(|| format!("cannot write beside {}", path.display()))
}

fn is_same(a: &Path, b: &Path) -> bool {
    let hash = |path| fs::File::open(path).and_then(measure).ok();
    hash(a).is_some_and(|first| Some(first) == hash(b))
}

/// People delete the original once it is sealed, so the results are made durable.
fn rename_into_place(staged: Vec<(TempPath, PathBuf)>) -> Result<Vec<PathBuf>> {
    let rename = |(staged, target): (TempPath, PathBuf)| {
        let synced = fs::File::options().write(true).open(&staged).and_then(|file| file.sync_all());
        let renamed = synced.and_then(|()| Ok(staged.persist(&target)?));
        renamed.context(|| format!("cannot write {}", target.display())).map(|()| target)
    };
    staged.into_iter().map(rename).collect()
}

/// Sends a large plaintext straight into the file that will be renamed.
struct PlaintextFile(NamedTempFile);

impl Spool for PlaintextFile {
    fn create(&self) -> Result<(fs::File, PathBuf)> {
        let path = self.0.path();
        Ok((self.0.as_file().try_clone().context(|| format!("cannot write {}", path.display()))?, path.into()))
    }
}
