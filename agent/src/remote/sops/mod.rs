//! Files that SOPS encrypted for AWS KMS: a tree whose values are encrypted one by one, with a MAC over them all.
//!
//! Nothing here knows of the network, and no message quotes a value.

mod value;

use std::collections::BTreeMap;

use aws_lc_rs::digest::{self, SHA256, SHA512};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::config::yaml::Node;
use crate::config::yaml::key::{Key, MergeKeys, parse_secret};
use crate::remote::seal::Header;
use value::{Cipher, Plaintext};

const METADATA: &str = "sops";
/// The one key of a file that SOPS took as bytes.
const WHOLE: &str = "data";
const DAMAGED: &str = "the SOPS file's `sops` section is damaged; encrypt the original again";
const ALTERED: &str = "the SOPS file fails its MAC, so it was changed without sops; encrypt the original again";

pub fn is_sops(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok_and(|text| text.contains(value::MARK))
}

pub struct Sops {
    /// Each holds the whole data key.
    pub recipients: Vec<Header>,
    metadata: Node,
    values: Node,
}

impl Sops {
    pub fn read(bytes: &[u8]) -> Result<Self, String> {
        let other_form = |why: &str| {
            let advice = "for dotenv, INI and the like, use `--input-type binary --output-type binary`";
            format!("it has SOPS's values, but {why}; encrypt the original again ({advice})")
        };
        // SOPS takes `<<` for a name, which is part of the path that a value is bound to.
        let parsed = parse_secret(bytes, MergeKeys::Keep);
        // The parser's own advice is for `key`.
        let root = parsed.map_err(|why| other_form(why.split(';').next().unwrap_or_default()))?.root;
        let metadata = root.get(METADATA).ok_or_else(|| other_form("no `sops` section"))?;
        let list = |name| metadata.get(name).and_then(Node::items).unwrap_or_default();
        if !list("key_groups").is_empty() {
            return Err("the SOPS file has key groups, which nodeboot does not open; encrypt it with --kms".into());
        }
        let recipients: Vec<_> = list("kms").iter().map(recipient).collect::<Option<_>>().ok_or(DAMAGED)?;
        if recipients.is_empty() {
            return Err("the SOPS file has no AWS KMS recipient; add one with `sops rotate --add-kms`".into());
        }
        let values = root.entries().unwrap_or_default().iter().filter(|(name, _)| name.text() != Some(METADATA));
        let values = without_comments(&root.with_entries(values.cloned().collect()));
        Ok(Self { recipients, metadata: metadata.clone(), values })
    }

    /// Whether the file has what is asked for. Its names are in the clear, so this needs no key.
    pub fn check(&self, key: Option<&Key>) -> Result<(), String> {
        match key {
            Some(key) => value_at(key, &self.values).map(drop),
            None => self.whole().map(drop),
        }
    }

    /// The value at `key`. Without one, the file that was encrypted whole.
    pub fn open(&self, data_key: &[u8], key: Option<&Key>) -> Result<Vec<u8>, String> {
        let mut decryption = Decryption {
            cipher: Cipher::new(data_key).ok_or(DAMAGED)?,
            mac: digest::Context::new(&SHA512),
            covers_clear: !self.metadata.get("mac_only_encrypted").is_some_and(Node::is_true),
        };
        if !decryption.covers_clear {
            decryption.mac.update(digest::digest(&SHA256, METADATA.as_bytes()).as_ref());
        }
        let Some(key) = key else {
            let bytes = decryption.leaf(self.whole()?, &format!("{WHOLE}:"))?.bytes;
            self.verify(decryption)?;
            return Ok(bytes);
        };
        let values = decryption.open(&self.values, &mut String::new())?;
        self.verify(decryption)?;
        value_at(key, &values).map(String::into_bytes)
    }

    fn whole(&self) -> Result<&Node, String> {
        match self.values.entries() {
            Some([(name, value)]) if name.text() == Some(WHOLE) && value.text().is_some() => Ok(value),
            _ => Err("SOPS encrypted it value by value; name one with `key`, \
                      or encrypt it whole, with `--input-type binary --output-type binary`"
                .into()),
        }
    }

    fn verify(&self, decryption: Decryption) -> Result<(), String> {
        let text = |name| self.metadata.get(name).and_then(Node::text).ok_or(DAMAGED);
        let stated = decryption.cipher.decrypt(text("mac")?, text("lastmodified")?).ok_or(ALTERED)?;
        let is_right = stated.bytes == hex::encode_upper(decryption.mac.finish()).as_bytes();
        if is_right { Ok(()) } else { Err(ALTERED.into()) }
    }
}

fn value_at(key: &Key, values: &Node) -> Result<String, String> {
    let merged = values.merged().map_err(|problem| format!("in its line {}, {}", problem.place.line, problem.message));
    key.value_in(&merged?)
}

/// A comment within a list is stored as one of its items. The MAC leaves it out.
fn without_comments(node: &Node) -> Node {
    let is_value = |item: &&Node| !item.text().is_some_and(value::is_comment);
    match (node.entries(), node.items()) {
        (Some(entries), _) => {
            node.with_entries(entries.iter().map(|(name, value)| (name.clone(), without_comments(value))).collect())
        }
        (_, Some(items)) => node.with_items(items.iter().filter(is_value).map(without_comments).collect()),
        _ => node.clone(),
    }
}

fn recipient(entry: &Node) -> Option<Header> {
    let pairs = entry.get("context").and_then(Node::entries).unwrap_or_default().iter();
    let context = pairs.map(|(name, value)| Some((name.text()?.into(), value.text()?.into())));
    Some(Header {
        key: entry.get("arn")?.text()?.into(),
        context: context.collect::<Option<BTreeMap<_, _>>>()?,
        wrapped_key: BASE64_STANDARD.decode(entry.get("enc")?.text()?).ok()?,
    })
}

/// One pass over the values, in the order of the file.
struct Decryption {
    cipher: Cipher,
    mac: digest::Context,
    /// Whether the MAC also covers the values that were left in the clear.
    covers_clear: bool,
}

impl Decryption {
    /// `path` is the names above `node`, each with a colon after it. A value opens only at its own path.
    fn open(&mut self, node: &Node, path: &mut String) -> Result<Node, String> {
        if let Some(entries) = node.entries() {
            let above = path.len();
            let opened = entries.iter().map(|(name, value)| {
                path.extend([name.text().unwrap_or_default(), ":"]);
                let value = self.open(value, path);
                path.truncate(above);
                Ok((name.clone(), value?))
            });
            return Ok(node.with_entries(opened.collect::<Result<_, String>>()?));
        }
        if let Some(items) = node.items() {
            return Ok(node.with_items(items.iter().map(|item| self.open(item, path)).collect::<Result<_, _>>()?));
        }
        if node.is_null() {
            return Ok(node.clone());
        }
        self.leaf(node, path)?.in_place_of(node).ok_or_else(|| {
            format!("the value in its line {} is not text; encrypt that by itself, as a whole file", node.place.line)
        })
    }

    fn leaf(&mut self, node: &Node, path: &str) -> Result<Plaintext, String> {
        let encrypted = node.text().filter(|text| text.starts_with(value::MARK));
        let plaintext = match encrypted {
            Some(text) => self.cipher.decrypt(text, path).ok_or(ALTERED)?,
            None => Plaintext::of_clear(node),
        };
        if encrypted.is_some() || self.covers_clear {
            self.mac.update(&plaintext.bytes);
        }
        Ok(plaintext)
    }
}
