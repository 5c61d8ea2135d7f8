//! Reads and writes a channel on a workstation. It signs nothing that it has not verified.

use std::time::UNIX_EPOCH;

use super::contents::{Channel, Pin};
use super::{missing, object, refusal, signed};
use crate::base::error::{Error, Result};
use crate::base::limits::CHANNEL_BYTES;
use crate::config::spec::{ChannelSection, ChannelUrl, PublicKey};
use crate::remote::aws::{Aws, PutIf, SigningKey, Tagged};

/// How often `update` tries. Each attempt that fails means that another writer has succeeded.
const WRITE_ATTEMPTS: usize = 20;

pub struct Publisher<'a> {
    aws: &'a Aws,
    url: ChannelUrl,
    signer: SigningKey,
    /// In order, so that the stub is the same whichever of them signs.
    trusted: Vec<PublicKey>,
}

impl<'a> Publisher<'a> {
    /// The KMS key `signer` signs. What is there may also have been signed by one of `others`.
    pub fn new(aws: &'a Aws, url: ChannelUrl, signer: &str, others: &[String]) -> Result<Self> {
        let signer = aws.kms_signing_key(signer)?;
        let mut trusted = vec![signer.public.clone()];
        for key in others {
            trusted.push(aws.kms_signing_key(key)?.public);
        }
        trusted.sort();
        trusted.dedup();
        Ok(Self { aws, url, signer, trusted })
    }

    /// With the key that the object names. A forger can name any, but only what a key has signed is signed with it again.
    pub fn of_existing(aws: &'a Aws, url: &ChannelUrl) -> Result<Self> {
        let stored = aws.s3_get_tagged(&object(url), CHANNEL_BYTES)?.ok_or_else(|| missing(url))?;
        let signer = signed::alleged_signer(&stored.bytes).map_err(|why| refusal(url, &why))?;
        Self::new(aws, url.clone(), &signer, &[])
    }

    /// For a stub.
    pub fn section(&self) -> ChannelSection {
        ChannelSection { source: self.url.clone(), keys: self.trusted.clone() }
    }

    pub fn read(&self) -> Result<Channel> {
        self.open(&self.fetch()?.ok_or_else(|| missing(&self.url))?)
    }

    /// Without `s3:ListBucket`, S3 denies a request for an object that is not there.
    pub fn exists(&self) -> Result<bool> {
        Ok(self.aws.s3_head(&object(&self.url))?.is_some())
    }

    /// Makes `pin` the first revision, or else stages it.
    pub fn publish(&self, pin: &Pin) -> Result<Channel> {
        if !self.exists()?
            && let Some(created) = self.write(Channel::new(&self.url, pin), next_serial(0), PutIf::Absent)?
        {
            return Ok(created);
        }
        self.update(|channel, _| channel.stage(pin))
    }

    /// `edit` is also given the serial that its result will have. It is called again if another writer comes between.
    pub fn update(&self, mut edit: impl FnMut(&mut Channel, u64)) -> Result<Channel> {
        for _ in 0..WRITE_ATTEMPTS {
            let stored = self.fetch()?.ok_or_else(|| missing(&self.url))?;
            let before = self.open(&stored)?;
            let mut after = before.clone();
            let serial = next_serial(before.serial);
            edit(&mut after, serial);
            if after == before && before.signer == self.signer.id {
                return Ok(before);
            }
            if let Some(written) = self.write(after, serial, PutIf::Unchanged(&stored.etag))? {
                return Ok(written);
            }
        }
        Err(Error::outside(format!("others keep writing the channel {}; try again when they have ended", self.url)))
    }

    /// `None` if the `condition` did not hold.
    fn write(&self, mut channel: Channel, serial: u64, condition: PutIf<'_>) -> Result<Option<Channel>> {
        channel.advance_to(serial);
        channel.signer.clone_from(&self.signer.id);
        let bytes = signed::write(&channel, |message| self.aws.kms_sign(&self.signer, message))?;
        if bytes.len() > CHANNEL_BYTES {
            let limit = CHANNEL_BYTES >> 10;
            return Err(Error::failed(format!(
                "the channel would be past the limit of {limit} KiB; shorten kms.context"
            )));
        }
        // When the reply to an upload is lost, the next attempt is refused because of the first.
        let is_stored = self.aws.s3_put_bytes(&object(&self.url), &bytes, "text/plain", condition)?
            || self.fetch()?.is_some_and(|stored| stored.bytes == bytes);
        Ok(is_stored.then_some(channel))
    }

    fn fetch(&self) -> Result<Option<Tagged>> {
        self.aws.s3_get_tagged(&object(&self.url), CHANNEL_BYTES)
    }

    fn open(&self, stored: &Tagged) -> Result<Channel> {
        signed::open(&stored.bytes, &self.url, &self.trusted).map_err(|why| refusal(&self.url, &why))
    }
}

/// The time in milliseconds, so that a channel which is deleted and made again still goes forward.
fn next_serial(last: u64) -> u64 {
    let now = UNIX_EPOCH.elapsed().ok().and_then(|time| u64::try_from(time.as_millis()).ok());
    now.unwrap_or_default().max(last.saturating_add(1))
}
