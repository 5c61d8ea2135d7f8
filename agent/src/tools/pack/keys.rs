//! The data keys of a destination. Each is kept there, wrapped, so that every pack seals to the same bytes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io;

use super::{Destination, PackOptions};
use crate::base::digest::digest;
use crate::base::error::{Context, Error, Result};
use crate::config::spec::{Designation, Kms, Opaque};
use crate::remote::aws::{Aws, DataKey, EncryptionContext, Object, PutIf};
use crate::remote::seal::{self, Header, Sealed};

pub struct SealingKey {
    pub header: Header,
    pub data_key: Opaque,
}

impl SealingKey {
    pub fn generate(aws: &Aws, key: &str, context: EncryptionContext, region: Option<&str>) -> Result<Self> {
        let DataKey { key, plaintext, wrapped } = aws.kms_generate_data_key(key, &context, region)?;
        Ok(Self { header: Header { key, context, wrapped_key: wrapped }, data_key: plaintext })
    }
}

/// In the encryption context, it tells the groups that share a KMS key apart.
const NAME_IN_CONTEXT: &str = "nodeboot:name";

pub struct Keyring<'a> {
    aws: &'a Aws,
    to: &'a Destination,
    name: Option<&'a Designation>,
    kms: Kms,
    options: &'a PackOptions,
    known: BTreeMap<(String, EncryptionContext, Option<String>), SealingKey>,
}

impl<'a> Keyring<'a> {
    /// `to` is the folder of the group `name`, and `kms` the document's.
    pub fn new(
        aws: &'a Aws,
        to: &'a Destination,
        name: Option<&'a Designation>,
        kms: Kms,
        options: &'a PackOptions,
    ) -> Self {
        Self { aws, to, name, kms, options, known: BTreeMap::new() }
    }

    /// The key for all that names none of its own. Without one, that is not sealed.
    pub fn common_key(&mut self) -> Result<Option<&SealingKey>> {
        if self.kms.key.get().is_none() && self.options.default_key.is_none() {
            return Ok(None);
        }
        self.key_for(None).map(Some)
    }

    /// For an entry with this `kms` of its own.
    pub fn key_for(&mut self, entry_kms: Option<&Kms>) -> Result<&SealingKey> {
        let kms = self.kms.overridden_by(entry_kms);
        let key = kms.key.get().or(self.options.default_key.as_ref()).map_or("", String::as_str);
        let mut context = kms.context();
        let region = kms.region.get();
        context.extend(self.name.map(|name| (NAME_IN_CONTEXT.into(), name.to_string())));
        Ok(match self.known.entry((key.into(), context.clone(), region.cloned())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                // Even if it goes unused, this tells which key an alias names today.
                let fresh = SealingKey::generate(self.aws, key, context, region.map(String::as_str))?;
                slot.insert(store_or_load(self.aws, self.to, fresh, self.options.is_dry_run)?)
            }
        })
    }
}

/// The stored form of a key is an empty sealed file.
fn store_or_load(aws: &Aws, to: &Destination, fresh: SealingKey, is_dry_run: bool) -> Result<SealingKey> {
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
        if aws.s3_put_bytes(&object, &record, "application/octet-stream", PutIf::Absent)? {
            return Ok(fresh);
        }
    }
    load_stored(aws, &object, fresh.header)
}

/// Whatever the record says, it must open under the key and context of `wanted`.
fn load_stored(aws: &Aws, object: &Object, wanted: Header) -> Result<SealingKey> {
    let doing = || format!("cannot use the data key {object} (delete it, and pack makes a new one)");
    let record = aws.s3_get(object)?.ok_or_else(|| Error::failed(format!("{object} has just gone; try again")))?;
    let sealed = Sealed::read(record.as_slice()).context(doing)?;
    let header = Header { wrapped_key: sealed.header().wrapped_key.clone(), ..wanted };
    let what = format!("the data key {object}");
    let data_key = aws.kms_decrypt(&header.wrapped_key, Some(&header.key), &header.context, None, &what)?;
    sealed.open(data_key.expose(), io::sink()).context(doing)?;
    Ok(SealingKey { header, data_key })
}
