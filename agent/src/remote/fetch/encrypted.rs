//! Tells the three forms of an encrypted file apart.

use std::io::{self, Cursor, Read};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::base::limits::DOCUMENT_BYTES;
use crate::remote::seal::{self, Header, Sealed};
use crate::remote::sops::{Sops, is_sops};

/// KMS makes no larger one.
const CIPHERTEXT_BYTES: usize = 6144;

pub enum Encrypted<'a> {
    /// In binary.
    Kms(Vec<u8>),
    Sealed(Sealed<'a>),
    Sops(Sops),
    /// It is none of them, for this reason.
    Unrecognized(&'static str),
}

impl<'a> Encrypted<'a> {
    pub fn read(mut reader: impl Read + 'a) -> Result<Self, String> {
        let mut start = Vec::new();
        reader.by_ref().take(seal::PREFIX_LEN as u64).read_to_end(&mut start).map_err(|error| error.to_string())?;
        let is_sealed = seal::is_sealed(&start);
        let reader = Cursor::new(start).chain(reader);
        if is_sealed {
            return Sealed::read(reader).map(Self::Sealed).map_err(|error| error.to_string());
        }
        match read_whole(reader).map_err(|error| error.to_string())? {
            Some(bytes) if is_sops(&bytes) => Sops::read(&bytes).map(Self::Sops),
            Some(bytes) => Ok(ciphertext(&bytes).map_or_else(Self::Unrecognized, Self::Kms)),
            None => Err(format!(
                "only a sealed file may be past {} MiB; encrypt it with `nodeboot seal`",
                DOCUMENT_BYTES >> 20
            )),
        }
    }

    /// The keys that the file itself names. Any one opens it.
    pub fn recipients(self) -> Vec<Header> {
        match self {
            Self::Kms(_) | Self::Unrecognized(_) => Vec::new(),
            Self::Sealed(sealed) => vec![sealed.header().clone()],
            Self::Sops(sops) => sops.recipients,
        }
    }
}

/// `None` if there is more than a document may hold.
pub fn read_whole(reader: impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    reader.take(DOCUMENT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= DOCUMENT_BYTES).then_some(bytes))
}

/// The binary ciphertext. Text that is not one is refused here, so that a plaintext is never sent anywhere.
fn ciphertext(stored: &[u8]) -> Result<Vec<u8>, &'static str> {
    if stored.starts_with(b"\xFF\xFE") || stored.starts_with(b"\xFE\xFF") {
        return Err("it is in UTF-16, as Windows PowerShell's > writes; save it as ASCII or UTF-8");
    }
    let is_text = |text: &&str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
    let bytes = match str::from_utf8(stored).ok().filter(is_text) {
        None => stored.to_vec(),
        Some(text) => {
            let text = text.trim_start_matches('\u{FEFF}');
            // Without `--output text`, the AWS CLI prints JSON.
            let json: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
            let text = json.get("CiphertextBlob").unwrap_or(&json).as_str().unwrap_or(text);
            BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).map_err(|_| {
                "it is text, but neither a KMS ciphertext in base64 nor a sealed file; encrypt it with `nodeboot seal`"
            })?
        }
    };
    match bytes.len() {
        0 => Err("it is empty; encrypt the original again"),
        1..=CIPHERTEXT_BYTES => Ok(bytes),
        _ => Err("it is too large for a KMS ciphertext, and is not a sealed file; encrypt it with `nodeboot seal`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ciphertext_is_found_in_every_form_that_tools_write() {
        let binary = b"\x01\x02\x02\x00\x78\xFF\n";
        for stored in [
            &binary[..],
            b"AQICAHj/Cg==",
            b"\xEF\xBB\xBF\r\nAQICAH\r\n  j/Cg==\r\n",
            b"\"AQICAHj/Cg==\"\n",
            b"{\n \"CiphertextBlob\": \"AQICAHj/Cg==\",\n \"KeyId\": \"k\"\n}\n",
        ] {
            assert_eq!(ciphertext(stored).unwrap(), binary);
        }
    }

    #[test]
    fn what_is_no_ciphertext_is_named() {
        let cases = [
            (&b"-----BEGIN KEY-----\n"[..], "is text"),
            (b"\n", "empty"),
            (b"\xFF\xFEA\0", "UTF-16"),
            (&[1; 7000], "large"),
        ];
        for (stored, cause) in cases {
            assert!(ciphertext(stored).unwrap_err().contains(cause), "{cause}");
        }
    }
}
