//! The data keys of a destination. Each is kept there, wrapped, so that every pack seals to the same bytes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;

use super::Destination;
use crate::base::digest::digest;
use crate::base::error::{Context, Error, Result};
use crate::config::spec::{File, Kms, Opaque};
use crate::remote::aws::{Aws, DataKey, Object};
use crate::remote::seal::{self, Header, Sealed};

type Pairs = BTreeMap<String, String>;

pub struct Key {
    pub header: Header,
    pub data_key: Opaque,
}

impl Key {
    pub fn generate(aws: &Aws, key: &str, context: Pairs, region: Option<&str>) -> Result<Self> {
        let DataKey { key, plaintext, wrapped } = aws.kms_generate_data_key(key, &context, region)?;
        Ok(Self { header: Header { key, context, wrapped_key: wrapped }, data_key: plaintext })
    }
}

pub struct Keyring<'a> {
    aws: &'a Aws,
    to: &'a Destination,
    kms: Kms,
    default_key: &'a str,
    is_dry_run: bool,
    known: BTreeMap<(String, Pairs, Option<String>), Key>,
}

impl<'a> Keyring<'a> {
    pub fn new(aws: &'a Aws, to: &'a Destination, kms: Kms, default_key: Option<&'a str>, is_dry_run: bool) -> Self {
        Self { aws, to, kms, default_key: default_key.unwrap_or_default(), is_dry_run, known: BTreeMap::new() }
    }

    pub fn key_for(&mut self, file: &File) -> Result<&Key> {
        let kms = self.kms.overridden_by(file.kms.as_deref());
        let (key, region) = (kms.key.get().map_or(self.default_key, String::as_str), kms.region.get());
        Ok(match self.known.entry((key.into(), kms.context(), region.cloned())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                // Even if it goes unused, this tells which key an alias names today.
                let fresh = Key::generate(self.aws, key, kms.context(), region.map(String::as_str))?;
                slot.insert(keep_or_recall(self.aws, self.to, fresh, self.is_dry_run)?)
            }
        })
    }
}

/// The stored form of a key is an empty sealed file.
fn keep_or_recall(aws: &Aws, to: &Destination, fresh: Key, is_dry_run: bool) -> Result<Key> {
    let Header { key, context, .. } = &fresh.header;
    let object = to.data_key(&digest([key].into_iter().chain(context.iter().flat_map(|(name, value)| [name, value]))));
    if aws.s3_head(&object)?.is_none() {
        if is_dry_run {
            tracing::info!("would store a new data key as {object}, so the real run's hashes will differ from these");
            return Ok(fresh);
        }
        let mut record = Vec::new();
        seal::seal(&fresh.header, fresh.data_key.expose(), io::empty(), &mut record)
            .context(|| "cannot seal".into())?;
        if aws.s3_put_bytes(&object, &record, "application/octet-stream", true)? {
            return Ok(fresh);
        }
    }
    recall(aws, &object, fresh.header)
}

/// Whatever the record says, it must open under the key and context of `wanted`.
fn recall(aws: &Aws, object: &Object, wanted: Header) -> Result<Key> {
    let doing = || format!("cannot use the data key {object} (delete it, and pack makes a new one)");
    let record = aws.s3_get(object)?.ok_or_else(|| Error::failed(format!("{object} has just gone; try again")))?;
    let sealed = Sealed::read(record.as_slice()).context(doing)?;
    let header = Header { wrapped_key: sealed.header.wrapped_key.clone(), ..wanted };
    let what = format!("the data key {object}");
    let data_key = aws.kms_decrypt(&header.wrapped_key, Some(&header.key), &header.context, None, &what)?;
    sealed.open(data_key.expose(), io::sink()).context(doing)?;
    Ok(Key { header, data_key })
}
