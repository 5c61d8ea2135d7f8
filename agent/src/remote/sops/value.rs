//! One value: `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`, or what was left in the clear.

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, KeyInit};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::config::yaml::Node;
pub use crate::config::yaml::key::SOPS_MARK as MARK;

pub fn is_comment(text: &str) -> bool {
    text.starts_with(MARK) && text.ends_with(",type:comment]")
}

/// SOPS's nonce has 32 bytes, which aws-lc's AEAD does not take.
pub struct Cipher(AesGcm<Aes256, U32>);

impl Cipher {
    pub fn new(data_key: &[u8]) -> Option<Self> {
        AesGcm::new_from_slice(data_key).ok().map(Self)
    }

    pub fn decrypt(&self, text: &str, bound_to: &str) -> Option<Plaintext> {
        let (data, rest) = text.strip_prefix(MARK)?.strip_suffix(']')?.split_once(",iv:")?;
        let (nonce, rest) = rest.split_once(",tag:")?;
        let (tag, kind) = rest.split_once(",type:")?;
        let [data, nonce, tag] = [data, nonce, tag].map(|part| BASE64_STANDARD.decode(part).ok());
        let nonce: [u8; 32] = nonce?.try_into().ok()?;
        let payload = Payload { msg: &[data?, tag?].concat(), aad: bound_to.as_bytes() };
        let kind = match kind {
            "bool" => ValueType::Boolean,
            "int" | "float" => ValueType::Number,
            _ => ValueType::Text,
        };
        Some(Plaintext { bytes: self.0.decrypt(&nonce.into(), payload).ok()?, kind })
    }
}

pub struct Plaintext {
    /// As the MAC takes it.
    pub bytes: Vec<u8>,
    kind: ValueType,
}

enum ValueType {
    Text,
    Boolean,
    Number,
}

impl Plaintext {
    /// SOPS wrote the file, so any text that could pass for something else is in quotes.
    pub fn of_clear(node: &Node) -> Self {
        let (text, kind) = match node.plain_text() {
            Some("true") => ("True".into(), ValueType::Boolean),
            Some("false") => ("False".into(), ValueType::Boolean),
            Some(".inf") => ("+Inf".into(), ValueType::Number),
            Some("-.inf") => ("-Inf".into(), ValueType::Number),
            Some(".nan") => ("NaN".into(), ValueType::Number),
            Some(whole) if whole.parse::<i128>().is_ok() => (whole.into(), ValueType::Number),
            plain => match plain.and_then(|text| text.parse::<f64>().ok()).filter(|number| number.is_finite()) {
                Some(number) => (number.to_string(), ValueType::Number),
                None => (node.text().unwrap_or_default().to_owned(), ValueType::Text),
            },
        };
        Self { bytes: text.into(), kind }
    }

    pub fn in_place_of(self, node: &Node) -> Option<Node> {
        let text = String::from_utf8(self.bytes).ok()?;
        Some(match self.kind {
            ValueType::Text => node.with_text(&text),
            ValueType::Boolean => node.with_plain(&text.to_lowercase()),
            ValueType::Number => node.with_plain(&text),
        })
    }
}
