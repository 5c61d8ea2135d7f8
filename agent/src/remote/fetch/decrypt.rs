//! Opens KMS ciphertexts, sealed files and SOPS files.

use std::sync::{Arc, OnceLock};

use super::encrypted::{Encrypted, read_whole};
use super::sink::Sink;
use super::{Blob, Fetcher, Spool};
use crate::base::error::{Cause, Context, Error, Result};
use crate::base::limits::DOCUMENT_BYTES;
use crate::base::parallel::lock;
use crate::config::spec::{Kms, Opaque};
use crate::config::yaml::key::Key;
use crate::remote::aws::arn_region;
use crate::remote::seal::Header;

/// A wrapped key, and the KMS key that it must be under.
pub type KeyName = (Header, String);
pub type KeyCell = Arc<OnceLock<Result<Opaque>>>;

impl Fetcher {
    /// With a `key`, only that value of the plaintext. `what` names the file in errors.
    pub fn decrypt(&self, blob: &Blob, kms: &Kms, key: Option<&Key>, what: &str, spool: &dyn Spool) -> Result<Blob> {
        let doing = || format!("cannot decrypt {what}");
        let plaintext = match Encrypted::read(blob.reader().context(doing)?).context(doing)? {
            Encrypted::Kms(ciphertext) => {
                let key = kms.key.get().map(String::as_str);
                let region = kms.region.get().map(String::as_str);
                Blob::Memory(self.aws.kms_decrypt(&ciphertext, key, &kms.context(), region, what)?)
            }
            Encrypted::Unrecognized(why) => return Err(why).context(doing),
            Encrypted::Sealed(sealed) => {
                let data_key = self.data_key(sealed.header(), kms, what)?;
                let mut sink = Sink::new(spool);
                sealed.open(data_key.expose(), &mut sink).context(doing)?;
                sink.finish()
            }
            Encrypted::Sops(sops) => {
                sops.check(key).context(doing)?;
                let data_key = self.any_data_key(&sops.recipients, kms, what)?;
                return sops.open(data_key.expose(), key).map(|bytes| Blob::Memory(Opaque::new(bytes))).context(doing);
            }
        };
        pick(plaintext, key, what)
    }

    /// From the first recipient that gives it. Those in this region are asked first.
    fn any_data_key(&self, recipients: &[Header], kms: &Kms, what: &str) -> Result<Opaque> {
        let mut fitting: Vec<_> = recipients.iter().filter(|header| disagreement(header, kms).is_none()).collect();
        if fitting.len() > 1 {
            let region = self.aws.region().ok();
            fitting.sort_by_key(|header| arn_region(&header.key) != region.as_deref());
        }
        if fitting.is_empty() {
            // `data_key` then says why the first one does not fit.
            fitting.extend(recipients.first());
        }
        let mut failures = Vec::new();
        for header in fitting {
            match self.data_key(header, kms, what) {
                Ok(data_key) => return Ok(data_key),
                Err(error) => failures.push(error),
            }
        }
        let cause = failures.iter().map(Error::cause).max().unwrap_or(Cause::Node);
        Err(Error::Failed(cause, failures.iter().map(Error::to_string).collect::<Vec<_>>().join("\n")))
    }

    /// Files that were sealed together share one call.
    pub(super) fn data_key(&self, header: &Header, kms: &Kms, what: &str) -> Result<Opaque> {
        if let Some(cause) = disagreement(header, kms) {
            return Err(Error::failed(format!("cannot decrypt {what}: {cause}; make the two agree")));
        }
        let key = kms.key.get().unwrap_or(&header.key);
        let cell = lock(&self.data_keys).entry((header.clone(), key.clone())).or_default().clone();
        let region = arn_region(&header.key);
        cell.get_or_init(|| self.aws.kms_data_key(&header.wrapped_key, key, &header.context, region, what)).clone()
    }
}

fn disagreement(header: &Header, kms: &Kms) -> Option<String> {
    let key = kms.key.get().unwrap_or(&header.key);
    let context = kms.context();
    if !context.is_empty() && context != header.context {
        return Some(format!("it was sealed with the context {:?}, but kms.context is {context:?}", header.context));
    }
    // Only KMS knows what an alias names. The replicas of a multi-region key share their ID.
    let is_alias = key.contains("alias/") || header.key.contains("alias/");
    let is_other = !is_alias && key.rsplit('/').next() != header.key.rsplit('/').next();
    is_other.then(|| format!("it was sealed with {}, but kms.key is {key}", header.key))
}

/// With a `key`, that one value of a JSON or YAML text.
pub fn pick(blob: Blob, key: Option<&Key>, what: &str) -> Result<Blob> {
    let Some(key) = key else { return Ok(blob) };
    let doing = || format!("cannot take `{key}` from {what}");
    let text = blob.reader().and_then(read_whole).context(doing)?;
    let text = text.ok_or_else(|| format!("it is past the limit of {} MiB; split it", DOCUMENT_BYTES >> 20));
    text.and_then(|text| key.take(&text)).map(|value| Blob::Memory(Opaque::new(value))).context(doing)
}
