//! Signature version 4, by AWS's clock.

use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SignatureLocation, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use ureq::http::Request;

use super::{Aws, AwsService};
use crate::base::error::Result;
use crate::remote::net::{Deadline, Fault};

/// All that goes into one attempt's signature.
#[derive(Clone)]
pub struct Signer {
    pub service: AwsService,
    pub region: String,
    pub credentials: Credentials,
    pub time: SystemTime,
    /// The correction that `time` includes.
    pub(super) skew: i64,
}

impl Aws {
    /// The time at AWS, as far as its replies have shown it.
    pub fn now(&self) -> SystemTime {
        corrected_time(self.known.skew.load(Ordering::Relaxed))
    }

    /// For a signature that is not sent by the agent itself. Without `region`, that of the instance.
    pub fn signer(&self, service: AwsService, region: Option<&str>) -> Result<Signer> {
        self.http.persist("cannot get AWS credentials", |deadline| self.try_signer(service, region, deadline))
    }

    pub(super) fn try_signer(
        &self,
        service: AwsService,
        region: Option<&str>,
        deadline: Deadline,
    ) -> Result<Signer, Fault> {
        let region = match region {
            Some(region) => region.into(),
            None => self.try_region(deadline)?,
        };
        let credentials = self.try_credentials(deadline)?;
        let skew = self.known.skew.load(Ordering::Relaxed);
        Ok(Signer { service, region, credentials, time: corrected_time(skew), skew })
    }
}

fn corrected_time(skew: i64) -> SystemTime {
    let now = SystemTime::now();
    let offset = Duration::from_secs(skew.unsigned_abs());
    let corrected = if skew < 0 { now.checked_sub(offset) } else { now.checked_add(offset) };
    corrected.unwrap_or(now)
}

impl Signer {
    /// The URL of a GET that anyone can make for `lifetime`, if they send `headers` with it.
    pub fn presign(&self, url: &str, headers: &[(&str, &str)], lifetime: Duration) -> Result<String, Fault> {
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(lifetime);
        let mut builder = Request::get(url);
        for (name, value) in headers {
            builder = builder.header(*name, *value);
        }
        let mut request = builder.body(())?;
        self.apply(&mut request, SignableBody::Bytes(&[]), settings)?;
        Ok(request.uri().to_string())
    }

    pub(super) fn sign<T>(&self, request: &mut Request<T>, body: SignableBody<'_>) -> Result<(), Fault> {
        let mut settings = SigningSettings::default();
        if self.service == AwsService::S3 {
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
            settings.percent_encoding_mode = PercentEncodingMode::Single;
            settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        }
        self.apply(request, body, settings)
    }

    fn apply<T>(
        &self,
        request: &mut Request<T>,
        body: SignableBody<'_>,
        settings: SigningSettings,
    ) -> Result<(), Fault> {
        let failed = |cause: &dyn std::error::Error| Fault::permanent(format!("cannot sign the request: {cause}"));
        let keys = [self.credentials.access_key_id(), self.credentials.session_token().unwrap_or_default()];
        // The library panics on a key that cannot stand in a header.
        if !keys.iter().all(|key| key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Fault::permanent("the AWS credentials hold a space or a line break; copy them again"));
        }
        let identity = self.credentials.clone().into();
        let params = SigningParams::builder().identity(&identity).region(&self.region).name(self.service.name());
        let params = params.time(self.time).settings(settings).build().map_err(|error| failed(&error))?;
        let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let signable = SignableRequest::new(request.method().as_str(), request.uri().to_string(), headers, body);
        let signed = signable.and_then(|signable| sign(signable, &params.into())).map_err(|error| failed(&error))?;
        let (instructions, _) = signed.into_parts();
        instructions.apply_to_request_http1x(request);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::Object;
    use super::super::endpoint::ServiceEndpoint;
    use super::*;

    /// The expected signature was computed with botocore.
    #[test]
    fn an_awkward_s3_key_is_signed_as_botocore_signs_it() {
        let (secret, token) = ("nodeboot/Example+Secret/Key0000000000000", "example/session+token==");
        let signer = Signer {
            service: AwsService::S3,
            region: "eu-west-1".into(),
            credentials: Credentials::new("ASIANODEBOOTEXAMPLE1", secret, Some(token.into()), None, "test"),
            time: humantime::parse_rfc3339("2026-01-02T03:04:05Z").unwrap(),
            skew: 0,
        };
        let object = Object::new("example-bucket", "nodes/a b+c=d&é~*%//../x.yaml").at_version(Some("v1+/=.x".into()));
        let url = object.url(&ServiceEndpoint::Host("s3.eu-west-1.amazonaws.com".into()), &[]);
        let mut request = Request::get(url).header("range", "bytes=0-99").body(()).unwrap();
        signer.sign(&mut request, SignableBody::Bytes(&[])).unwrap();
        let authorization = request.headers()["authorization"].to_str().unwrap();
        assert!(authorization.ends_with("=21a9840185be2726f1c9ece6362409e86ee867fcefbb66a34b548ca5da7045d8"));
    }
}
