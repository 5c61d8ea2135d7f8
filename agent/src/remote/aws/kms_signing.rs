//! KMS's signing keys. The plain protocol keeps the SDK's code for these two calls out of the binary.

use serde::Deserialize;
use serde_json::json;

use super::{Aws, AwsService, Call, arn_region};
use crate::base::error::{Error, Result};
use crate::config::spec::PublicKey;

pub struct SigningKey {
    /// As KMS names it, so never an alias.
    pub id: String,
    pub public: PublicKey,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Described {
    key_id: String,
    key_usage: String,
    public_key: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Signed {
    signature: String,
}

const ADVICE: &str = "a channel needs a key with the spec ECC_NIST_P256 and the usage SIGN_VERIFY";

impl Aws {
    /// `key` is an ARN, an ID or an alias.
    pub fn kms_signing_key(&self, key: &str) -> Result<SigningKey> {
        let what = format!("cannot use the KMS key {} for a channel", key.escape_debug());
        let call = Call::json(AwsService::Kms, "GetPublicKey", &json!({"KeyId": key})).in_region(arn_region(key));
        let described: Described = self.call_judged(&what, &call, |reply| match reply {
            Err(fault) if fault.code == "UnsupportedOperationException" => Err(fault.advise(ADVICE)),
            reply => super::call::from_json(&reply?),
        })?;
        match described.public_key.parse() {
            Ok(public) if described.key_usage == "SIGN_VERIFY" => Ok(SigningKey { id: described.key_id, public }),
            _ => Err(Error::failed(format!("{what}: it is of another kind; {ADVICE}"))),
        }
    }

    /// `message` and the signature, which is in DER, are in base64.
    pub fn kms_sign(&self, SigningKey { id, .. }: &SigningKey, message: &str) -> Result<String> {
        let input = json!({"KeyId": id, "Message": message, "MessageType": "RAW", "SigningAlgorithm": "ECDSA_SHA_256"});
        let call = Call::json(AwsService::Kms, "Sign", &input).in_region(arn_region(id));
        let signed: Signed = self.call_for(&format!("cannot sign with the KMS key {id}"), &call)?;
        Ok(signed.signature)
    }
}
