//! The bytes of a channel's object: a line with the format's version, the contents in JSON, and a line with the signature.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::contents::Channel;
use crate::base::error::{Context, Result};
use crate::config::spec::{ChannelUrl, PublicKey};

const FORMAT: &str = "nodeboot-channel/";
const VERSION: &str = "1";

/// `sign` is given a message, and gives its signature. Both are in base64.
pub fn write(channel: &Channel, sign: impl FnOnce(&str) -> Result<String>) -> Result<Vec<u8>> {
    let contents = serde_json::to_string_pretty(channel).context(|| "cannot write the channel".into())?;
    let signature = sign(&BASE64_STANDARD.encode(message(&contents)))?;
    Ok(format!("{FORMAT}{VERSION}\n{contents}\n{signature}\n").into_bytes())
}

/// The contents are not looked at until one of `keys` has vouched for them.
pub fn open(bytes: &[u8], url: &ChannelUrl, keys: &[PublicKey]) -> Result<Channel, String> {
    let (contents, signature) = split(bytes)?;
    let message = message(contents);
    let has_signed = |key: &PublicKey| {
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, key.point()).verify(message.as_bytes(), &signature).is_ok()
    };
    if !keys.iter().any(has_signed) {
        return Err("it has been altered, or was signed with another key".into());
    }
    let channel = parse(contents)?;
    if channel.url != *url {
        return Err(format!("it is a copy of another channel, {}", channel.url));
    }
    Ok(channel)
}

/// The KMS key that the object says has signed it. Anyone who can write the bucket can say so.
pub fn alleged_signer(bytes: &[u8]) -> Result<String, String> {
    let (contents, _) = split(bytes)?;
    Ok(parse(contents)?.signer)
}

/// KMS signs at most 4,096 bytes. The first line keeps a signature for any other purpose from passing for this one.
fn message(contents: &str) -> String {
    format!("{FORMAT}{VERSION}\n{}", hex::encode(digest(&SHA256, contents.as_bytes())))
}

fn split(bytes: &[u8]) -> Result<(&str, Vec<u8>), String> {
    const DAMAGED: &str = "it is damaged, or is no channel";
    let text = str::from_utf8(bytes).ok().and_then(|text| text.strip_prefix(FORMAT)?.strip_suffix('\n'));
    let (version, rest) = text.and_then(|text| text.split_once('\n')).ok_or(DAMAGED)?;
    if version != VERSION {
        let version: u32 = version.parse().map_err(|_| DAMAGED)?;
        return Err(format!("it has version {version} of the format, and this nodeboot reads only {VERSION}"));
    }
    let (contents, signature) = rest.rsplit_once('\n').ok_or(DAMAGED)?;
    Ok((contents, BASE64_STANDARD.decode(signature).map_err(|_| DAMAGED)?))
}

fn parse(contents: &str) -> Result<Channel, String> {
    serde_json::from_str(contents).map_err(|error| format!("its contents cannot be read ({error})"))
}
