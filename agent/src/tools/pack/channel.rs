//! `pack --channel`: the revision goes into a channel, and not into the stub.

use super::PackOptions;
use crate::base::error::{Error, Result};
use crate::base::problem::Place;
use crate::config::spec::CHANNEL_KEYS;
use crate::remote::aws::Aws;
use crate::remote::channel::{Pin, Publisher};

/// The keys and the channel are checked here, before anything is uploaded.
pub fn publisher<'a>(aws: &'a Aws, options: &PackOptions) -> Result<Option<Publisher<'a>>> {
    let (Some(name), Some((signer, others))) = (&options.channel, options.signing_keys.split_first()) else {
        return Ok(None);
    };
    if options.signing_keys.len() > CHANNEL_KEYS {
        return Err(Error::config(&Place::whole("--sign"), "give one key, or two for a rotation"));
    }
    let publisher = Publisher::new(aws, options.to.channel(name), signer, others)?;
    if publisher.exists()? {
        publisher
            .read()
            .inspect_err(|_| tracing::info!("to change a channel's key, give both: --sign NEW --sign OLD"))?;
    }
    Ok(Some(publisher))
}

pub fn publish(publisher: &Publisher<'_>, pin: &Pin, is_dry_run: bool) -> Result<()> {
    let url = publisher.section().source;
    let revision = &pin.revision;
    let current = if !is_dry_run {
        publisher.publish(pin)?.current
    } else if publisher.exists()? {
        publisher.read()?.current
    } else {
        pin.clone()
    };
    let verb = if is_dry_run { "would be" } else { "is" };
    if current == *pin {
        tracing::info!("{url}: {revision} {verb} current, with nothing staged");
    } else {
        let current = current.revision;
        tracing::info!("{url}: {revision} {verb} staged, and {current} stays current until `nodeboot rollout`");
    }
    Ok(())
}
