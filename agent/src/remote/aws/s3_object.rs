//! The name of an S3 object, and its URL.

use std::fmt;

use super::call::query_string;
use super::endpoint::{ServiceEndpoint, is_label};
use crate::config::spec::Source;

#[derive(Clone, Debug)]
pub struct Object {
    /// For an access point, `NAME-ACCOUNT`.
    pub(super) bucket: String,
    key: String,
    pub(super) version: Option<String>,
    /// Present for an access point: its region.
    pub(super) access_point: Option<String>,
}

impl Object {
    pub fn new(bucket: impl Into<String>, key: impl Into<String>) -> Self {
        Self { bucket: bucket.into(), key: key.into(), version: None, access_point: None }
    }

    pub fn at_version(self, version: Option<String>) -> Self {
        Self { version, ..self }
    }

    /// `arn:PARTITION:s3:::BUCKET/KEY` or `arn:PARTITION:s3:REGION:ACCOUNT:accesspoint/NAME/object/KEY`.
    pub fn from_arn(arn: &str) -> Option<Self> {
        let (arn, version) = arn.split_once("?versionId=").map_or((arn, None), |(arn, id)| (arn, Some(id)));
        let version = version.map(|id| percent_encoding::percent_decode_str(id).decode_utf8_lossy().into_owned());
        let [_, _, _, region, account, resource] = arn.splitn(6, ':').collect::<Vec<_>>().try_into().ok()?;
        let object = match resource.strip_prefix("accesspoint/") {
            Some(rest) if !account.is_empty() => {
                let (name, key) = rest.split_once("/object/")?;
                let bucket = format!("{name}-{account}");
                if !is_label(&bucket) || !is_label(region) {
                    return None;
                }
                Self { access_point: Some(region.into()), ..Self::new(bucket, key) }
            }
            _ => resource.split_once('/').map(|(bucket, key)| Self::new(bucket, key))?,
        };
        (!object.bucket.is_empty() && !object.key.is_empty()).then(|| object.at_version(version))
    }

    /// The bucket itself.
    pub(super) fn root(&self) -> Self {
        Self { key: String::new(), version: None, ..self.clone() }
    }

    /// The key is encoded once, and never tidied.
    pub(super) fn url(&self, endpoint: &ServiceEndpoint, query: &[(&str, &str)]) -> String {
        let bucket = Source::escape(&self.bucket);
        let base = match endpoint {
            ServiceEndpoint::Given(url) => format!("{url}/{bucket}"),
            ServiceEndpoint::Host(host) if self.access_point.is_some() => {
                format!("https://{bucket}.{}", host.replacen("s3", "s3-accesspoint", 1))
            }
            ServiceEndpoint::Host(host) if is_label(&bucket) => format!("https://{bucket}.{host}"),
            // A name with a dot does not match S3's wildcard certificate.
            ServiceEndpoint::Host(host) => format!("https://{host}/{bucket}"),
        };
        let key = self.key.split('/').map(Source::escape).collect::<Vec<_>>().join("/");
        let version = self.version.as_deref().map(|id| ("versionId", id));
        let query = query_string(query.iter().chain(&version));
        format!("{base}/{key}{}{query}", if query.is_empty() { "" } else { "?" })
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(arn: &str) -> Option<String> {
        Some(
            Object::from_arn(arn)?.url(&ServiceEndpoint::Host("s3-fips.dualstack.us-east-2.amazonaws.com".into()), &[]),
        )
    }

    #[test]
    fn buckets_are_in_the_host_unless_they_have_dots() {
        let host = "s3-fips.dualstack.us-east-2.amazonaws.com";
        assert_eq!(url("arn:aws:s3:::b/k:%/x?versionId=1").unwrap(), format!("https://b.{host}/k%3A%25/x?versionId=1"));
        assert_eq!(url("arn:aws:s3:::a.b/k").unwrap(), format!("https://{host}/a.b/k"));
    }

    #[test]
    fn access_points_have_hosts_of_their_own() {
        assert_eq!(
            url("arn:aws:s3:us-east-2:111122223333:accesspoint/nodes/object/a/b").unwrap(),
            "https://nodes-111122223333.s3-accesspoint-fips.dualstack.us-east-2.amazonaws.com/a/b"
        );
        assert_eq!(url("arn:aws:s3::111122223333:accesspoint/m.mrap/object/a"), None);
    }
}
