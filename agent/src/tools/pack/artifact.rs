//! The bytes of one object, and how a file's entry comes to point at it.

use std::fs;
use std::io::{self, BufWriter, Cursor, Read};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::Destination;
use super::keys::{Keyring, SealingKey};
use crate::base::digest::measure;
use crate::base::error::{Context, Error, Result};
use crate::config::spec::{Digest, Field, File, Kms, Layer, Located, Location, Opaque, Sha256};
use crate::remote::fetch::archive::folder;
use crate::remote::load::{is_ciphertext, local_path};
use crate::remote::seal::{SealError, seal_repeatably};

/// The most that one request to S3 can carry.
const LARGEST_UPLOAD: u64 = 5 << 30;

enum ArtifactStorage {
    Memory(Opaque),
    Local(PathBuf),
    /// Never a secret's plaintext.
    Temporary(TempPath),
}

pub struct Artifact {
    storage: ArtifactStorage,
    pub length: u64,
    pub sha256: Sha256,
}

impl Artifact {
    pub fn of_bytes(bytes: &[u8]) -> Result<Self> {
        Self::new(ArtifactStorage::Memory(Opaque::new(bytes))).context(|| "cannot hash the packed document".into())
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        Self::new(ArtifactStorage::Local(path.into()))
    }

    /// `name` goes into the salt.
    pub fn sealed(name: &str, bytes: &[u8], key: &SealingKey) -> Result<Self> {
        seal_bytes(name, bytes, key).and_then(|storage| Ok(Self::new(storage)?)).context(|| "cannot seal".into())
    }

    fn new(storage: ArtifactStorage) -> io::Result<Self> {
        let (length, hash) = measure(storage.open()?)?;
        Ok(Self { storage, length, sha256: Digest(hash.into()) })
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        self.storage.open()
    }
}

impl ArtifactStorage {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::Memory(_) => None,
            Self::Local(path) => Some(path),
            Self::Temporary(path) => Some(path),
        }
    }

    fn open(&self) -> io::Result<Box<dyn Read + '_>> {
        Ok(match self {
            Self::Memory(bytes) => Box::new(bytes.expose()),
            Self::Local(path) => Box::new(fs::File::open(path)?),
            Self::Temporary(path) => Box::new(fs::File::open(path)?),
        })
    }
}

/// Whether it is a secret whose plaintext is at hand.
pub fn is_open_secret(file: &File, merged: &Layer) -> bool {
    file.secret
        && !file.sealed
        && !is_ciphertext(file, merged)
        && (local_path(file).is_some() || inline(file).is_some())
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
    let local = local_path(file);
    let path = file.path.clone();
    let place = file.place.clone();
    let doing = || format!("cannot pack {path}");
    let storage = if is_open_secret(file, merged) {
        let key = keyring.key_for(file.kms.as_deref())?;
        let storage = seal_secret(file, local.as_deref(), key).context(doing)?;
        let kms = Kms::new(Some(key.header.key.clone()), key.header.context.clone());
        // With its own key and context, the file opens whatever later layers say of `kms`.
        file.kms = Some(kms.into());
        file.encrypted = true;
        file.secret = false;
        storage
    } else if let Some(local) = local {
        let plain = if local.is_dir() { archived(&local).context(doing)? } else { ArtifactStorage::Local(local) };
        match (keyring.common_key()?, plain.path()) {
            (Some(key), Some(plain)) if !file.sealed => {
                file.sealed = true;
                seal_file(path.as_str(), plain, key).context(doing)?
            }
            _ => plain,
        }
    } else {
        return Ok(None);
    };
    let artifact = Artifact::new(storage).context(doing)?;
    if artifact.length > LARGEST_UPLOAD {
        return Err(Error::config(
            &place,
            format!("{path} is past pack's limit of 5 GiB; upload it, and name it by URL"),
        ));
    }
    file.source = Field::new(to.source(&artifact.sha256), &place);
    // A hash of the plaintext would let anyone test a guess.
    file.content = None;
    file.sha256 = Some(artifact.sha256.clone());
    file.sha512 = None;
    Ok(Some(artifact))
}

/// Its plaintext goes into no temporary file.
fn seal_secret(file: &File, local: Option<&Path>, key: &SealingKey) -> Result<ArtifactStorage, SealError> {
    let name = file.path.as_str();
    match local {
        Some(folder) if folder.is_dir() => {
            let mut archive = Vec::new();
            archive_folder(folder, &mut archive)?;
            seal_bytes(name, &archive, key)
        }
        Some(path) => seal_file(name, path, key),
        None => seal_bytes(name, inline(file).unwrap_or_default().expose(), key),
    }
}

fn seal_bytes(name: &str, bytes: &[u8], key: &SealingKey) -> Result<ArtifactStorage, SealError> {
    let mut sealed = Vec::new();
    seal_repeatably(&key.header, key.data_key.expose(), name, Cursor::new(bytes), &mut sealed)?;
    Ok(ArtifactStorage::Memory(Opaque::new(sealed)))
}

fn seal_file(name: &str, path: &Path, key: &SealingKey) -> Result<ArtifactStorage, SealError> {
    let sealed = NamedTempFile::new()?;
    seal_repeatably(&key.header, key.data_key.expose(), name, fs::File::open(path)?, BufWriter::new(sealed.as_file()))?;
    Ok(ArtifactStorage::Temporary(sealed.into_temp_path()))
}

fn archived(folder: &Path) -> io::Result<ArtifactStorage> {
    let archive = NamedTempFile::new()?;
    archive_folder(folder, archive.as_file())?;
    Ok(ArtifactStorage::Temporary(archive.into_temp_path()))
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
