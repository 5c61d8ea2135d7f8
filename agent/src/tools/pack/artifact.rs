//! The bytes of one object, and how a file's entry comes to point at it.

use std::fs;
use std::io::{self, BufWriter, Cursor, Read};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::Destination;
use super::keys::{Key, Keyring};
use crate::base::digest::measure;
use crate::base::error::{Context, Error, Result};
use crate::config::spec::{Digest, Field, File, Kms, Layer, Located, Location, Opaque, Sha256};
use crate::remote::fetch::archive::folder;
use crate::remote::load::{is_ciphertext, local_path};
use crate::remote::seal::{SealError, seal_repeatably};

/// The most that one request to S3 can carry.
const LARGEST: u64 = 5 << 30;

enum Body {
    Memory(Opaque),
    Local(PathBuf),
    /// Never a secret's plaintext.
    Temporary(TempPath),
}

pub struct Artifact {
    body: Body,
    pub length: u64,
    pub sha256: Sha256,
}

impl Artifact {
    pub fn of_bytes(bytes: &[u8]) -> Result<Self> {
        Self::new(Body::Memory(Opaque::new(bytes))).context(|| "cannot hash the packed document".into())
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        Self::new(Body::Local(path.into()))
    }

    /// Of a file whose contents are inline.
    pub fn sealed(file: &File, key: &Key) -> Result<Self> {
        seal(file, None, key).and_then(|body| Ok(Self::new(body)?)).context(|| "cannot seal".into())
    }

    fn new(body: Body) -> io::Result<Self> {
        let (length, hash) = measure(body.open()?)?;
        Ok(Self { body, length, sha256: Digest(hash.into()) })
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        self.body.open()
    }
}

impl Body {
    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(bytes.expose()),
            Self::Local(path) => Box::new(fs::File::open(path)?),
            Self::Temporary(path) => Box::new(fs::File::open(path)?),
        })
    }
}

pub fn needs_sealing(file: &File, merged: &Layer) -> bool {
    file.secret && !is_ciphertext(file, merged) && (local_path(file).is_some() || inline(file).is_some())
}

/// Takes what is local or secret out of an entry, which then names the artifact's place in S3.
pub fn detach(
    file: &mut Located<File>,
    merged: &Layer,
    to: &Destination,
    keyring: &mut Keyring<'_>,
) -> Result<Option<Artifact>> {
    if file.skip {
        file.value = File { path: file.path.clone(), skip: true, ..File::default() };
        return Ok(None);
    }
    let (local, path, place) = (local_path(file), file.path.clone(), file.place.clone());
    let doing = || format!("cannot pack {path}");
    let body = if needs_sealing(file, merged) {
        let key = keyring.key_for(file)?;
        let body = seal(file, local.as_deref(), key).context(doing)?;
        let kms = Kms::new(Some(key.header.key.clone()), key.header.context.clone());
        // With its own key and context, the file opens whatever later layers say of `kms`.
        (file.kms, file.encrypted, file.secret) = (Some(kms.into()), true, false);
        body
    } else if let Some(folder) = local.as_ref().filter(|local| local.is_dir()) {
        let archive = NamedTempFile::new().context(doing)?;
        archive_folder(folder, archive.as_file()).context(doing)?;
        Body::Temporary(archive.into_temp_path())
    } else if let Some(local) = local {
        Body::Local(local)
    } else {
        return Ok(None);
    };
    let artifact = Artifact::new(body).context(doing)?;
    if artifact.length > LARGEST {
        return Err(Error::config(
            &place,
            format!("{path} is past pack's limit of 5 GiB; upload it, and name it by URL"),
        ));
    }
    file.source = Field::new(to.source(&artifact.sha256), &place);
    // A hash of the plaintext would let anyone test a guess.
    (file.content, file.sha256, file.sha512) = (None, Some(artifact.sha256.clone()), None);
    Ok(Some(artifact))
}

fn seal(file: &File, local: Option<&Path>, key: &Key) -> Result<Body, SealError> {
    let (header, data_key, name) = (&key.header, key.data_key.expose(), file.path.as_str());
    let Some(local) = local.filter(|local| !local.is_dir()) else {
        let (mut plaintext, mut sealed) = (inline(file).unwrap_or_default().expose().to_vec(), Vec::new());
        local.map(|folder| archive_folder(folder, &mut plaintext)).transpose()?;
        seal_repeatably(header, data_key, name, Cursor::new(plaintext), &mut sealed)?;
        return Ok(Body::Memory(Opaque::new(sealed)));
    };
    let sealed = NamedTempFile::new()?;
    seal_repeatably(header, data_key, name, fs::File::open(local)?, BufWriter::new(sealed.as_file()))?;
    Ok(Body::Temporary(sealed.into_temp_path()))
}

/// The library's gzip header holds no time.
fn archive_folder(path: &Path, output: impl io::Write) -> io::Result<()> {
    let mut gzip = flate2::write::GzEncoder::new(output, flate2::Compression::default());
    folder::write(path, &mut gzip).and_then(|()| gzip.try_finish())
}

/// The bytes that stand in the document itself.
pub fn inline(file: &File) -> Option<Opaque> {
    match file.source.get().map(|source| source.locate()) {
        Some(Ok(Location::Data(bytes))) => Some(bytes),
        _ => file.content.clone(),
    }
}
