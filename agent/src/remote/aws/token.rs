//! The bearer token that EKS takes: a presigned request to STS, which the cluster makes on the node's behalf.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::sign::Signer;
use super::{Aws, AwsService};
use crate::base::error::Result;
use crate::config::spec::Opaque;
use crate::remote::net::Fault;

/// EKS honours a token for 15 minutes, whatever its URL says.
const USABLE_FOR: Duration = Duration::from_secs(14 * 60);
const STATED_LIFETIME: Duration = Duration::from_secs(60);

pub struct ClusterToken {
    pub bearer: Opaque,
    pub expires: SystemTime,
}

impl Aws {
    /// Without `region`, that of the instance. Nothing is sent to STS.
    pub fn cluster_token(&self, cluster: &str, region: Option<&str>) -> Result<ClusterToken> {
        let signer = self.signer(AwsService::Sts, region)?;
        let token = self.public_sts_host(&signer.region).and_then(|host| presign(&signer, &host, cluster));
        Ok(token.map_err(|fault| fault.during(format!("cannot make a token for the cluster {cluster}")))?)
    }
}

fn presign(signer: &Signer, host: &str, cluster: &str) -> Result<ClusterToken, Fault> {
    let url = format!("https://{host}/?Action=GetCallerIdentity&Version=2011-06-15");
    let url = signer.presign(&url, &[("x-k8s-aws-id", cluster)], STATED_LIFETIME)?;
    let bearer = Opaque::new(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url)));
    // The token dies with the keys that signed it. kubelet asks for another once this time has passed.
    let usable = signer.time + USABLE_FOR;
    let keys_end = signer.credentials.expiry().filter(|expiry| *expiry > signer.time);
    Ok(ClusterToken { bearer, expires: keys_end.map_or(usable, |expiry| expiry.min(usable)) })
}

#[cfg(test)]
mod tests {
    use aws_credential_types::Credentials;

    use super::*;

    /// The expected signature was computed with botocore.
    #[test]
    fn a_token_is_signed_as_botocore_signs_it() {
        let (secret, session) = ("nodeboot/Example+Secret/Key0000000000000", "example/session+token==");
        let signer = Signer {
            service: AwsService::Sts,
            region: "eu-west-1".into(),
            credentials: Credentials::new("ASIANODEBOOTEXAMPLE1", secret, Some(session.into()), None, "test"),
            time: humantime::parse_rfc3339("2026-01-02T03:04:05Z").unwrap(),
            skew: 0,
        };
        let token = presign(&signer, "sts.eu-west-1.amazonaws.com", "example-cluster").unwrap();
        assert_eq!(token.bearer.expose().len(), 563);
        assert_eq!(token.expires, humantime::parse_rfc3339("2026-01-02T03:18:05Z").unwrap());
        let url = BASE64_URL_SAFE_NO_PAD.decode(token.bearer.expose().strip_prefix(b"k8s-aws-v1.").unwrap()).unwrap();
        let signature = "X-Amz-Signature=ecf34ce0a431797263b122a33ba50df770a44a19c6658d26e9c017a872d9f136";
        assert!(String::from_utf8(url).unwrap().contains(signature));
    }
}
