//! The `channel` section: where a node learns which revision is current, and whose word it takes for that.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::{Location, Source};
use super::value::written_as_text;

/// The most keys that a channel has: the one that signs and, during a rotation, the one that will replace it.
pub const CHANNEL_KEYS: usize = 2;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChannelSection {
    /// The channel's object: s3://BUCKET/PREFIX/channels/NAME.
    pub source: ChannelUrl,
    /// One or two public P-256 keys, in base64 as KMS gives them. Either may have signed the object.
    pub keys: Vec<PublicKey>,
}

impl ChannelSection {
    pub fn check(&self) -> Result<(), String> {
        if !(1..=CHANNEL_KEYS).contains(&self.keys.len()) {
            return Err(
                "channel.keys takes one public key, or two for a rotation; `nodeboot pack --sign` writes them".into()
            );
        }
        Ok(())
    }
}

/// `key` is decoded, so two URLs are equal however each was percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChannelUrl {
    pub bucket: String,
    pub key: String,
}

impl FromStr for ChannelUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Source::new(text.trim()).locate() {
            Ok(Location::S3 { bucket, key, version: None }) if !key.ends_with('/') && !text.contains("{{") => {
                Ok(Self { bucket, key })
            }
            _ => {
                Err("this is not a channel; write s3://BUCKET/PREFIX/channels/NAME, with no version, fact or var"
                    .into())
            }
        }
    }
}

impl fmt::Display for ChannelUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.key.split('/').map(Source::escape));
        write!(f, "s3://{}/{}", self.bucket, names.join("/"))
    }
}

written_as_text!(ChannelUrl, {"type": "string", "pattern": "^s3://"});

/// A P-256 key, as a SubjectPublicKeyInfo in DER.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PublicKey(Vec<u8>);

impl PublicKey {
    /// How every such key begins: the algorithm, the curve, and the length of the point.
    const HEAD: &[u8] =
        b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";
    const POINT_BYTES: usize = 65;

    pub fn point(&self) -> &[u8] {
        self.0.strip_prefix(Self::HEAD).unwrap_or_default()
    }
}

impl FromStr for PublicKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match BASE64_STANDARD.decode(text.trim()).map(Self) {
            Ok(key) if key.point().len() == Self::POINT_BYTES => Ok(key),
            _ => {
                Err("this is not a public P-256 key in base64; copy it again from what `nodeboot pack` printed".into())
            }
        }
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_STANDARD.encode(&self.0))
    }
}

written_as_text!(PublicKey, {"type": "string"});
