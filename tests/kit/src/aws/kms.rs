//! KMS. Every key exists, and any stand-in opens what another has encrypted.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};

use super::{ACCOUNT, Aws, REGION};
use crate::{Reply, Request, base64, unbase64};

pub const KEY_ARN: &str = "arn:aws:kms:eu-west-1:111122223333:key/1234abcd-12ab-34cd-56ef-1234567890ab";

/// Real blobs start with these bytes too, which makes their base64 start with `AQICAH`.
const MAGIC: [u8; 5] = [1, 2, 2, 0, 0x78];

type Context = BTreeMap<String, String>;

#[derive(Default)]
pub(super) struct Kms {
    denied: BTreeSet<String>,
}

impl Aws {
    /// A binary KMS ciphertext under [`KEY_ARN`], with no context.
    pub fn encrypt(&self, plaintext: impl AsRef<[u8]>) -> Vec<u8> {
        self.encrypt_with(KEY_ARN, &[], plaintext)
    }

    pub fn encrypt_with(&self, key: &str, context: &[(&str, &str)], plaintext: impl AsRef<[u8]>) -> Vec<u8> {
        let context = context.iter().map(|&(k, v)| (k.into(), v.into())).collect();
        wrap(&arn(key, REGION), &context, plaintext.as_ref())
    }

    /// Every use of `key` is refused from now on.
    pub fn deny_key(&self, key: &str) {
        self.state().kms.denied.insert(arn(key, REGION));
    }

    pub fn allow_key(&self, key: &str) {
        self.state().kms.denied.remove(&arn(key, REGION));
    }
}

impl Kms {
    pub(super) fn answer(&self, request: &Request) -> Reply {
        match self.call(request) {
            Ok(body) => Reply::json(200, &body),
            Err((code, message)) => Reply::json_error(400, code, &message),
        }
    }

    fn call(&self, request: &Request) -> Result<Value, (&'static str, String)> {
        let input = request.json();
        let operation = request.operation();
        let region = request.region().unwrap_or(REGION);
        let context: Context = serde_json::from_value(input["EncryptionContext"].clone()).unwrap_or_default();
        let bytes = |name: &str| unbase64(input[name].as_str().unwrap_or_default());
        let named = input["KeyId"].as_str().map(|key| arn(key, region));
        let invalid = || ("InvalidCiphertextException", String::new());

        if operation == "Decrypt" {
            let (key, plaintext) = unwrap(&bytes("CiphertextBlob"), &context).ok_or_else(invalid)?;
            if named.is_some_and(|named| named != key) {
                return Err(("IncorrectKeyException", "Another key encrypted this".into()));
            }
            self.admit(&operation, &key, region)?;
            return Ok(json!({"KeyId": key, "Plaintext": base64(plaintext)}));
        }
        let key = named.ok_or(("ValidationException", "KeyId is required".into()))?;
        self.admit(&operation, &key, region)?;
        if matches!(operation.as_str(), "GetPublicKey" | "Sign") {
            return signing(&operation, &key, &input);
        }
        let plaintext = match operation.as_str() {
            "Encrypt" => bytes("Plaintext"),
            "GenerateDataKey" => random(input["NumberOfBytes"].as_u64().unwrap_or(32) as usize),
            _ => return Err(("UnknownOperationException", operation)),
        };
        if !(1..=4096).contains(&plaintext.len()) {
            return Err(("ValidationException", "Plaintext: 1 to 4096 bytes".into()));
        }
        let blob = base64(wrap(&key, &context, &plaintext));
        let mut output = json!({"KeyId": key, "CiphertextBlob": blob});
        if operation == "GenerateDataKey" {
            output["Plaintext"] = base64(plaintext).into();
        }
        Ok(output)
    }

    fn admit(&self, operation: &str, key: &str, region: &str) -> Result<(), (&'static str, String)> {
        if key.split(':').nth(3) != Some(region) {
            return Err(("NotFoundException", format!("Invalid arn {region}")));
        }
        if self.denied.contains(key) {
            let message = format!(
                "User: arn:aws:sts::{ACCOUNT}:assumed-role/node is not authorized to perform: kms:{operation} on resource: {key}"
            );
            return Err(("AccessDeniedException", message));
        }
        Ok(())
    }
}

/// Every key but that of [`KEY_ARN`] can sign. Its private half follows from its ARN, so stored samples stay usable.
fn signing(operation: &str, key: &str, input: &Value) -> Result<Value, (&'static str, String)> {
    if key == KEY_ARN {
        return Err(("UnsupportedOperationException", "The key is symmetric".into()));
    }
    // An ECPrivateKey of RFC 5915, on P-256.
    let der = hex::decode(format!("30310201010420{}a00a06082a8648ce3d030107", crate::sha256(key))).expect("hex");
    let pair = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_ASN1_SIGNING, &der).expect("a key");
    if operation == "GetPublicKey" {
        let public = base64(pair.public_key().as_der().expect("a public key").as_ref());
        return Ok(json!({"KeyId": key, "KeySpec": "ECC_NIST_P256", "KeyUsage": "SIGN_VERIFY", "PublicKey": public}));
    }
    let message = unbase64(input["Message"].as_str().unwrap_or_default());
    if !(1..=4096).contains(&message.len()) || input["SigningAlgorithm"] != "ECDSA_SHA_256" {
        return Err(("ValidationException", "Message: 1 to 4096 bytes, for ECDSA_SHA_256".into()));
    }
    Ok(json!({"KeyId": key, "Signature": base64(pair.sign(&SystemRandom::new(), &message).expect("a signature"))}))
}

/// Every alias names the key of [`KEY_ARN`].
fn arn(key: &str, region: &str) -> String {
    if key.contains("alias/") {
        KEY_ARN.replace(REGION, key.split(':').nth(3).unwrap_or(region))
    } else if key.starts_with("arn:") {
        key.to_owned()
    } else {
        format!("arn:aws:kms:{region}:{ACCOUNT}:key/{key}")
    }
}

fn random(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    aws_lc_rs::rand::fill(&mut bytes).expect("random bytes");
    bytes
}

fn master_key() -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &[7; 32]).expect("32 bytes"))
}

fn wrap(key: &str, context: &Context, plaintext: &[u8]) -> Vec<u8> {
    let nonce = random(NONCE_LEN);
    let mut sealed = [key.as_bytes(), b"\n", plaintext].concat();
    let unique = Nonce::try_assume_unique_for_key(&nonce).expect("a nonce");
    let aad = Aad::from(json!(context).to_string());
    master_key().seal_in_place_append_tag(unique, aad, &mut sealed).expect("encryption");
    [&MAGIC[..], &nonce, &sealed].concat()
}

fn unwrap(blob: &[u8], context: &Context) -> Option<(String, Vec<u8>)> {
    let (nonce, sealed) = blob.strip_prefix(&MAGIC)?.split_at_checked(NONCE_LEN)?;
    let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
    let aad = Aad::from(json!(context).to_string());
    let mut sealed = sealed.to_vec();
    let opened = master_key().open_in_place(nonce, aad, &mut sealed).ok()?;
    let (key, plaintext) = opened.split_at(opened.iter().position(|&byte| byte == b'\n')?);
    Some((String::from_utf8_lossy(key).into(), plaintext[1..].into()))
}
