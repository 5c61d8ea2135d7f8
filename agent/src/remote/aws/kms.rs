//! KMS, through its SDK, with the agent's own endpoints, credentials, clock and retries.

use std::collections::{BTreeMap, HashMap};

use aws_sdk_kms::Client;
use aws_sdk_kms::config::retry::RetryConfig;
use aws_sdk_kms::config::timeout::TimeoutConfig;
use aws_sdk_kms::config::{BehaviorVersion, IdentityCache, Region, StalledStreamProtectionConfig};
use aws_sdk_kms::primitives::Blob;
use aws_sdk_kms::types::DataKeySpec;
use aws_smithy_async::time::StaticTimeSource;

use super::refusal::DENIED;
use super::{Aws, AwsService, arn_region, sdk};
use crate::base::error::Result;
use crate::base::parallel::lock;
use crate::config::spec::Opaque;
use crate::remote::net::{Deadline, Fault};

pub type EncryptionContext = BTreeMap<String, String>;

/// By the wrapped key, and the KMS key and context that it was opened with.
pub(super) type DataKeys = HashMap<(Vec<u8>, String, EncryptionContext), Opaque>;

pub struct DataKey {
    /// The ARN of the KMS key.
    pub key: String,
    pub plaintext: Opaque,
    pub wrapped: Vec<u8>,
}

impl Aws {
    /// In the region of the key's ARN, else in `region`, else in the usual one. `what` names the ciphertext.
    pub fn kms_decrypt(
        &self,
        ciphertext: &[u8],
        key: Option<&str>,
        context: &EncryptionContext,
        region: Option<&str>,
        what: &str,
    ) -> Result<Opaque> {
        let named = key.map_or("KMS".into(), |key| format!("the KMS key {key}"));
        let what = format!("cannot decrypt {what} with {named}");
        self.call_kms(&what, "Decrypt", key.and_then(arn_region).or(region), |client| {
            let request = client.decrypt().ciphertext_blob(Blob::new(ciphertext)).set_key_id(key.map(Into::into));
            let output = sdk::block_on(request.set_encryption_context(context_for_sdk(context)).send())?;
            output.map_err(|error| sdk::cause(&error))?.plaintext.map(Opaque::new).ok_or_else(incomplete)
        })
    }

    /// As `kms_decrypt`, but once in a run: a sealed document and its sources have one data key, and cost one call.
    pub fn kms_data_key(
        &self,
        wrapped: &[u8],
        key: &str,
        context: &EncryptionContext,
        region: Option<&str>,
        what: &str,
    ) -> Result<Opaque> {
        let request = (wrapped.to_vec(), key.to_owned(), context.clone());
        if let Some(known) = lock(&self.known.data_keys).get(&request) {
            return Ok(known.clone());
        }
        let data_key = self.kms_decrypt(wrapped, Some(key), context, region, what)?;
        lock(&self.known.data_keys).insert(request, data_key.clone());
        Ok(data_key)
    }

    /// A new AES-256 key, under `key`: an ARN, an ID or an alias.
    pub fn kms_generate_data_key(
        &self,
        key: &str,
        context: &EncryptionContext,
        region: Option<&str>,
    ) -> Result<DataKey> {
        let what = format!("cannot make a data key with the KMS key {key}");
        self.call_kms(&what, "GenerateDataKey", arn_region(key).or(region), |client| {
            let request = client.generate_data_key().key_id(key).key_spec(DataKeySpec::Aes256);
            let output = sdk::block_on(request.set_encryption_context(context_for_sdk(context)).send())?;
            let output = output.map_err(|error| sdk::cause(&error))?;
            Ok(DataKey {
                key: output.key_id.ok_or_else(incomplete)?,
                plaintext: output.plaintext.map(Opaque::new).ok_or_else(incomplete)?,
                wrapped: output.ciphertext_blob.ok_or_else(incomplete)?.into_inner(),
            })
        })
    }

    fn call_kms<T>(
        &self,
        what: &str,
        operation: &'static str,
        region: Option<&str>,
        call: impl Fn(Client) -> Result<T, Fault>,
    ) -> Result<T> {
        self.http.persist(what, |deadline| call(self.kms_client(operation, region, deadline)?))
    }

    /// A client for one attempt.
    fn kms_client(&self, operation: &'static str, region: Option<&str>, deadline: Deadline) -> Result<Client, Fault> {
        let signer = self.try_signer(AwsService::Kms, region, deadline)?;
        let config = aws_sdk_kms::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .endpoint_url(self.endpoint_url(AwsService::Kms, &signer.region)?)
            .region(Region::new(signer.region.clone()))
            .credentials_provider(signer.credentials.clone())
            .time_source(StaticTimeSource::new(signer.time))
            .identity_cache(IdentityCache::no_cache())
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::disabled())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        let aws = self.clone();
        let http = sdk::http_client(&self.http, Some(deadline), move |reply| {
            if reply.status().is_success() {
                return Ok(reply);
            }
            let fault = aws.refusal(&reply, &signer, operation);
            Err(aws.explain_kms(fault, &signer.region))
        });
        Ok(Client::from_conf(config.http_client(http).build()))
    }

    fn explain_kms(&self, fault: Fault, region: &str) -> Fault {
        match fault.code.as_str() {
            "InvalidCiphertextException" => fault.advise(format!(
                "the ciphertext is damaged, was made with another encryption context, or not in {region}; \
                 check kms.context and kms.region"
            )),
            "IncorrectKeyException" => fault.advise("another key encrypted it; correct kms.key, or encrypt it again"),
            "NotFoundException" => fault.advise(format!("for a key that is not in {region}, give its ARN")),
            code if DENIED.contains(&code) => fault.advise("the key's policy must allow it too"),
            _ => fault,
        }
    }
}

fn context_for_sdk(context: &EncryptionContext) -> Option<HashMap<String, String>> {
    (!context.is_empty()).then(|| context.clone().into_iter().collect())
}

fn incomplete() -> Fault {
    Fault::transient("the reply from KMS is incomplete")
}
