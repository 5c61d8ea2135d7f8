//! Opens KMS ciphertexts and sealed files.

use std::io::Read;
use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::sink::Sink;
use super::{Blob, Fetcher, Spool};
use crate::aws::arn_region;
use crate::error::{Context, Error, Result};
use crate::parallel::lock;
use crate::seal::{self, Header, Sealed};
use crate::spec::{Kms, Opaque};

/// KMS makes no larger one.
const CIPHERTEXT_BYTES: usize = 6144;

/// A wrapped key, and the KMS key that it must be under.
pub type KeyName = (Header, String);
pub type KeyCell = Arc<OnceLock<Result<Opaque>>>;

impl Fetcher {
    /// `what` names the file in errors.
    pub fn decrypt(&self, blob: &Blob, kms: &Kms, what: &str, spool: &dyn Spool) -> Result<Blob> {
        let doing = || format!("cannot decrypt {what}");
        let mut start = Vec::new();
        blob.reader()
            .and_then(|reader| reader.take(4 * CIPHERTEXT_BYTES as u64).read_to_end(&mut start))
            .context(doing)?;
        if !seal::is_sealed(&start) {
            let (key, region) = (kms.key.get().map(String::as_str), kms.region.get().map(String::as_str));
            let ciphertext = ciphertext(&start).context(doing)?;
            return self.aws.kms_decrypt(&ciphertext, key, &kms.context(), region, what).map(Blob::Memory);
        }
        let sealed = Sealed::read(blob.reader().context(doing)?).context(doing)?;
        let data_key = self.data_key(&sealed.header, kms, what)?;
        let mut sink = Sink::new(spool);
        sealed.open(data_key.expose(), &mut sink).context(doing)?;
        Ok(sink.finish())
    }

    /// Files that were sealed together share one call.
    fn data_key(&self, header: &Header, kms: &Kms, what: &str) -> Result<Opaque> {
        let refuse = |cause: String| Err(Error::failed(format!("cannot decrypt {what}: {cause}; make the two agree")));
        let (key, context) = (kms.key.get().unwrap_or(&header.key), kms.context());
        if !context.is_empty() && context != header.context {
            return refuse(format!(
                "it was sealed with the context {:?}, but kms.context is {context:?}",
                header.context
            ));
        }
        // Only KMS knows what an alias names. The replicas of a multi-region key share their ID.
        if !key.contains("alias/") && key.rsplit('/').next() != header.key.rsplit('/').next() {
            return refuse(format!("it was sealed with {}, but kms.key is {key}", header.key));
        }
        let cell = lock(&self.data_keys).entry((header.clone(), key.clone())).or_default().clone();
        let region = arn_region(&header.key);
        cell.get_or_init(|| self.aws.kms_decrypt(&header.wrapped_key, Some(key), &header.context, region, what)).clone()
    }
}

/// The binary ciphertext. Text that is not one is refused here, so that a plaintext is never sent anywhere.
pub fn ciphertext(stored: &[u8]) -> Result<Vec<u8>, &'static str> {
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
