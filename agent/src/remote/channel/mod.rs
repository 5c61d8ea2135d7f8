//! A channel: a signed object in S3 that says which revision is current.

mod answer;
mod contents;
mod publisher;
pub mod signed;

pub use answer::{Answer, AnswerOutcome};
pub use contents::{Channel, Claim, Pin};
pub use publisher::Publisher;

use crate::base::digest::digest;
use crate::base::error::{Error, Result};
use crate::base::limits::CHANNEL_BYTES;
use crate::config::spec::{ChannelSection, ChannelUrl};
use crate::remote::aws::{Aws, Object};

/// As a node reads it. `seen` is the highest serial that the node has had of it.
///
/// The cause of a refusal lies outside the node, so a boot goes on trying until the right object is back.
pub fn fetch(aws: &Aws, ChannelSection { source, keys }: &ChannelSection, seen: u64) -> Result<Channel> {
    let stored = aws.s3_get_tagged(&object(source), CHANNEL_BYTES)?.ok_or_else(|| missing(source))?;
    let channel = signed::open(&stored.bytes, source, keys).map_err(|why| refusal(source, &why))?;
    channel.check_order(seen).map_err(|why| refusal(source, &why))?;
    Ok(channel)
}

/// Names a channel in hex digits, which are safe in any command.
pub fn fingerprint(url: &ChannelUrl) -> String {
    digest([url.to_string()])
}

fn object(url: &ChannelUrl) -> Object {
    Object::new(&url.bucket, &url.key)
}

fn missing(url: &ChannelUrl) -> Error {
    Error::outside(format!("there is no channel {url}; `nodeboot pack --channel` makes it"))
}

fn refusal(url: &ChannelUrl, why: &str) -> Error {
    let advice = "put its newest version back, or delete it and pack again";
    Error::outside(format!("the channel {url} is refused: {why}; {advice}"))
}
